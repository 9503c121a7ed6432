/* Hooks for functions of which a process may hold several copies, each in a library of its own.
 *
 * A relay is a small function that stands for one copy. It notes the real function for its thread,
 * and jumps to a hook that all copies share. Only one thread at a time may add relays. */
#ifndef MP_CAPTURE_RELAYS_H
#define MP_CAPTURE_RELAYS_H

#include "capture/base/host.h"
#include "capture/base/linkage.h"

/* Parameters that are integers or pointers, by position. */
#define MP_WORDS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
typedef void *mp_word_function(MP_WORDS);

/* A shared hook reads this before it calls anything. */
extern MP_HIDDEN _Thread_local mp_word_function *mp_relayed_function;

size_t mp_relays_left(void);

/* Points an export at a new relay, if the library has it and one is left. `serial` is the module's,
 * or 0 for one that was there from the start, and so stays. */
void mp_relay_export(mp_edit *edit, uint32_t serial, const char *name, mp_word_function *hook);

/* The relay that stands for a function, or else the function itself. */
void *mp_relay_for(void *function);

#endif
