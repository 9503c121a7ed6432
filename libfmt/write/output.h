/* Frames records and hands them to a sink, as one segment with its indexes, parity and seal. */
#ifndef MP_LIBFMT_WRITE_OUTPUT_H
#define MP_LIBFMT_WRITE_OUTPUT_H

#include "libfmt/codecs.h"
#include "libfmt/parity.h"
#include "libfmt/segment.h"

#include <mp/writer.h>

/* A failure sticks in `error`, and makes the calls below do nothing. The struct must not move. */
typedef struct {
    mp_allocator allocator;
    mp_sink sink;
    mp_error error;
    mp_segment segment;
    mp_compressor compressor;
    mp_buffer framed, pending;
    uint64_t sealed_length; /* of a file that is continued, where its seal ends */
    mp_protection protection;
    mp_buffer unprotected; /* all that the sink was given after the last group */
    mp_buffer parity;      /* records that are yet to be written */
} mp_output;

/* Whether the options and the sink can be used. */
bool mp_output_accepts(const mp_writer_options *options, const mp_sink *sink);

/* These take a zeroed struct, and always leave one that can be closed. */
void mp_output_open(mp_output *output, const mp_writer_options *options, const mp_sink *sink);
void mp_output_close(mp_output *output);

void mp_output_fail(mp_output *output, mp_status status, int sys_errno);

/* Writes the signature and the FILE record. */
void mp_output_begin_segment(mp_output *output, const mp_writer_options *options, uint32_t streams);

/* Completes the header for a raw payload, and gives the record's bytes until the next call. NULL
 * after a failure, and if the stored payload would hold a sound header, which no record may. */
const uint8_t *mp_output_frame(mp_output *output, mp_record *record, const uint8_t *raw,
                               size_t size);

/* Writes a whole record. */
void mp_output_copy(mp_output *output, const mp_record *record, const uint8_t *bytes);

/* Both of the above. */
void mp_output_put(mp_output *output, mp_record record, const uint8_t *raw, size_t size);

/* For an output that continues a sealed file, of which it has the totals: takes up its parity. */
void mp_output_resume_parity(mp_output *output, const mp_source *file);

void mp_output_send_pending(mp_output *output);
void mp_output_seal(mp_output *output);

#endif
