/* Sorts blocks by how long they lived. */
#ifndef MP_REPORT_VIEWS_LIFETIMES_H
#define MP_REPORT_VIEWS_LIFETIMES_H

#include "lib/report/views/pass.h"

/* With a key for programs, and words for people. */
#define MP_LIFETIMES(X)                            \
    X(MP_LIFE_INSTANT, "under_1ms", "Under 1 ms")  \
    X(MP_LIFE_SHORT, "under_100ms", "1 to 100 ms") \
    X(MP_LIFE_MEDIUM, "under_10s", "0.1 to 10 s")  \
    X(MP_LIFE_LONG, "longer", "10 s or more")      \
    X(MP_LIFE_UNFREED, "unfreed", "Not freed")     \
    X(MP_LIFE_UNTIMED, "untimed", "Not timed") /* culled or compacted */

#define MP_ENUMERATOR(name, key, words) name,
typedef enum { MP_LIFETIMES(MP_ENUMERATOR) MP_LIFE_CLASSES } mp_life_class;
#undef MP_ENUMERATOR

typedef struct {
    mp_amount amount;
    uint32_t site;
    mp_life_class life;
} mp_ended_blocks;

/* The blocks of the range that have ended since the last mp_lifetimes_forget. */
struct mp_lifetimes {
    MP_VECTOR(mp_ended_blocks) ended;
    mp_map index;
};

/* Has a pass that has not run yet fill `lifetimes`, which starts zeroed. */
void mp_lifetimes_watch(mp_lifetimes *lifetimes, mp_pass *pass);
void mp_lifetimes_forget(mp_lifetimes *lifetimes);

/* What is still live of the blocks that a site allocated in the range. It belongs to
 * MP_LIFE_UNFREED, beside what has ended. */
mp_amount mp_lifetimes_running(const mp_pass *pass, size_t site);

const char *mp_life_key(mp_life_class life);

#endif
