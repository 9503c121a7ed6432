#include "tests/support/protected.h"

#include "lib/base/memory.h"
#include "libfmt/continue.h"
#include "libfmt/segment.h"
#include "tests/support/forge.h"
#include "tests/support/sample.h"

#include <stdlib.h>
#include <string.h>

enum { PRIVATE_TYPE = 200 };

static uint8_t *noise(size_t size, uint64_t *seed)
{
    uint8_t *bytes = malloc(size + sizeof *seed);
    REQUIRE(bytes);
    for (size_t i = 0; i < size; i += sizeof *seed)
        memcpy(bytes + i, &(uint64_t){sample_random(seed)}, sizeof *seed);
    return bytes;
}

blob noise_capture(size_t size, size_t payload_size, uint64_t seed)
{
    blob file = {0};
    forge_begin(&file);
    while (file.size + MP_SEAL_RECORD_SIZE < size) {
        size_t left = size - file.size - MP_SEAL_RECORD_SIZE - MP_HEADER_SIZE;
        size_t part = left < payload_size + MP_HEADER_SIZE + 8 ? left : payload_size;
        uint8_t *payload = noise(part, &seed);
        forge_record(&file, (mp_record){.type = PRIVATE_TYPE}, payload, part);
        free(payload);
    }
    forge_seal(&file, 0);
    forge_rehash(&file);
    REQUIRE(file.size == size);
    return file;
}

void append_parity(blob *file, unsigned percent)
{
    blob more = {0};
    mp_source source = blob_source(file);
    mp_sink sink = blob_sink(&more);
    mp_writer *writer;
    MUST(mp_writer_continue(&(mp_writer_options){.parity = percent}, &source, &sink, &writer));
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    blob_append(file, more.data, more.size);
    blob_free(&more);
}

void damage_run(blob *file, run_kind kind, size_t offset, size_t size)
{
    uint64_t seed = offset + 1;
    size = kind == RUN_INSERTED ? size : MP_LOWER(size, file->size - offset);
    uint8_t *bytes = noise(size, &seed);
    if (kind == RUN_ZEROED)
        memset(bytes, 0, size);
    blob_splice(file, offset, kind == RUN_INSERTED ? 0 : size, bytes,
                kind == RUN_DELETED ? 0 : size);
    free(bytes);
}

void flip_bit(blob *file, size_t bit)
{
    file->data[bit / 8] ^= (uint8_t)(1u << bit % 8);
}
