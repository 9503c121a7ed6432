/* Copies events from a reader's streams to a writer's, with just the definitions and symbols that
 * they use, under new ids. */
#ifndef MP_EDIT_COPIER_H
#define MP_EDIT_COPIER_H

#include "lib/base/map.h"
#include "lib/base/vector.h"
#include "lib/edit/aliases.h"
#include "lib/symbols/names.h"

#include <mp/writer.h>

typedef struct {
    const mp_module *module; /* NULL for JIT code, whose names go by the stream */
    uint64_t address;
    size_t stream;
    uint64_t written_stream; /* its id in the output */
} mp_used_address;

/* Set the members up to `aliases`, and zero the rest. Definitions are loaded and stay so. */
typedef struct {
    mp_reader *reader;
    mp_writer *writer;
    mp_names *names;     /* if not NULL, it names what the inputs do not; only with aliases */
    mp_aliases *aliases; /* if not NULL, they replace every text */

    mp_status status;                        /* the first failure, after which calls do nothing */
    mp_map strings, modules, frames, stacks; /* from a stream and id to the new id */
    MP_VECTOR(uint32_t) path;
    MP_VECTOR(mp_used_address) addresses;
} mp_copier;

/* Moves a header's times as far as is needed for a writer to take events from `first_time` on. */
void mp_copier_fit_times(mp_stream_header *header, uint64_t first_time);

/* Writes an event of `stream` to the writer's open stream. */
void mp_copier_event(mp_copier *copier, size_t stream, mp_event event);

/* Ends the writer's open stream. */
void mp_copier_end_stream(mp_copier *copier, mp_ending ending);

/* Writes the symbols, frees the copier and gives its status. */
mp_status mp_copier_finish(mp_copier *copier);

#endif
