/* Captures made up from a seed. */
#ifndef MP_TESTS_SAMPLE_H
#define MP_TESTS_SAMPLE_H

#include "tests/support/blob.h"

#include <mp/writer.h>

#define SAMPLE_ORIGIN UINT64_C(1700000000000000000)
enum { SAMPLE_TICK = 1000 };

uint64_t sample_random(uint64_t *seed);

/* Writes a whole stream with events of every type, definitions among them, and some symbols. The
 * id is the seed. The events are appended to `events` unless it is NULL. Returns the first
 * failure. */
mp_status sample_stream(mp_writer *writer, uint64_t id, size_t event_count, blob *events);

/* A sealed capture of streams with consecutive ids. */
blob sample_capture(const mp_writer_options *options, uint64_t first_id, size_t streams,
                    size_t event_count);

/* A small valid capture with every type of record, and a seal before its last. */
blob sample_of_every_record(void);

#endif
