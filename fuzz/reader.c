/* Reads any bytes in every way. Events must come in order, and a valid file must read alike. */
#include "fuzz/support/captures.h"

static void expect_order(mp_reader *reader, uint64_t from)
{
    MUST(mp_reader_select(reader, from, UINT64_MAX, NULL));
    uint64_t time = 0;
    size_t stream = 0;
    mp_batch batch;
    for (mp_status status; (status = mp_reader_next(reader, &batch)) != MP_END;) {
        REQUIRE(status == MP_OK || (status >= MP_UNSUPPORTED && status <= MP_LIMIT));
        for (size_t i = 0; i < batch.count; i++) {
            const mp_event *event = &batch.events[i];
            REQUIRE(event->time > time || (event->time == time && batch.stream >= stream));
            REQUIRE(event->time >= from || event->type == MP_EVENT_GAP);
            time = event->time;
            stream = batch.stream;
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    blob file = fuzz_capture(data, size), expected = {0};
    bool is_short = !fuzz_too_long(&file, 1), valid = verdict_of(&file).status == MP_OK;
    if (is_short)
        expected = transcript_of(&file, 1, READ_VERIFIED);
    for (reading_mode mode = READ_LAZILY; mode <= READ_BY_INDEX; mode++) {
        mp_reader *reader = read_blobs(&file, 1, mode);
        const mp_input_report *report = mp_reader_input(reader, 0);
        expect_order(reader, report->first_time / 2 + report->last_time / 2);
        expect_order(reader, 0);
        MUST(mp_reader_select(reader, 0, UINT64_MAX, NULL));
        blob text = {0};
        mp_status status = is_short ? transcribe(reader, &text) : MP_OK;
        REQUIRE(!valid || (status == MP_OK && blob_equal(&text, &expected)));
        blob_free(&text);
        mp_reader_free(reader);
    }
    blob_free(&expected);
    blob_free(&file);
    return 0;
}
