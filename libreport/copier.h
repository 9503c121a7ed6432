/* Copies events from a reader's streams to a writer's, with just the definitions and symbols that
 * they use, under new ids. */
#ifndef MP_LIBREPORT_COPIER_H
#define MP_LIBREPORT_COPIER_H

#include "libreport/replay/table.h"
#include "libreport/vector.h"

#include <mp/writer.h>

typedef struct {
    const mp_module *module;
    uint64_t address;
} mp_used_address;

/* Set the reader and the writer, and zero the rest. Definitions are loaded and stay so. */
typedef struct {
    mp_reader *reader;
    mp_writer *writer;
    mp_status status;                          /* the first failure, after which calls do nothing */
    mp_table strings, modules, frames, stacks; /* from a stream and id to the new id */
    MP_VECTOR(uint32_t) path;
    MP_VECTOR(mp_used_address) addresses;
} mp_copier;

/* Writes an event of `stream` to the writer's open stream. */
void mp_copier_event(mp_copier *copier, size_t stream, mp_event event);

/* Ends the writer's open stream. */
void mp_copier_end_stream(mp_copier *copier, mp_ending ending);

/* Writes the symbols, frees the copier and gives its status. */
mp_status mp_copier_finish(mp_copier *copier);

#endif
