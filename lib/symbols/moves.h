/* Finds where the code of one run lies in another: in another checkout, or on other lines. */
#ifndef MP_SYMBOLS_MOVES_H
#define MP_SYMBOLS_MOVES_H

#include "lib/base/vector.h"
#include "lib/symbols/names.h"

/* What a run allocated from a named stack, or beneath a frame. */
typedef struct {
    double bytes, blocks;
    bool is_used;
} mp_code_use;

/* Zeroed at first. */
typedef struct {
    MP_VECTOR(mp_code_use) stacks[2]; /* of the earlier run and of the later */
    MP_VECTOR(uint32_t) moved;        /* see mp_moves_find */
} mp_moves;

/* Notes a site of the earlier run (0) or of the later (1). False if there is no memory. */
bool mp_moves_note(mp_moves *moves, size_t run, uint32_t stack, double bytes, double blocks);

/* Sets `moved`, for each stack that was noted for the earlier run, to that stack with the later
 * run's paths and lines. A line that is gone, and whose number another has taken, becomes line 0.
 * False if there is no memory. */
bool mp_moves_find(mp_moves *moves, mp_names *names);

void mp_moves_free(mp_moves *moves);

#endif
