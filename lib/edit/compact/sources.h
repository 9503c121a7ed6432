/* The streams of a run as they were recorded: each one's header, and every definition that it has
 * made. A process defines an id once and may use it days later, so a file that drops old records
 * takes from here what its events need.
 *
 * Any thread may call these. Those that add give false, NULL or 0 if there is no memory. */
#ifndef MP_EDIT_COMPACT_SOURCES_H
#define MP_EDIT_COMPACT_SOURCES_H

#include "lib/base/bytes.h"
#include "lib/base/id_map.h"
#include "libfmt/record.h"

#include <pthread.h>

typedef struct {
    uint32_t id;
    uint32_t first, second; /* a stack's parent and frame; else the first is a place in `bodies` */
    uint32_t written[2];    /* by the outputs with these serial numbers */
    uint32_t summed;        /* its id in the stream of ended processes, or 0 */
    uint8_t table;
    bool defined; /* if not, it has only been asked for */
} mp_source_definition;

typedef union {
    const char *text;
    const mp_module *module;
    mp_frame frame;
} mp_source_body;

typedef struct {
    mp_stream_header header; /* never changes */
    uint64_t first_time;

    mp_arena arena;
    mp_id_map places[MP_TABLE_STACK + 1]; /* in `definitions`, plus 1 */
    MP_VECTOR(mp_source_definition) definitions;
    MP_VECTOR(mp_source_body) bodies;
    mp_map imports; /* from the hash of a definition to its id */
    uint32_t imported[MP_TABLE_STACK + 1];
} mp_recorded;

/* Initialise the lock, and zero the rest. */
typedef struct {
    pthread_mutex_t lock;
    MP_VECTOR(mp_recorded *) all;
    mp_map by_id;
    mp_recorded *summed; /* the stream that stands for ended processes, once there is one */
} mp_sources;

/* From a STREAM record. NULL also if that is malformed. */
mp_recorded *mp_sources_add(mp_sources *sources, const mp_record *record, mp_cursor payload);
mp_recorded *mp_sources_find(mp_sources *sources, uint64_t id);
void mp_sources_remove(mp_sources *sources, mp_recorded *stream);

/* `summed`, which is made like `model` at the first call. */
mp_recorded *mp_sources_summed(mp_sources *sources, const mp_recorded *model);

bool mp_sources_define(mp_sources *sources, mp_recorded *stream, mp_cursor payload);

/* Gives the id in one stream of what another has defined. Equal definitions get one id. */
uint32_t mp_sources_import(mp_sources *sources, mp_recorded *to, mp_recorded *from, uint8_t table,
                           uint32_t id);

/* Each is mp_map_key(table, id). */
typedef MP_VECTOR(uint64_t) mp_definition_keys;

/* Appends to `runs`, as a DEFINITIONS payload holds them, whatever `wanted` needs and an output
 * does not have. No run is longer than MP_LONGEST_RUN. At most two outputs are in use at a time,
 * one with an odd serial number and one with an even one. What is not defined yet is added to
 * `missing`, to be asked for again. `wanted` is left empty. */
enum { MP_LONGEST_RUN = 128 << 10 };
bool mp_sources_gather(mp_sources *sources, mp_recorded *stream, uint32_t serial,
                       mp_definition_keys *wanted, mp_definition_keys *missing, mp_buffer *runs);

/* Moves what has been defined since from `missing` to `wanted`. */
bool mp_sources_retry(mp_sources *sources, mp_recorded *stream, uint32_t serial,
                      mp_definition_keys *missing, mp_definition_keys *wanted);

#endif
