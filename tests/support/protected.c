#include "tests/support/protected.h"

#include "lib/base/memory.h"
#include "libfmt/continue.h"
#include "libfmt/parity.h"
#include "libfmt/segment.h"
#include "tests/support/forge.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"

#include <stdio.h>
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

blob copy_of(const blob *file)
{
    return blob_of(file->data, file->size);
}

blob small_capture(void)
{
    blob plain = sample_of_every_record();
    blob file =
        merge_blobs(&plain, 1, READ_VERIFIED, &(mp_writer_options){.parity = MP_PARITY_DEFAULT});
    blob_free(&plain);
    return file;
}

bool heals(blob damaged, const blob *repair)
{
    mp_reader *reader = read_blobs(&damaged, 1, repair ? READ_VERIFIED : READ_LAZILY);
    const mp_input_report *report = mp_reader_input(reader, 0);
    bool whole = report->after_healing.status == MP_OK;
    REQUIRE(!whole || report->healed == (report->verdict.status != MP_OK));
    if (whole && repair) {
        blob repaired = {0};
        mp_sink sink = blob_sink(&repaired);
        MUST(mp_merge(reader, NULL, &sink));
        blob_expect(repair, repaired);
    }
    mp_reader_free(reader);
    blob_free(&damaged);
    return whole;
}

void expect_run_to_heal(const blob *file, run_kind kind, size_t offset, size_t size,
                        const blob *repair)
{
    blob damaged = copy_of(file);
    damage_run(&damaged, kind, offset, size);
    bool healed = heals(damaged, repair);
    if (!healed)
        fprintf(stderr, "kind %d, %zu bytes at %zu of %zu\n", kind, size, offset, file->size);
    REQUIRE(healed);
}
