/* Laws of writing, reading, merging and repair, on captures made up from fixed seeds. */
#include "tests/support/forge.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <string.h>

enum { SEEDS = 150 };

static mp_writer_options any_options(uint64_t *seed)
{
    mp_writer_options options = {.codec = (mp_codec)(sample_random(seed) % 4)};
    options.record_events = (uint32_t)(sample_random(seed) % 40);
    options.index_records = (uint32_t)(sample_random(seed) % 20);
    return options;
}

static blob damaged_copy(const blob *file, uint64_t *seed)
{
    blob copy = blob_of(file->data, file->size);
    for (uint64_t flips = sample_random(seed) % 6; flips; flips--)
        copy.data[sample_random(seed) % copy.size] ^= 0x10;
    if (sample_random(seed) % 3 == 0)
        copy.size = sample_random(seed) % copy.size;
    return copy;
}

static blob merge_pair(blob a, blob b)
{
    return merge_blobs((blob[]){a, b}, 2, READ_LAZILY, NULL);
}

START_TEST(what_is_written_is_read_back)
{
    for (uint64_t id = 1; id <= SEEDS; id++) {
        uint64_t seed = id;
        mp_writer_options options = id == 1 ? (mp_writer_options){0} : any_options(&seed);
        blob file = {0}, written = {0};
        mp_sink sink = blob_sink(&file);
        mp_writer *writer;
        MUST(mp_writer_new(&options, &sink, &writer));
        MUST(sample_stream(writer, id, id == 1 ? 200000 : sample_random(&seed) % 1000, &written));
        MUST(mp_writer_finish(writer));
        mp_writer_free(writer);
        for (reading_mode mode = READ_LAZILY; mode <= READ_BY_INDEX; mode++) {
            mp_reader *reader = read_blobs(&file, 1, mode);
            blob read = {0};
            collect_events(reader, 0, &read);
            blob_expect(&written, read);
            MUST(mp_reader_input(reader, 0)->verdict.status);
            mp_reader_free(reader);
        }
        blob_free(&file);
        blob_free(&written);
    }
}
END_TEST

START_TEST(merging_is_associative_commutative_and_idempotent)
{
    for (uint64_t id = 1; id <= SEEDS; id++) {
        uint64_t seed = id;
        mp_writer_options options = any_options(&seed);
        blob parts[3];
        for (size_t i = 0; i < LENGTH(parts); i++) {
            blob whole = sample_capture(&options, id + sample_random(&seed) % 3, 2, 100);
            parts[i] = damaged_copy(&whole, &seed);
            blob_free(&whole);
        }
        blob all = merge_blobs(parts, LENGTH(parts), READ_LAZILY, NULL);
        blob ab = merge_pair(parts[0], parts[1]), bc = merge_pair(parts[1], parts[2]);
        blob_expect(&all, merge_pair(ab, parts[2]));
        blob_expect(&all, merge_pair(parts[0], bc));
        blob_expect(&all, merge_pair(bc, ab));
        blob_expect(&all, merge_pair(all, all));
        MUST(verdict_of(&all).status);
        blob_free(&all);
        blob_free(&ab);
        blob_free(&bc);
        blob_free(&parts[0]);
        blob_free(&parts[1]);
        blob_free(&parts[2]);
    }
}
END_TEST

START_TEST(repair_keeps_the_reading_in_any_codec_and_changes_nothing_twice)
{
    for (uint64_t id = 1; id <= SEEDS; id++) {
        uint64_t seed = id;
        mp_writer_options written = any_options(&seed), options = any_options(&seed);
        blob whole = sample_capture(&written, id, 3, 100), damaged = damaged_copy(&whole, &seed);
        blob reading = transcript_of(&damaged, 1, READ_VERIFIED);
        blob repaired = merge_blobs(&damaged, 1, READ_VERIFIED, &options);
        MUST(verdict_of(&repaired).status);
        blob_expect(&reading, transcript_of(&repaired, 1, READ_BY_INDEX));
        blob_expect(&repaired, merge_blobs(&repaired, 1, READ_VERIFIED, &options));
        for (found_record record = {0}; options.codec && forge_next(&repaired, &record);)
            REQUIRE(!record.header.codec || record.header.codec == options.codec - MP_CODEC_NONE);
        blob_free(&whole);
        blob_free(&damaged);
        blob_free(&reading);
        blob_free(&repaired);
    }
}
END_TEST

