/* A history made small enough for a page, with ids of its own.
 *
 * Nothing is dropped. A stack that weighs too little ends early in a frame that stands for the
 * rest, followed by its headline if that weighs enough. Light threads and processes are pooled. */
#ifndef MP_REPORT_HTML_DIGEST_H
#define MP_REPORT_HTML_DIGEST_H

#include "lib/base/map.h"
#include "lib/report/html/weights.h"

/* In place of a frame, thread or process: all that were too light. */
#define MP_POOLED UINT32_MAX

typedef struct {
    uint32_t first, second;
} mp_pair;

/* Distinct pairs, numbered from 0 in the order of their first use. */
typedef struct {
    MP_VECTOR(mp_pair) pairs;
    mp_map index;
} mp_pair_set;

typedef struct {
    mp_pair_set frames;    /* a named frame, 0 */
    mp_pair_set stacks;    /* parent, frame; stack 0 is the empty one */
    mp_pair_set sites;     /* stack, headline */
    mp_pair_set processes; /* a process of the history, 0 */
    mp_pair_set threads;   /* a thread of the history, process */
    mp_pair_set cells;     /* twice the thread, plus 1 for unseen memory; site */
    MP_VECTOR(mp_history_step) steps;
    bool pruned;
    mp_status status;
} mp_digest;

/* Keeps what weighs at least `least`. Fails with MP_NOMEM, or with MP_LIMIT if that is more than
 * a browser shows quickly. Free the digest either way. */
mp_status mp_digest_make(mp_digest *digest, const mp_report *report, const mp_weights *weights,
                         double least);
void mp_digest_free(mp_digest *digest);

#endif
