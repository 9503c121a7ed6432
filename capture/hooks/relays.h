/* Hooks for functions of which a process may hold several copies, each in a library of its own.
 *
 * A relay is a small function that stands for one copy. It jumps to a hook that all copies share,
 * with the real function as one more argument. Only one thread at a time may add relays. */
#ifndef MP_CAPTURE_RELAYS_H
#define MP_CAPTURE_RELAYS_H

#include "capture/base/host.h"
#include "capture/base/linkage.h"

/* Up to five integers or pointers, so that the hook's arguments all fit in registers. */
#define MP_RELAYED_WORDS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e
typedef void *mp_relayed_function(MP_RELAYED_WORDS);
typedef void *mp_relay_hook(MP_RELAYED_WORDS, mp_relayed_function *real);

size_t mp_relays_left(void);

/* Points an export at a new relay, if the library has it and one is left. `serial` is the module's,
 * or 0 for one that was there from the start, and so stays. */
void mp_relay_export(mp_edit *edit, uint32_t serial, const char *name, mp_relay_hook *hook);

/* The relay that stands for a function, or else the function itself. */
void *mp_relay_for(void *function);

#endif
