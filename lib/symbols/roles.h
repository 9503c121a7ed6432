/* Judges whose code a frame is. docs/symbols.md lists the patterns. */
#ifndef MP_SYMBOLS_ROLES_H
#define MP_SYMBOLS_ROLES_H

#include "lib/symbols/named.h"

/* A stack's headline is the innermost frame with its highest role. */
typedef enum {
    MP_ROLE_MARKER,
    MP_ROLE_ALLOCATOR,
    MP_ROLE_SKIPPED,
    MP_ROLE_RUNTIME, /* wrappers, standard libraries and interpreters */
    MP_ROLE_UNNAMED_LIBRARY,
    MP_ROLE_UNNAMED,
    MP_ROLE_LIBRARY,
    MP_ROLE_OWN_WITHOUT_LINE,
    MP_ROLE_PYTHON_LIBRARY,
    MP_ROLE_OWN
} mp_role;

mp_role mp_role_of(const mp_named_frame *frame, const mp_names_options *options);

/* Whether a module is the C or C++ runtime. */
bool mp_is_runtime_module(const char *path);

#endif
