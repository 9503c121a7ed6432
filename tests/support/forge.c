#include "tests/support/forge.h"

#include "lib/base/bytes.h"
#include "lib/base/hash.h"
#include "libfmt/segment.h"

enum { TYPE_AT = 5, STORED_SIZE_AT = 48, PAYLOAD_HASH_AT = 56, HEADER_HASH_AT = 64 };

static bool has_signature(const blob *file, size_t offset)
{
    return file->size - offset >= MP_SIGNATURE_SIZE &&
           memcmp(file->data + offset, MP_SIGNATURE, MP_SIGNATURE_SIZE) == 0;
}

bool forge_next(const blob *file, found_record *found)
{
    found->offset += found->size;
    while (has_signature(file, found->offset))
        found->offset += MP_SIGNATURE_SIZE;
    if (found->offset == file->size)
        return false;
    REQUIRE(file->size - found->offset >= MP_HEADER_SIZE &&
            mp_record_decode(file->data + found->offset, &found->header));
    found->size = MP_HEADER_SIZE + found->header.stored_size;
    return true;
}

found_record forge_find(const blob *file, uint8_t type, size_t earlier)
{
    found_record found = {0};
    do
        REQUIRE(forge_next(file, &found));
    while (found.header.type != type || earlier--);
    return found;
}

void forge_record(blob *file, mp_record header, const void *payload, size_t size)
{
    header.version = header.version ? header.version : MP_FORMAT_VERSION;
    header.stored_size = (uint32_t)size;
    header.raw_size = header.codec ? header.raw_size : (uint32_t)size;
    header.payload_hash = mp_hash(payload, size);
    uint8_t bytes[MP_HEADER_SIZE];
    mp_record_encode(&header, bytes);
    blob_append(file, bytes, sizeof bytes);
    blob_append(file, payload, size);
}

void forge_begin(blob *file)
{
    blob_append(file, MP_SIGNATURE, MP_SIGNATURE_SIZE);
    forge_record(file, (mp_record){.type = MP_RECORD_FILE}, NULL, 0);
}

void forge_seal(blob *file, uint32_t streams)
{
    uint8_t bytes[MP_SEAL_RECORD_SIZE];
    mp_record seal;
    mp_put_seal(bytes, &(mp_segment_totals){.streams = streams}, &seal);
    blob_append(file, bytes, sizeof bytes);
    forge_rehash(file);
}

void forge_rehash(blob *file)
{
    uint64_t start = 0, records = 0, digest = 0;
    for (size_t at = 0; file->size - at >= MP_HEADER_SIZE;) {
        uint8_t *header = file->data + at, *payload = header + MP_HEADER_SIZE;
        if (has_signature(file, at)) {
            start = at;
            records = digest = 0;
        }
        if (memcmp(header, MP_SYNC, MP_SYNC_SIZE) != 0) {
            at++;
            continue;
        }
        size_t size = mp_load32(header + STORED_SIZE_AT);
        if (size > file->size - at - MP_HEADER_SIZE)
            size = 0;
        if (header[TYPE_AT] == MP_RECORD_SEAL && size == MP_SEAL_SIZE) {
            mp_store64(payload, at - start);
            mp_store64(payload + 8, records);
            mp_store64(payload + 16, digest);
        }
        mp_store64(header + PAYLOAD_HASH_AT, mp_hash(payload, size));
        mp_store64(header + HEADER_HASH_AT, mp_hash(header, HEADER_HASH_AT));
        records++;
        digest = mp_digest_next(digest, mp_load64(header + HEADER_HASH_AT));
        at += MP_HEADER_SIZE + size;
    }
}
