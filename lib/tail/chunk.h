/* Builds the next chunk from a drain's state, and moves that state on. Only the drain calls it. */
#ifndef MP_TAIL_CHUNK_H
#define MP_TAIL_CHUNK_H

#include "lib/tail/drain_types.h"

/* Each writes at most MP_CHUNK_SIZE bytes to `out`, and sets the state's chunk_size. */

void mp_chunk_first(mp_drain *drain, uint8_t *out, const mp_segment *segment);

/* The chunk may be empty. True if the goal needs another one. */
bool mp_chunk_next(mp_drain *drain, uint8_t *out, const mp_drain_goal *goal, uint32_t max_events);

/* In place of the state's own chunk: an END and a SEAL. */
void mp_chunk_instead(mp_drain *drain, uint8_t *out, mp_end_reason reason, uint32_t code);

/* Whole records of the file, with any INDEX that falls due. */
void mp_chunk_of_records(mp_drain *drain, uint8_t *out, const uint8_t *records, size_t size);

#endif
