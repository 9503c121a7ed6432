/* The most memory that was in RAM at one time outside the recorded blocks, and was dealt out or
 * touched where no hook sees: in the program's own mappings, and in anonymous or shared memory that
 * was never the allocator's. Code, static data, stacks and the allocator's spare are not part of
 * it.
 *
 * It rides on a replay. Scans give the amount, and the kernel's high-water mark tells of a higher
 * one between them. */
#ifndef MP_HEAP_RESIDENT_UNSEEN_H
#define MP_HEAP_RESIDENT_UNSEEN_H

#include "lib/heap/replay/replay.h"

typedef struct mp_unseen mp_unseen;

/* The replay must not have begun. With `only_mappings`, memory that has no stack is left out.
 * Fails with MP_NOMEM, or as the reader does. Free the result either way. */
mp_status mp_unseen_new(mp_reader *reader, const mp_replay *replay, uint64_t from, uint64_t to,
                        bool only_mappings, mp_unseen **result);
void mp_unseen_free(mp_unseen *unseen); /* takes NULL */

/* For each event that the replay observes. */
mp_status mp_unseen_take(mp_unseen *unseen, size_t stream, const mp_event *event);

/* Once the range has been replayed. */
uint64_t mp_unseen_peak(mp_unseen *unseen);

#endif
