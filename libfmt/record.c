#include "libfmt/record.h"

#include "lib/base/bytes.h"
#include "lib/base/hash.h"

enum { HASHED_HEADER_SIZE = 64 };

void mp_record_encode(mp_record *record, uint8_t out[MP_HEADER_SIZE])
{
    mp_store32(out, mp_load32((const uint8_t *)MP_SYNC));
    out[4] = record->version;
    out[5] = record->type;
    out[6] = record->codec;
    out[7] = record->flags;
    mp_store64(out + 8, record->stream);
    mp_store32(out + 16, record->number);
    mp_store32(out + 20, record->event_count);
    mp_store64(out + 24, record->first_event);
    mp_store64(out + 32, record->first_time);
    mp_store64(out + 40, record->last_time);
    mp_store32(out + 48, record->stored_size);
    mp_store32(out + 52, record->raw_size);
    mp_store64(out + 56, record->payload_hash);
    record->header_hash = mp_hash(out, HASHED_HEADER_SIZE);
    mp_store64(out + 64, record->header_hash);
}

bool mp_record_decode(const uint8_t bytes[MP_HEADER_SIZE], mp_record *record)
{
    if (memcmp(bytes, MP_SYNC, MP_SYNC_SIZE) != 0 ||
        mp_load64(bytes + 64) != mp_hash(bytes, HASHED_HEADER_SIZE))
        return false;
    *record = (mp_record){
        .version = bytes[4],
        .type = bytes[5],
        .codec = bytes[6],
        .flags = bytes[7],
        .stream = mp_load64(bytes + 8),
        .number = mp_load32(bytes + 16),
        .event_count = mp_load32(bytes + 20),
        .first_event = mp_load64(bytes + 24),
        .first_time = mp_load64(bytes + 32),
        .last_time = mp_load64(bytes + 40),
        .stored_size = mp_load32(bytes + 48),
        .raw_size = mp_load32(bytes + 52),
        .payload_hash = mp_load64(bytes + 56),
        .header_hash = mp_load64(bytes + 64),
    };
    return true;
}

int mp_chunk_stream_records(const uint8_t *chunk, size_t size, mp_record_visitor visit,
                            void *context)
{
    if (size >= MP_SIGNATURE_SIZE && memcmp(chunk, MP_SIGNATURE, MP_SIGNATURE_SIZE) == 0) {
        chunk += MP_SIGNATURE_SIZE;
        size -= MP_SIGNATURE_SIZE;
    }
    mp_record record;
    while (size >= MP_HEADER_SIZE && mp_record_decode(chunk, &record) &&
           record.stored_size <= size - MP_HEADER_SIZE) {
        int error = record.stream ? visit(context, &record, chunk) : 0;
        if (error)
            return error;
        chunk += MP_HEADER_SIZE + record.stored_size;
        size -= MP_HEADER_SIZE + record.stored_size;
    }
    return 0;
}
