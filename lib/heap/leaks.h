/* What searches and the runtimes' rules make of the blocks that were never freed. */
#ifndef MP_HEAP_LEAKS_H
#define MP_HEAP_LEAKS_H

#include "lib/heap/replay/replay.h"

typedef enum {
    MP_LEAK_LOST, /* directly or not */
    MP_LEAK_POSSIBLE,
    MP_LEAK_REACHABLE,
    MP_LEAK_UNSEARCHED,
    MP_LEAK_INDIRECT, /* a part of the first; the four before it add up to the leaks */
    MP_LEAK_RUNTIME,  /* no leak: a runtime's own */
    MP_LEAK_EXCUSED,  /* no leak either: a suppressed block leads to it */
    MP_LEAK_PARTS
} mp_leak_part;

typedef struct {
    mp_amount parts[MP_LEAK_PARTS];
} mp_leaks;

/* These go by the site's `kept_by`, and ignore its `startup` and `suppression`. */
mp_leaks mp_site_leaks(const mp_ledger *ledger, const mp_site *site);
mp_amount mp_site_leaked(const mp_ledger *ledger, const mp_site *site);

void mp_leaks_add(mp_leaks *sum, const mp_leaks *more);

static inline bool mp_leaks_are_unsearched(const mp_leaks *leaks)
{
    const mp_amount *parts = leaks->parts;
    return parts[MP_LEAK_UNSEARCHED].blocks && !parts[MP_LEAK_LOST].blocks &&
           !parts[MP_LEAK_POSSIBLE].blocks && !parts[MP_LEAK_REACHABLE].blocks;
}

/* Python frees what nothing refers to. So its leaks are reachable, and a few lost bytes in some
 * extension must not come before them. */
static inline bool mp_python_leaks_lead(uint64_t of_python, uint64_t lost)
{
    return of_python / 10 > lost;
}

/* Static texts: a clause on the process, such as "it was killed", and what the user can do. */
typedef struct {
    const char *why, *advice;
} mp_missing_search;

/* Why a process has no search at its end. */
mp_missing_search mp_explain_missing_search(const mp_reader *reader, const mp_process *process);

#endif
