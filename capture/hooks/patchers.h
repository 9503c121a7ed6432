/* Keeps libraries that patch the mapping functions away from the hooks.
 *
 * Open MPI, UCX and libfabric must hear of each unmapping, or they send data from pages that are
 * gone. So they look mmap and its kin up with dlsym, and overwrite their first instructions. Given
 * a hook, they would switch it off, and would themselves miss the unmappings inside free. Given the
 * C library's function, both work: the hook calls the patched function. */
#ifndef MP_CAPTURE_PATCHERS_H
#define MP_CAPTURE_PATCHERS_H

#include "capture/base/linkage.h"

/* Whether a call of dlsym comes from a library that will overwrite what it finds. */
bool mp_is_look_up_for_patching(const char *name, uintptr_t caller);

/* Notes in the capture if these pages hold a hook that records memory. */
void mp_note_writable_code(const void *start, size_t size);

#endif
