/* The record header: its fields, its bytes and the rules that it can break by itself. */
#ifndef MP_LIBFMT_RECORD_H
#define MP_LIBFMT_RECORD_H

#include <mp/format.h>

#define MP_SIGNATURE "\x89MPF\r\n\x1a\n"
#define MP_TAIL_SIGNATURE "\x89MPT\r\n\x1a\n" /* of the side file in spec/tail.md */
#define MP_SYNC "\x8fMPR"

enum {
    MP_SIGNATURE_SIZE = 8,
    MP_SYNC_SIZE = 4,
    MP_HEADER_SIZE = 72,
    MP_SEAL_SIZE = 40,
    MP_MAX_PAYLOAD = 1 << 20,
    MP_MAX_EVENTS = 1 << 16,
    MP_MAX_TEXT = 65535,
    MP_SECOND_COPY_DISTANCE = 64 << 10
};

enum {
    MP_RECORD_FILE = 1,
    MP_RECORD_STREAM,
    MP_RECORD_DEFINITIONS,
    MP_RECORD_EVENTS,
    MP_RECORD_END,
    MP_RECORD_GAP,
    MP_RECORD_CUT,
    MP_RECORD_SEAL,
    MP_RECORD_MISSING,
    MP_RECORD_INDEX = 128,
    MP_RECORD_SYMBOLS,
    /* No rule of validity looks inside these, so to a check they are unknown types. */
    MP_RECORD_PARITY,
    MP_RECORD_ROSTER
};

enum { MP_STORED_PLAIN, MP_STORED_LZ4, MP_STORED_ZLIB, MP_STORED_ZSTD };
enum { MP_RECORD_FOLDED = 1 };
enum { MP_TABLE_STRING = 1, MP_TABLE_MODULE, MP_TABLE_FRAME, MP_TABLE_STACK };

typedef struct {
    uint8_t version, type, codec, flags;
    uint32_t number;
    uint64_t stream, first_event, first_time, last_time;
    uint32_t event_count, stored_size, raw_size;
    uint64_t payload_hash, header_hash;
} mp_record;

/* Writes the header's bytes and sets record->header_hash. */
void mp_record_encode(mp_record *record, uint8_t out[MP_HEADER_SIZE]);

/* False if the header is not sound. */
bool mp_record_decode(const uint8_t bytes[MP_HEADER_SIZE], mp_record *record);

/* Visits the records in a run of bytes that belong to a stream, until a visit returns other than 0.
 */
typedef int (*mp_record_visitor)(void *context, const mp_record *record, const uint8_t *bytes);
int mp_chunk_stream_records(const uint8_t *chunk, size_t size, mp_record_visitor visit,
                            void *context);

#endif
