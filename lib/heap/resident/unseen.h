/* Finds the memory in RAM that no hook saw, and charges it to lines (docs/unseen.md).
 *
 * It rides on a replay. Each scan says which pages those are. New ones go to the lines that were
 * running as RSS rose, or else to the line that mapped them. Between scans, a rise of RSS that the
 * heap cannot explain is charged as a guess, which the next scan replaces. */
#ifndef MP_HEAP_RESIDENT_UNSEEN_H
#define MP_HEAP_RESIDENT_UNSEEN_H

#include "lib/heap/resident/unseen_state.h"

typedef struct {
    uint64_t from;
    bool adds_to_heap; /* in the ledger; if not, only the totals below tell of it */
    bool filtered;     /* some sites are not counted, so the heap's size is not known */
} mp_unseen_options;

/* The replay must have the option `territory`, and must not have begun. NULL if there is no memory.
 */
mp_unseen *mp_unseen_new(mp_replay *replay, const mp_unseen_options *options);
void mp_unseen_free(mp_unseen *unseen); /* takes NULL */

/* For each event that the replay observes. Fails as the replay's `new_site` does. */
mp_status mp_unseen_take(mp_unseen *unseen, size_t stream, const mp_event *event);

/* The pages that a process's latest scan has charged to sites. */
const mp_page_claims *mp_unseen_claims(const mp_unseen *unseen, size_t process);

/* The `claim` event for some pages, with the stack that their site has in its own stream; and the
 * one that ends a process's list of them. */
mp_event mp_unseen_claim_event(const mp_unseen *unseen, mp_page_claim claim);
mp_event mp_unseen_claims_end(const mp_unseen *unseen, size_t process);

/* Gives the events from which another replay charges a running process's pages alike. */
void mp_unseen_rebuild(const mp_unseen *unseen, size_t process, mp_scan_visitor *visit,
                       void *context);

/* The most that was charged at one time, in the range so far. */
uint64_t mp_unseen_peak(const mp_unseen *unseen);

/* That, and what RSS suggests beyond it though no scan or mapping shows where it lay. */
uint64_t mp_unseen_upper_bound(const mp_unseen *unseen);

/* Of the counted processes, each at its latest scan, when the sum of their scans was highest. */
mp_fixed_pages mp_unseen_fixed_pages(const mp_unseen *unseen);

#endif
