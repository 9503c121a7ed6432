/* The host's blocks of the tail. Each is empty, in a lane, or full and waiting for the drain.
 * Nothing here waits, and any thread may call it, but for the reset. */
#ifndef MP_CAPTURE_BLOCKS_H
#define MP_CAPTURE_BLOCKS_H

#include "lib/tail/layout.h"

/* For a new tail. */
void mp_blocks_reset(void);

/* NULL if none is empty. It sets *no_space if some are, but the tail cannot grow to them. */
mp_block *mp_blocks_take(mp_tail *tail, bool *no_space);
void mp_blocks_put_full(const mp_tail *tail, mp_block *block);

/* The full blocks that the state has passed become empty. */
void mp_blocks_recycle(const mp_drain_state *state);

uint32_t mp_blocks_full(void);

#endif
