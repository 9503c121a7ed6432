/* Embeds function names in finished captures. Failure costs only that: the names can still be
 * looked up later, from the binaries. */
#ifndef MP_KEEPER_SYMBOLS_H
#define MP_KEEPER_SYMBOLS_H

#include "lib/keeper/append.h"

/* Appends them in one write, so the file is sealed before and after, and then the parity that
 * finishes it. Returns what a check of the file's hashes found. */
mp_error mp_append_symbols(const mp_outcome *file, const mp_settings *settings);

mp_addition mp_symbols_addition(mp_rights least);

/* From now on modules are looked for under this process's root first, even once it has ended. */
void mp_symbols_look_under(uint32_t proc_id);

/* For a child that embeds symbols: closes every descriptor but the one of that root. */
void mp_symbols_close_others(void);

void mp_release_shared_resolver(void);

#endif
