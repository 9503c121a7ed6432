/* Merges overlapping parts of any bytes. The output must be valid and hold the same events. */
#include "fuzz/support/captures.h"

static void expect_same_events(blob *parts, size_t count, blob *merged)
{
    mp_reader *apart = read_blobs(parts, count, READ_VERIFIED);
    mp_reader *together = read_blobs(merged, 1, READ_BY_INDEX);
    size_t streams = mp_reader_stream_count(apart);
    REQUIRE(streams == mp_reader_stream_count(together));
    for (size_t i = 0; i < streams; i++) {
        const mp_stream *a = mp_reader_stream(apart, i), *b = mp_reader_stream(together, i);
        REQUIRE(a->header.id == b->header.id && a->events == b->events && a->gaps == b->gaps &&
                a->lost_events == b->lost_events && a->ending.time == b->ending.time);
        blob expected = {0}, found = {0};
        collect_events(apart, i, &expected);
        collect_events(together, i, &found);
        blob_expect(&expected, found);
        blob_free(&expected);
    }
    REQUIRE(mp_reader_misses_streams(apart, NULL) == mp_reader_misses_streams(together, NULL));
    mp_reader_free(apart);
    mp_reader_free(together);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { PARTS = 3 };
    blob parts[PARTS] = {fuzz_capture(data + size / 2, size - size / 2),
                         fuzz_capture(data, size / 3), fuzz_capture(data, size - size / 5)};
    const mp_writer_options options = {.index_records = 3};
    blob merged = merge_blobs(parts, PARTS, READ_VERIFIED, &options);
    MUST(verdict_of(&merged).status);
    blob_expect(&merged, merge_blobs((blob[]){merged, merged}, 2, READ_BY_INDEX, &options));
    if (!fuzz_too_long(parts, PARTS))
        expect_same_events(parts, PARTS, &merged);

    /* With no decoding, the copy may be invalid, but only in what decoding would find. */
    blob copied = merge_blobs(parts, PARTS, READ_LAZILY, NULL);
    mp_reader *reader = read_blobs(&copied, 1, READ_LAZILY);
    MUST(mp_reader_input(reader, 0)->verdict.status);
    mp_reader_free(reader);
    blob_free(&copied);
    blob_free(&merged);
    for (size_t i = 0; i < PARTS; i++)
        blob_free(&parts[i]);
    return 0;
}
