/* Tells the blocks that a language's runtime keeps for itself from those that it hands to the
 * program. No program can free the former, so they are not its leaks. docs/lost.md has the rules.
 *
 * Only the runtime's frames at the inner end of a stack count, and what is not known to be the
 * runtime's is the program's. */
#ifndef MP_SYMBOLS_RUNTIMES_H
#define MP_SYMBOLS_RUNTIMES_H

#include "lib/symbols/names.h"

#include "lib/base/map.h"

typedef enum {
    MP_KEPT_BY_PROGRAM,
    MP_KEPT_BY_RUNTIME,
    MP_KEPT_BY_STDIO,    /* a stream's buffer, which is the program's if that opened the stream */
    MP_KEPT_BY_ALLOCATOR /* as its library was loaded; its own even if lost, as tcmalloc's is */
} mp_kept_by;

/* Set the first two members, and zero the rest. Without `names`, only embedded names are used. */
typedef struct {
    mp_reader *reader;
    mp_names *names;
    mp_map frames; /* from a stream and id, to what the frame says */
} mp_runtime_finder;

/* Loads the stream's definitions. Fails with MP_NOMEM, or as the reader does. */
mp_status mp_stack_kept_by(mp_runtime_finder *finder, size_t stream, uint32_t stack,
                           mp_kept_by *kept_by);
void mp_runtime_finder_free(mp_runtime_finder *finder);

/* What an alias of a shortened function's name or of a module's path must hold before its number,
 * for its frames to be judged as the original's are. It may be "". */
const char *mp_runtime_function_tag(const char *function);
const char *mp_runtime_module_tag(const char *path);

#endif
