/* The list of this library's own mappings, which the kernel cannot tell from the host's. It is
 * filled through mp_os_mappings (lib/base/os.h), without a lock. */
#ifndef MP_CAPTURE_OWN_MEMORY_H
#define MP_CAPTURE_OWN_MEMORY_H

#include "capture/base/host.h"
#include "lib/tail/layout.h"

/* Set while the host may have asked for MCL_FUTURE. */
extern MP_HIDDEN atomic_bool mp_future_is_locked;

/* Call before anything is mapped. */
void mp_own_memory_install(void);

/* The lowest range that ends after the address, as a tail holds it. 0 if there is none. */
uint64_t mp_own_memory_after(uint64_t address);

/* Keeps a copy of the list in a new tail, where scanners read it, until that is unmapped. */
void mp_own_memory_publish(mp_tail *tail);

#endif
