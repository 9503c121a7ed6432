/* Histories of process families, made up from a seed, and a naive model of what they mean. */
#ifndef MP_TESTS_HISTORY_H
#define MP_TESTS_HISTORY_H

#include "tests/support/blob.h"

#include <mp/reader.h>

/* Stack n is one frame with line n. Memory is indexed as mp_memory is. */
enum { HISTORY_STREAMS = 24, HISTORY_STACKS = 6, HISTORY_MEMORIES = 4, HISTORY_TICK = 1000 };

/* Forks, execs, rotations, blocks and mappings on so few addresses that they collide all the time.
 * `ticks` gets its length from SAMPLE_ORIGIN. */
blob history_capture(uint64_t seed, uint64_t *ticks);

typedef uint64_t history_bytes[HISTORY_MEMORIES][HISTORY_STREAMS][HISTORY_STACKS + 1];

typedef struct {
    history_bytes live, peak, leaked, allocated;
    uint64_t held[HISTORY_STREAMS]; /* by each running stream, of all kinds */
} history_outcome;

/* Gives every block and page a set of holders, and copies all the sums at each new peak. */
void history_model(mp_reader *reader, uint64_t from, uint64_t to, history_outcome *outcome);

#endif
