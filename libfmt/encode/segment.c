#include "libfmt/segment.h"

#include "lib/base/bytes.h"
#include "lib/base/hash.h"

void mp_totals_count(mp_segment_totals *totals, const mp_record *record)
{
    totals->length += MP_HEADER_SIZE + record->stored_size;
    totals->records++;
    totals->digest = mp_digest_next(totals->digest, record->header_hash);
}

/* `previous` is zeroed for an index's first entry. */
static uint8_t *put_index_entry(uint8_t *out, const mp_record *record, const mp_record *previous)
{
    *out++ = record->type;
    *out++ = record->flags;
    uint64_t next_event = previous->first_event + previous->event_count;
    out = mp_put_uvar(out, mp_zigzag(record->stream - previous->stream));
    out = mp_put_uvar(out, mp_zigzag((uint64_t)record->number - previous->number));
    out = mp_put_uvar(out, mp_zigzag(record->first_event - next_event));
    out = mp_put_uvar(out, mp_zigzag(record->first_time - previous->last_time));
    out = mp_put_uvar(out, record->last_time - record->first_time);
    out = mp_put_uvar(out, record->event_count);
    return mp_put_uvar(out, record->stored_size);
}

static void start_index(mp_segment *segment)
{
    uint8_t *end = mp_put_uvar(segment->index, segment->totals.index_offset);
    segment->index_size = (uint32_t)(end - segment->index);
    segment->index_entries = 0;
    segment->last_indexed = (mp_record){0};
}

static uint8_t *put_index(mp_segment *segment, uint8_t *out, const mp_compressor *compressor)
{
    mp_record record = {.type = MP_RECORD_INDEX};
    out = mp_put_record(out, &record, segment->index, segment->index_size, compressor);
    segment->totals.index_offset = segment->totals.length;
    mp_totals_count(&segment->totals, &record);
    start_index(segment);
    return out;
}

static void list_record(mp_segment *segment, const mp_record *record)
{
    mp_totals_count(&segment->totals, record);
    if (!segment->index_records)
        return;
    uint8_t *end =
        put_index_entry(segment->index + segment->index_size, record, &segment->last_indexed);
    segment->index_size = (uint32_t)(end - segment->index);
    segment->index_entries++;
    segment->last_indexed = *record;
}

uint8_t *mp_segment_count(mp_segment *segment, uint8_t *out, const mp_record *record,
                          const mp_compressor *compressor)
{
    list_record(segment, record);
    bool due = segment->index_entries >= segment->index_records ||
               segment->index_size > MP_INDEX_PAYLOAD_MAX - MP_INDEX_ENTRY_MAX;
    return segment->index_records && due ? put_index(segment, out, compressor) : out;
}

uint8_t *mp_segment_begin(mp_segment *segment, uint8_t *out, const uint8_t *payload, size_t size,
                          uint32_t index_records)
{
    memset(segment, 0, offsetof(mp_segment, index));
    segment->totals.length = MP_SIGNATURE_SIZE;
    segment->index_records = index_records;
    start_index(segment);

    mp_store64(out, mp_load64((const uint8_t *)MP_SIGNATURE));
    mp_record record = {.type = MP_RECORD_FILE};
    out = mp_put_record(out + MP_SIGNATURE_SIZE, &record, payload, size, NULL);
    list_record(segment, &record);
    return out;
}

uint8_t *mp_put_seal(uint8_t *out, const mp_segment_totals *totals, mp_record *record)
{
    uint8_t payload[MP_SEAL_SIZE] = {[36] = 'S', 'E', 'A', 'L'};
    mp_store64(payload, totals->length);
    mp_store64(payload + 8, totals->records);
    mp_store64(payload + 16, totals->digest);
    mp_store64(payload + 24, totals->index_offset);
    mp_store32(payload + 32, totals->streams);
    *record = (mp_record){.type = MP_RECORD_SEAL};
    return mp_put_record(out, record, payload, sizeof payload, NULL);
}

uint8_t *mp_segment_seal(mp_segment *segment, uint8_t *out, const mp_compressor *compressor)
{
    if (segment->index_records && segment->index_entries && segment->totals.index_offset)
        out = put_index(segment, out, compressor);
    mp_record record;
    out = mp_put_seal(out, &segment->totals, &record);
    /* Whatever is appended later is short, and is found by reading on from the last index. */
    segment->index_records = 0;
    list_record(segment, &record);
    return out;
}
