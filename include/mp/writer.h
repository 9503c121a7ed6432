/* Writes captures: anew from events, or by merging what a reader holds.
 *
 * Calls fail with MP_IO (the sink's errno is in mp_writer_error), MP_NOMEM, MP_LIMIT, or
 * MP_MISUSE for a value that would make the file invalid or that this version does not know. After
 * MP_IO or MP_NOMEM every call fails, as it does once a record has proved impossible to store.
 * Arguments are copied. */
#ifndef MP_WRITER_H
#define MP_WRITER_H

#include <mp/reader.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mp_writer mp_writer;

typedef struct {
    mp_allocator allocator;
    mp_codec codec;
    const char *writer;     /* program and version; default "libmpfmt VERSION" */
    uint32_t record_events; /* most events in a record; default 65,536 */
    uint32_t index_records; /* records for each index; default 256, and none in a shorter file */
    uint64_t reserved[3];
    /* The percent of the file's size to spend on parity, up to 100; the tools use 3. The default is
     * none. With it, the writer holds up to 8 MiB of the file. */
    uint64_t parity;
} mp_writer_options;

typedef struct {
    uint64_t address;
    const mp_symbol *symbols; /* innermost first */
    size_t count;
} mp_location;

/* A sink that writes to *fd, which must outlive it. */
MP_API mp_sink mp_fd_sink(int *fd);

MP_API mp_status mp_writer_new(const mp_writer_options *options, const mp_sink *sink,
                               mp_writer **writer);

/* Takes NULL. Does not seal: without mp_writer_finish the file stays unfinished. */
MP_API void mp_writer_free(mp_writer *writer);
MP_API mp_error mp_writer_error(const mp_writer *writer);

/* One stream is open at a time. The id is not 0, and a tick of 0 means 1 ms. The stream's first
 * time is its start, rounded down to a whole number of ticks after its origin. An ending's time is
 * rounded likewise, and raised to that of the last event. MP_END_CUT leaves the stream cut. */
MP_API mp_status mp_writer_begin_stream(mp_writer *writer, const mp_stream_header *header);
MP_API mp_status mp_writer_end_stream(mp_writer *writer, const mp_ending *ending);

/* The caller chooses the ids. A stack's parent has a lower id. */
MP_API mp_status mp_writer_string(mp_writer *writer, uint32_t id, const char *text);
MP_API mp_status mp_writer_module(mp_writer *writer, uint32_t id, const mp_module *module);
MP_API mp_status mp_writer_frame(mp_writer *writer, uint32_t id, const mp_frame *frame);
MP_API mp_status mp_writer_stack(mp_writer *writer, uint32_t id, uint32_t parent, uint32_t frame);

/* Times do not decrease, and are rounded down to ticks. */
MP_API mp_status mp_writer_events(mp_writer *writer, const mp_event *events, size_t count);

/* Hands all that is buffered to the sink. */
MP_API mp_status mp_writer_flush(mp_writer *writer);

/* Embeds names for a module. Addresses rise. Not while a stream is open. */
MP_API mp_status mp_writer_symbols(mp_writer *writer, const mp_module *module,
                                   const mp_location *locations, size_t count);

/* Seals the file. Not while a stream is open. */
MP_API mp_status mp_writer_finish(mp_writer *writer);

/* Copies all that a started reader holds into one capture, with its losses recorded. It checks
 * hashes only, so it copies a record that was written wrong. After mp_reader_verify, this is a
 * repair, whose output is always valid; asking for a codec verifies too. An input that proves
 * unsupported then gives nothing, so read the reports. Uses the options' codec, writer,
 * index_records and parity; the inputs' own parity is left out. A failure is in mp_reader_error;
 * the sink's has input SIZE_MAX. */
MP_API mp_status mp_merge(mp_reader *reader, const mp_writer_options *options, const mp_sink *sink);

#ifdef __cplusplus
}
#endif
#endif
