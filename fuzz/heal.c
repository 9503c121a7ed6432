/* Heals any bytes, tables and all. Then gives parity to a capture, and damages it as the input
 * says: whatever happens, healing loses no event, and what it calls whole is the original. */
#include "fuzz/support/captures.h"
#include "lib/base/bytes.h"
#include "libfmt/parity.h"
#include "tests/support/protected.h"

enum { STEP = 5, MOST_RUNS = 6 };

static void heal_anything(const uint8_t *data, size_t size)
{
    blob file = fuzz_capture(data, size);
    if (size)
        damage_run(&file, (run_kind)(data[size - 1] % RUN_KINDS), size / 3, 1 + size % 97);
    blob repaired =
        merge_blobs(&file, 1, READ_VERIFIED, &(mp_writer_options){.parity = size % 101});
    MUST(verdict_of(&repaired).status);
    blob_free(&repaired);
    blob_free(&file);
}

/* Each step is a kind, an offset and a size. The fifth kind repeats other bytes of the file. */
static void damage(blob *file, const blob *original, const uint8_t *step)
{
    size_t offset = (mp_load32(step + 1) & UINT16_MAX) % (file->size + 1);
    size_t size = 1 + (mp_load32(step + 1) >> 16) % 1000, from = step[0] * 13u % original->size;
    if (step[0] % (RUN_KINDS + 1) < RUN_KINDS)
        damage_run(file, (run_kind)(step[0] % (RUN_KINDS + 1)), offset, size);
    else
        blob_splice(file, offset, 0, original->data + from, MP_LOWER(size, original->size - from));
}

static uint64_t events_in(mp_reader *reader)
{
    uint64_t events = 0;
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++)
        events += mp_reader_stream(reader, i)->events;
    return events;
}

static void heal_copies(const uint8_t *steps, size_t size)
{
    static blob original, repair;
    if (!original.size) {
        original = small_capture();
        repair = merge_blobs(&original, 1, READ_VERIFIED, NULL);
    }
    blob copies[] = {copy_of(&original), copy_of(&original)};
    for (size_t i = 0; i < MP_LOWER(size / STEP, MOST_RUNS); i++)
        damage(&copies[i % 2], &original, steps + STEP * i);
    for (size_t count = 1; count <= LENGTH(copies); count++) {
        mp_reader *healed = read_blobs(copies, count, READ_VERIFIED);
        mp_reader *unhealed = read_blobs_unhealed(copies, count, READ_VERIFIED);
        REQUIRE(events_in(healed) >= events_in(unhealed));
        bool whole = true;
        for (size_t i = 0; i < count; i++)
            whole &= mp_reader_input(healed, i)->after_healing.status == MP_OK;
        if (whole)
            blob_expect(&repair, merge_blobs(copies, count, READ_VERIFIED, NULL));
        mp_reader_free(healed);
        mp_reader_free(unhealed);
    }
    blob_free(&copies[0]);
    blob_free(&copies[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    heal_anything(data, size);
    size_t used = MP_LOWER(size, STEP * MOST_RUNS);
    heal_copies(data + size - used, used);
    return 0;
}
