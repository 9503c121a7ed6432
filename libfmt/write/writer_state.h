/* The inside of a writer. */
#ifndef MP_LIBFMT_WRITE_WRITER_STATE_H
#define MP_LIBFMT_WRITE_WRITER_STATE_H

#include "lib/base/map.h"
#include "libfmt/event_encoder.h"
#include "libfmt/write/output.h"

/* Entries of one table with consecutive ids. */
typedef struct {
    uint64_t first_id, next_id;
    mp_buffer entries;
} mp_open_run;

/* A payload that awaits its second copy. */
typedef struct {
    uint64_t due; /* an offset in the file */
    size_t size;
    uint8_t type;
} mp_second_copy;

struct mp_writer {
    mp_output output;
    const mp_allocator *allocator;
    mp_error error;
    uint32_t record_events;
    bool finished, streams_are_counted;
    mp_map stream_ids;
    mp_buffer payload;

    /* The open stream, as the header of its next record. Its id is 0 if there is none. */
    mp_record next;
    uint64_t origin, tick, event_time;
    mp_event_encoder *encoder;
    mp_open_run runs[MP_TABLE_STACK + 1];
    mp_buffer definitions;
    MP_VECTOR(mp_second_copy) copies;
    mp_buffer copy_bytes;
};

/* Allocates a writer that has written nothing. */
mp_status mp_writer_create(const mp_writer_options *options, const mp_sink *sink,
                           mp_writer **writer);

/* MP_OK if the writer has not failed or finished, and a stream is open or not, as is needed. */
mp_status mp_writer_require(mp_writer *writer, bool open_stream);

/* Notes a refusal that leaves the writer usable, and returns it. */
mp_status mp_writer_refuse(mp_writer *writer, mp_status status);

/* The failure that sticks, if there is one. */
mp_status mp_writer_status(const mp_writer *writer);

/* Where `size` more bytes may go in the buffer, or NULL after a failure. */
uint8_t *mp_writer_room(mp_writer *writer, mp_buffer *buffer, size_t size);

static inline void mp_fill_to(mp_buffer *buffer, const uint8_t *end)
{
    buffer->count = (size_t)(end - buffer->items);
}

/* NULL counts as empty. */
bool mp_text_fits(const char *text);
mp_status mp_check_module(const mp_module *module);

/* Writes the open stream's next record. */
void mp_writer_put_next(mp_writer *writer, mp_record record, const uint8_t *payload, size_t size);

/* Writes a record of the open stream that has no events; the second also queues its second copy. */
void mp_writer_put(mp_writer *writer, uint8_t type, const uint8_t *payload, size_t size);
void mp_writer_put_twice(mp_writer *writer, uint8_t type, const mp_buffer *payload);

/* Writes the definitions that are waiting, and the second copies that are due, or all of them. */
void mp_writer_put_definitions(mp_writer *writer);
void mp_writer_put_copies(mp_writer *writer, bool all);

#endif
