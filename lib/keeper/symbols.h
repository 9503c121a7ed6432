/* Embeds function names in finished captures. Failure costs only that: the names can still be
 * looked up later, from the binaries. */
#ifndef MP_KEEPER_SYMBOLS_H
#define MP_KEEPER_SYMBOLS_H

#include "lib/keeper/append.h"

/* Appends them in one write, so the file is sealed before and after. `max_size` may be 0.
 * Returns what a check of the file's hashes found. */
mp_error symbols_append(const outcome *file, uint64_t max_size);

addition symbols_addition(rights least);

void symbols_release(void);

#endif
