/* For a writer that copies streams by their events, and must pass on that others were lost. */
#ifndef MP_LIBFMT_MISSING_H
#define MP_LIBFMT_MISSING_H

#include <mp/writer.h>

/* Writes a MISSING record (format.md, 8.4). Not while a stream is open. */
mp_status mp_writer_missing(mp_writer *writer, uint32_t count, uint64_t witness);

/* The id of the stream that is being written, or 0. */
uint64_t mp_writer_open_stream(const mp_writer *writer);

#endif
