/* Holds suppressions against an allocation's stack as LeakSanitizer would print it.
 *
 * That is not the stack that reports show. It starts with the allocator's own function, has the
 * Python interpreter's frames, and gives C++ functions their parameters. */
#ifndef MP_SYMBOLS_SUPPRESSOR_H
#define MP_SYMBOLS_SUPPRESSOR_H

#include "lib/base/map.h"
#include "lib/symbols/names.h"
#include "lib/symbols/suppressions.h"

/* Set the first three members, and zero the rest. */
typedef struct {
    const mp_suppressions *suppressions;
    mp_names *names;
    mp_reader *reader;

    mp_map frames, stacks; /* from a stream and id to the match, in `extra` */
    MP_VECTOR(uint32_t) path;
} mp_suppressor;

/* The pattern that matches the innermost frame, as from mp_suppressions_match. Loads the stream's
 * definitions. Fails with MP_NOMEM, or as the reader does. */
mp_status mp_suppressor_match(mp_suppressor *suppressor, size_t stream, const mp_event *allocation,
                              uint32_t *match);
void mp_suppressor_free(mp_suppressor *suppressor);

/* Whether a pattern matches some allocator's function, so that calls from one place must be told
 * apart by their function. */
bool mp_suppressions_name_allocator(const mp_suppressions *suppressions);

#endif
