/* The list of this library's own mappings, which the kernel cannot tell from the host's. It is
 * filled through mp_own_memory_note (libfmt/os.h), without a lock. */
#ifndef MP_CAPTURE_OWN_MEMORY_H
#define MP_CAPTURE_OWN_MEMORY_H

#include "libfmt/tail/layout.h"

/* Keeps a copy of the list in a new tail, where scanners read it, until that is unmapped. */
void mp_own_memory_publish(mp_tail *tail);

#endif
