/* Stand-ins for a capture's names, such as "function-12".
 *
 * They are numbered in order of first use, so they hold nothing of the original but its role: an
 * allocator, the runtime or a library stays one, and reports blame the same frames. */
#ifndef MP_EDIT_ALIASES_H
#define MP_EDIT_ALIASES_H

#include "lib/base/intern.h"

#include <mp/format.h>

#define MP_ALIAS_KINDS(X)            \
    X(MP_ALIAS_FUNCTION, "function") \
    X(MP_ALIAS_FILE, "file")         \
    X(MP_ALIAS_SCRIPT, "script")     \
    X(MP_ALIAS_MODULE, "module")     \
    X(MP_ALIAS_PATH, "path")         \
    X(MP_ALIAS_THREAD, "thread")     \
    X(MP_ALIAS_MARK, "mark")         \
    X(MP_ALIAS_NOTE, "note")         \
    X(MP_ALIAS_ARGUMENT, "argument") \
    X(MP_ALIAS_HOST, "host")         \
    X(MP_ALIAS_BOOT, "boot")         \
    X(MP_ALIAS_SOURCE, "source")

#define MP_ENUMERATOR(name, text) name,
typedef enum { MP_ALIAS_KINDS(MP_ENUMERATOR) MP_ALIAS_KIND_COUNT } mp_alias_kind;
#undef MP_ENUMERATOR

/* Set the seed, and zero the rest. Test `store.failed` before a result is used. */
typedef struct {
    uint64_t seed; /* random, so that the build ids of two captures never meet */
    mp_store store;
    mp_texts originals[MP_ALIAS_KIND_COUNT], builds, made;
    mp_arena symbols;
} mp_aliases;

/* What these return lasts until mp_aliases_free. The empty text stays empty. */
const char *mp_alias(mp_aliases *aliases, mp_alias_kind kind, const char *text);
mp_module mp_alias_module(mp_aliases *aliases, const mp_module *module);
const mp_symbol *mp_alias_symbols(mp_aliases *aliases, const mp_symbol *symbols, size_t count);

/* The kind of an event's text. */
mp_alias_kind mp_alias_kind_of(const mp_event *event);

void mp_aliases_free(mp_aliases *aliases);

#endif
