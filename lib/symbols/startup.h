/* Tells the stacks of Python's start-up, and of the import of libraries, from the program's own.
 * What they allocate stays until the end by design, so it is neither a leak nor growth.
 *
 * It reads only a stream's definitions, and looks up no symbol. docs/python.md has the rules. */
#ifndef MP_SYMBOLS_STARTUP_H
#define MP_SYMBOLS_STARTUP_H

#include "lib/base/id_map.h"

#include <mp/reader.h>

typedef struct {
    mp_id_map stacks, frames; /* from an id, to what is known of it */
    uint32_t frames_searched; /* for a Python frame, up to this id */
    bool has_python;
} mp_startup_stream;

/* Set the reader and any patterns, and zero the rest. */
typedef struct {
    mp_reader *reader;
    const char *const *mine; /* as in mp_names_options */
    size_t mine_count;
    MP_VECTOR(mp_startup_stream) streams;
    MP_VECTOR(uint32_t) path;
} mp_startup_finder;

/* Whether a stream's stack is of start-up or of a library's import. Loads the stream's definitions;
 * a repeated question costs a look-up. Fails with MP_NOMEM, or as the reader does. */
mp_status mp_stack_is_startup(mp_startup_finder *finder, size_t stream, uint32_t stack,
                              bool *is_startup);

/* Drops what is cached for a stream. */
void mp_startup_finder_forget(mp_startup_finder *finder, size_t stream);
void mp_startup_finder_free(mp_startup_finder *finder);

#endif
