/* Short ways to read, describe, merge and repair captures in memory. */
#ifndef MP_TESTS_READING_H
#define MP_TESTS_READING_H

#include "tests/support/blob.h"

#include <mp/writer.h>

typedef enum { READ_LAZILY, READ_VERIFIED, READ_BY_INDEX } reading_mode;

/* A started reader of the files, which must outlive it. Some of them may have been refused. */
mp_reader *read_blobs(blob *files, size_t count, reading_mode mode);

mp_reader *read_blobs_unhealed(blob *files, size_t count, reading_mode mode);

/* After full decoding. */
mp_error verdict_of(blob *file);

/* Appends, as lines of text, the selected events with the names that they use, then the streams
 * and the missing streams. Returns MP_OK or the first failure. */
mp_status transcribe(mp_reader *reader, blob *text);
blob transcript_of(blob *files, size_t count, reading_mode mode);

/* Appends the stored events of one stream, as an array of mp_event. */
void collect_events(mp_reader *reader, size_t stream, blob *events);

/* With READ_VERIFIED, a repair. */
blob merge_blobs(blob *files, size_t count, reading_mode mode, const mp_writer_options *options);

#endif
