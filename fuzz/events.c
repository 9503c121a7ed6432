/* The quick check of events and their decoder give the same verdict on every record. */
#include "libfmt/codecs.h"
#include "libfmt/input/bulk.h"
#include "tests/support/forge.h"
#include "tests/support/judging.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    blob file = blob_of(data, size);
    forge_rehash(&file);
    const mp_allocator heap = {0};
    mp_decompressor decompressor = {0};
    const uint8_t *end = file.data + file.size;
    for (const uint8_t *at = file.data; (at = mp_find_header(at, (size_t)(end - at))); at++) {
        mp_record record;
        mp_cursor raw;
        if (mp_record_decode(at, &record) && record.type == MP_RECORD_EVENTS &&
            !mp_header_refusal(&record) && mp_header_fits_type(&record) &&
            mp_record_size(&record) <= (size_t)(end - at) &&
            mp_decompress(&heap, &decompressor, &record, at + MP_HEADER_SIZE, &raw) == MP_OK)
            judge_both_ways(&record, raw.next);
    }
    mp_decompressor_clear(&heap, &decompressor);
    blob_free(&file);
    return 0;
}