typedef struct {
    size_t stream;
    mp_event event;
} timeline_entry;

static blob timeline_of(mp_reader *reader, uint64_t from, uint64_t to, const bool *wanted)
{
    blob entries = {0};
    MUST(mp_reader_select(reader, from, to, wanted));
    mp_batch batch;
    while (mp_reader_next(reader, &batch) == MP_OK)
        for (size_t i = 0; i < batch.count; i++) {
            timeline_entry entry;
            memset(&entry, 0, sizeof entry);
            entry.stream = batch.stream;
            entry.event = batch.events[i];
            blob_append(&entries, &entry, sizeof entry);
        }
    return entries;
}

static bool reaches(const mp_event *event, uint64_t from)
{
    bool gap = event->type == MP_EVENT_GAP;
    return event->time >= from || (gap && event->kind == MP_GAP_CUT) ||
           (gap && event->kind == MP_GAP_DAMAGE && event->time + event->size >= from);
}

START_TEST(a_selection_is_a_filter_on_one_ordered_timeline)
{
    for (uint64_t id = 1; id <= SEEDS; id++) {
        uint64_t seed = id;
        blob whole = sample_capture(&(mp_writer_options){.record_events = 3}, id, 4, 300);
        blob damaged = damaged_copy(&whole, &seed), expected = {0};
        mp_reader *reader = read_blobs(&damaged, 1, READ_LAZILY);
        blob all = timeline_of(reader, 0, UINT64_MAX, NULL);
        uint64_t from = SAMPLE_ORIGIN + sample_random(&seed) % 180 * (SAMPLE_TICK / 2);
        uint64_t to = from + 1 + sample_random(&seed) % 40 * (SAMPLE_TICK / 2);
        bool wanted[] = {true, id % 2, id % 3, true};
        const timeline_entry *entries = (const timeline_entry *)all.data;
        for (size_t i = 0; i < all.size / sizeof *entries; i++) {
            const timeline_entry *entry = &entries[i], *last = &entries[i ? i - 1 : 0];
            REQUIRE(last->event.time < entry->event.time ||
                    (last->event.time == entry->event.time && last->stream <= entry->stream));
            if (wanted[entry->stream] && entry->event.time < to && reaches(&entry->event, from))
                blob_append(&expected, entry, sizeof *entry);
        }
        blob_expect(&expected, timeline_of(reader, from, to, wanted));
        mp_reader_free(reader);
        blob_free(&whole);
        blob_free(&damaged);
        blob_free(&expected);
        blob_free(&all);
    }
}
END_TEST

START_TEST(interleaved_streams_read_as_they_do_apart)
{
    const size_t stream_counts[] = {2, 5, 100};
    for (size_t i = 0; i < LENGTH(stream_counts); i++) {
        size_t streams = stream_counts[i];
        blob apart = sample_capture(&(mp_writer_options){.record_events = 2}, 1, streams, 100);
        blob mixed = {0};
        forge_begin(&mixed);
        for (uint32_t number = 0; number < 100; number++)
            for (found_record record = {0}; forge_next(&apart, &record);)
                if (record.header.number == number &&
                    (record.header.stream || record.header.type == MP_RECORD_SYMBOLS))
                    blob_append(&mixed, apart.data + record.offset, record.size);
        forge_seal(&mixed, (uint32_t)streams);
        MUST(verdict_of(&mixed).status);
        blob expected = transcript_of(&apart, 1, READ_LAZILY);
        blob_expect(&expected, transcript_of(&mixed, 1, READ_LAZILY));
        blob_free(&expected);
        blob_free(&apart);
        blob_free(&mixed);
    }
}
END_TEST

SUITE("format properties", what_is_written_is_read_back,
      merging_is_associative_commutative_and_idempotent,
      repair_keeps_the_reading_in_any_codec_and_changes_nothing_twice,
      a_selection_is_a_filter_on_one_ordered_timeline, interleaved_streams_read_as_they_do_apart)
