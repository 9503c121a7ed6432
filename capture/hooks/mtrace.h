/* Keeps the callers in mtrace's log the program's.
 *
 * libc_malloc_debug names the caller of malloc, which is now a hook. It asks dladdr where that
 * lies, so it is given a dladdr that answers for the hook's own caller. */
#ifndef MP_CAPTURE_MTRACE_H
#define MP_CAPTURE_MTRACE_H

#include "capture/base/linkage.h"

/* An mp_binder for the library that provides malloc. */
void *mp_bind_for_mtrace(const mp_object *importer, const char *name, void *bound);

#endif
