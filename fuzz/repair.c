/* Repairs any bytes. The output must be valid, and repairing it again must change nothing. */
#include "fuzz/support/captures.h"
#include "libfmt/evidence.h"

static blob truncate_at_damage(blob *file)
{
    mp_reader *reader;
    mp_source source = blob_source(file);
    blob repaired = {0};
    mp_sink sink = blob_sink(&repaired);
    MUST(mp_reader_new(NULL, &reader));
    mp_reader_stop_at_damage(reader, true);
    mp_reader_add_source(reader, &source, "input");
    MUST(mp_reader_start(reader));
    MUST(mp_merge(reader, NULL, &sink));
    mp_reader_free(reader);
    return repaired;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    blob file = fuzz_capture(data, size);
    const mp_writer_options options = {.codec = (mp_codec)(size % 5),
                                       .index_records = (uint32_t)size % 7};
    blob repaired = merge_blobs(&file, 1, READ_VERIFIED, &options);
    MUST(verdict_of(&repaired).status);
    blob_expect(&repaired, merge_blobs(&repaired, 1, READ_VERIFIED, &options));

    blob truncated = truncate_at_damage(&file);
    MUST(verdict_of(&truncated).status);
    blob_expect(&truncated, truncate_at_damage(&truncated));
    blob_free(&truncated);
    blob_free(&repaired);
    blob_free(&file);
    return 0;
}
