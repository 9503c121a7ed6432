/* Writes a capture whose streams are all open at once, from new events and from EVENTS records that
 * are copied as they are. Definitions keep their ids, and each is written just before its first
 * use.
 *
 * Every stream's id is raised by the file's `shift`, so that the records of two versions of a file
 * never pass for each other's. A failure sticks in the output's error. */
#ifndef MP_EDIT_COMPACT_REWRITER_H
#define MP_EDIT_COMPACT_REWRITER_H

#include "lib/edit/compact/sources.h"
#include "libfmt/decode/events.h"
#include "libfmt/event_encoder.h"
#include "libfmt/write/output.h"

typedef struct {
    mp_recorded *source;
    mp_record next;
    uint64_t earliest;      /* events are raised to this time */
    uint64_t tokens_passed; /* above that of each of its forks */
    mp_definition_keys missing;
    bool ended;
} mp_rewritten;

/* It must not move. */
typedef struct {
    mp_output output;
    mp_sources *sources;
    uint32_t serial; /* as for mp_sources_gather */
    uint64_t shift;
    MP_VECTOR(mp_rewritten *) streams;
    mp_map by_id;

    mp_rewritten *encoding; /* whose events the encoder holds, or NULL */
    mp_event_encoder *encoder;
    mp_definition_keys wanted;
    mp_buffer payload;
    mp_decompressor decompressor;
    mp_event_scratch scratch;
    mp_events decoded;
} mp_rewriter;

/* Writes the start of the file. Close it whatever becomes of that. */
void mp_rewriter_open(mp_rewriter *to, mp_sources *sources, uint32_t serial, uint64_t shift,
                      mp_codec codec, const mp_sink *sink);
void mp_rewriter_close(mp_rewriter *to);

static inline mp_status mp_rewriter_status(const mp_rewriter *to)
{
    return to->output.error.status;
}

/* By the id that it was recorded under. NULL if it has not begun. */
mp_rewritten *mp_rewriter_stream(const mp_rewriter *to, uint64_t id);

/* The header has the recorded ids. NULL after a failure. */
mp_rewritten *mp_rewriter_begin(mp_rewriter *to, mp_recorded *source, mp_stream_header header);

/* Raises the event's time as far as the stream needs. It is buffered until any other call. */
void mp_rewriter_event(mp_rewriter *to, mp_rewritten *stream, mp_event event);

/* Copies a record's events from a time on. One that is malformed becomes a gap. */
void mp_rewriter_copy(mp_rewriter *to, mp_rewritten *stream, const mp_record *record,
                      const uint8_t *bytes, uint64_t from);

/* Writes the definitions that came only after their first use. */
void mp_rewriter_catch_up(mp_rewriter *to, mp_rewritten *stream);

void mp_rewriter_end(mp_rewriter *to, mp_rewritten *stream, mp_ending ending);

/* Hands all to the sink, in whole records. */
void mp_rewriter_flush(mp_rewriter *to);

/* Streams that are still open are cut. */
void mp_rewriter_seal(mp_rewriter *to);

#endif
