/* Points the C library's own exports at the hooks.
 *
 * Preloading wins only where a name is looked up in the global scope. dlsym on a handle, a library
 * opened with RTLD_DEEPBIND, and aliases such as __libc_malloc all read the C library's table. */
#ifndef MP_CAPTURE_REDIRECT_H
#define MP_CAPTURE_REDIRECT_H

#include "capture/hooks/hook_table.h"

/* Edits the exports of the C library and of the allocator. */
void mp_redirect_libraries(const mp_next_libraries *libraries);

/* Then edits the imports that were bound already. False if some calls will pass the hooks by. */
bool mp_rebind_imports(void *hook_of_dlsym);

/* The C library's function of this name, if that manages memory and its export leads to no hook:
 * another preloaded library stands between, or the system forbade the edit. Else NULL. */
void *mp_unhooked_function(const char *name);

/* Whether a library names any such function. */
bool mp_imports_unhooked_function(const mp_object *library);

/* Whether the system forbade the edits, so that dlsym has no hook either. */
bool mp_redirection_was_refused(void);

#endif
