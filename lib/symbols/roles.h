/* Judges whose code a frame is. docs/symbols.md lists the patterns. */
#ifndef MP_SYMBOLS_ROLES_H
#define MP_SYMBOLS_ROLES_H

#include "lib/symbols/named.h"

/* A stack's first suspect is the innermost frame with its highest role. */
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
    MP_ROLE_LAUNCHER, /* what the user's script sinks to once it has started an application */
    MP_ROLE_PACKAGE,  /* an installed Python package that may be the application */
    MP_ROLE_OWN,
    MP_ROLE_MINE
} mp_role;

typedef enum {
    MP_TRAIT_PYTHON = 1 << 0,
    MP_TRAIT_IMPORT = 1 << 1,       /* importlib's */
    MP_TRAIT_NAMED_IMPORT = 1 << 2, /* "import NAME" */
    MP_TRAIT_LAUNCHER = 1 << 3,     /* near the top of the user's script */
    MP_TRAIT_ENTRY = 1 << 4,        /* where an installed application or a server starts */
    MP_TRAIT_WRAPPER = 1 << 5,      /* by its name alone */
    MP_TRAIT_ALLOCATES = 1 << 6,    /* its name suggests an allocator, which is not proof */
    MP_TRAIT_CLAIMED = 1 << 7,      /* `mine` names this very function */
    MP_TRAIT_GENERATED = 1 << 8     /* Python code from a string, as a dataclass's __init__ is */
} mp_trait;

mp_role mp_role_of(const mp_named_frame *frame, const mp_names_options *options);

unsigned mp_traits_of(const mp_named_frame *frame, mp_role role, const mp_names_options *options);

/* Whether a frame is of Python's import machinery, folded or not. */
bool mp_is_import_frame(const mp_named_frame *frame);

/* Each pattern has a '|' after it, and may have a '*' at either end. */
bool mp_name_is_among(const char *name, const char *patterns);

/* Whether a function is an allocator, or of C++'s or Rust's standard library. */
bool mp_is_runtime_function(const char *function);

/* Whether a module is the C or C++ runtime. */
bool mp_is_runtime_module(const char *path);

/* Whether it is a library that provides `malloc`, or a profiler's. */
bool mp_is_allocator_module(const char *path);

#endif
