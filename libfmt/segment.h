/* The running totals and index of a segment being written. The state holds no pointer, so it can
 * be copied and can live in a tail. Nothing here allocates; each put returns the new end. */
#ifndef MP_LIBFMT_SEGMENT_H
#define MP_LIBFMT_SEGMENT_H

#include "libfmt/encode/framing.h"

enum {
    MP_INDEX_RECORDS = 256,
    MP_INDEX_ENTRY_MAX = 64,
    MP_INDEX_PAYLOAD_MAX = 6 << 10,
    MP_INDEX_RECORD_MAX = MP_HEADER_SIZE + MP_INDEX_PAYLOAD_MAX,
    MP_SEAL_RECORD_SIZE = MP_HEADER_SIZE + MP_SEAL_SIZE
};

/* What a seal states. */
typedef struct {
    uint64_t length, records, digest, index_offset;
    uint32_t streams; /* the caller counts these */
    uint32_t padding;
} mp_segment_totals;

typedef struct {
    mp_segment_totals totals;
    uint32_t index_records; /* 0: write no more indexes */
    uint32_t index_entries, index_size, padding;
    mp_record last_indexed;
    uint8_t index[MP_INDEX_PAYLOAD_MAX];
} mp_segment;

/* Starts the state, and puts the signature and the FILE record, which holds `payload`. */
uint8_t *mp_segment_begin(mp_segment *segment, uint8_t *out, const uint8_t *payload, size_t size,
                          uint32_t index_records);

/* Counts a record that the caller has written, and puts an INDEX if one is due: at most
 * MP_INDEX_RECORD_MAX bytes, which must directly follow that record. */
uint8_t *mp_segment_count(mp_segment *segment, uint8_t *out, const mp_record *record,
                          const mp_compressor *compressor);

/* Puts a last INDEX, if the file has had one, and a SEAL. */
uint8_t *mp_segment_seal(mp_segment *segment, uint8_t *out, const mp_compressor *compressor);

/* Adds a record to the totals alone. */
void mp_totals_count(mp_segment_totals *totals, const mp_record *record);

/* Puts a SEAL for the totals, and gives its header. */
uint8_t *mp_put_seal(uint8_t *out, const mp_segment_totals *totals, mp_record *record);

#endif
