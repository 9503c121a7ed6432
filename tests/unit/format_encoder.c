/* Events that are added in runs give the same payloads as one by one, whatever came before. And
 * both of the decoder's ways of reading numbers make the same of any payload, as does the quick
 * check. */
#include "lib/base/vector.h"
#include "libfmt/decode/events.h"
#include "libfmt/event_encoder.h"
#include "tests/support/judging.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <string.h>

static mp_event_encoder in_runs, singly;

/* Wild events share nothing, so each takes nearly the most bytes. */
static mp_event make_event(uint64_t *seed, bool wild)
{
    uint64_t random = sample_random(seed), other = sample_random(seed);
    if (wild)
        return (mp_event){.address = random << 32 | other | 1,
                          .size = MP_BLOCK_SIZE_LIMIT - 1 - other % 1000,
                          .stack = (uint32_t)random,
                          .type = MP_EVENT_ALLOC,
                          .kind = MP_CALL_MALLOC};
    /* These addresses meet again and again, and some share a slot. */
    uint64_t address = 16 * (1 + random % 300) + (other % 4 << 21);
    if (other % 9 < 4)
        return (mp_event){.address = address, .type = MP_EVENT_FREE, .kind = MP_CALL_FREE};
    return (mp_event){.address = address,
                      .size = other % 50,
                      .stack = random % 7,
                      .type = MP_EVENT_ALLOC,
                      .kind = random % 5 ? MP_CALL_MALLOC : MP_CALL_PY_MALLOC};
}

static void add_run(uint64_t *seed, uint64_t time, bool wild)
{
    mp_block_event run[MP_ENCODER_RUN];
    size_t wanted = 1 + sample_random(seed) % (2 * MP_ENCODER_RUN);
    size_t count = MP_LOWER(wanted, mp_event_encoder_room(&in_runs));
    for (size_t i = 0; i < count; i++) {
        mp_event event = make_event(seed, wild);
        event.time = time;
        event.tid = (uint32_t)sample_random(seed) % (wild ? UINT32_MAX : 2);
        mp_event_encoder_add(&singly, &event);
        run[i] = (mp_block_event){
            event.address,
            mp_block_key(event.stack, (uint32_t)event.size, 32u * event.type + event.kind),
            event.tid};
    }
    mp_event_encoder_add_blocks(&in_runs, time, run, count);
}

/* Fills a record, and gives its size. */
static size_t expect_the_same_record(uint64_t seed, uint32_t max_events, bool wild)
{
    static uint8_t expected[2 * MP_EVENTS_PAYLOAD_MAX], found[2 * MP_EVENTS_PAYLOAD_MAX];
    memset(&singly, 0, sizeof singly);
    mp_event_encoder_begin(&singly, 1, max_events);
    mp_event_encoder_begin(&in_runs, 1, max_events);
    for (uint64_t time = 0; !mp_event_encoder_full(&in_runs); time += sample_random(&seed) % 2)
        add_run(&seed, time, wild);
    size_t size = mp_event_encoder_finish(&in_runs, found);
    ck_assert_uint_le(in_runs.count, max_events);
    ck_assert_uint_eq(size, mp_event_encoder_finish(&singly, expected));
    ck_assert(memcmp(found, expected, size) == 0);
    return size;
}

START_TEST(what_earlier_records_left_in_the_tables_changes_nothing)
{
    memset(&in_runs, 0xff, sizeof in_runs);
    for (uint64_t seed = 1; seed <= 12; seed++)
        expect_the_same_record(seed / 2, seed % 3 ? 3000 : MP_MAX_EVENTS, false);
}
END_TEST

START_TEST(the_longest_events_stop_just_short_of_the_largest_payload)
{
    for (uint64_t seed = 1; seed <= 20; seed++) {
        size_t size = expect_the_same_record(seed, MP_MAX_EVENTS, true);
        ck_assert_uint_le(size, MP_EVENTS_PAYLOAD_MAX);
        ck_assert_uint_gt(size, MP_EVENTS_PAYLOAD_MAX / 10 * 9);
    }
}
END_TEST

/* Each differs from a block event, or from the one before, in what a key has no room for. */
START_TEST(shapes_at_the_limits_of_a_key_stay_apart)
{
    static uint8_t payload[MP_EVENTS_PAYLOAD_MAX];
    const mp_event shapes[] = {
        {.type = MP_EVENT_ALLOC, .kind = 1, .address = 16},
        {.type = MP_EVENT_ALLOC, .kind = 1},
        {.type = MP_EVENT_ALLOC, .kind = 33, .address = 16},
        {.type = MP_EVENT_ALLOC, .kind = 1, .address = 16, .weight = 1},
        {.type = MP_EVENT_ALLOC, .kind = 1, .address = 16, .size = MP_BLOCK_SIZE_LIMIT - 1},
        {.type = MP_EVENT_ALLOC, .kind = 1, .address = 16, .size = MP_BLOCK_SIZE_LIMIT},
        {.type = MP_EVENT_ALLOC, .kind = 1, .address = 16, .size = 1 << 22},
        {.type = MP_EVENT_ALLOC, .kind = 1, .address = 16, .size = UINT64_C(1) << 32},
        {.type = MP_EVENT_ALLOC, .kind = 1, .address = UINT64_C(1) << 63, .stack = 1},
        {.type = MP_EVENT_FREE, .kind = 1, .address = 16}};
    mp_event_encoder_begin(&singly, 1, MP_MAX_EVENTS);
    for (size_t i = 0; i < 2 * LENGTH(shapes); i++)
        mp_event_encoder_add(&singly, &shapes[i % LENGTH(shapes)]);
    ck_assert_uint_eq(singly.shape_count, LENGTH(shapes));
    uint32_t size = (uint32_t)mp_event_encoder_finish(&singly, payload);
    const mp_record record = {.event_count = singly.count, .raw_size = size, .stored_size = size};
    const mp_allocator heap = {0};
    mp_event_scratch scratch = {0};
    mp_events events = {0};
    mp_rule broken;
    REQUIRE(mp_events_decode(&heap, &scratch, &record, mp_cursor_over(payload, size), &events,
                             &broken) == MP_OK);
    for (size_t i = 0; i < 2 * LENGTH(shapes); i++) {
        const mp_event *given = &shapes[i % LENGTH(shapes)];
        mp_event read;
        REQUIRE(mp_events_take(&events, UINT64_MAX, &read, 1));
        ck_assert(read.type == given->type && read.kind == given->kind &&
                  read.address == given->address && read.size == given->size &&
                  read.weight == given->weight && read.stack == given->stack);
    }
    mp_events_clear(&heap, &events);
    MP_CLEAR(&heap, scratch);
}
END_TEST

/* A digest of the events, or the rule that the payload breaks. */
static uint64_t decoded(const mp_record *record, const uint8_t *payload)
{
    const mp_allocator heap = {0};
    mp_event_scratch scratch = {0};
    mp_events events = {0};
    mp_rule broken;
    ck_assert_int_eq(mp_events_decode(&heap, &scratch, record,
                                      mp_cursor_over(payload, record->raw_size), &events, &broken),
                     MP_OK);
    uint64_t digest = broken;
    for (mp_event event; mp_events_take(&events, UINT64_MAX, &event, 1);)
        digest = (digest + event.address + event.size + event.stack) * 0x9e3779b97f4a7c15u;
    mp_events_clear(&heap, &events);
    MP_CLEAR(&heap, scratch);
    return digest;
}

START_TEST(how_well_a_record_compressed_changes_neither_events_nor_verdict)
{
    static uint8_t payload[MP_EVENTS_PAYLOAD_MAX];
    uint64_t seed = 1;
    mp_event_encoder_begin(&singly, 1, 200);
    while (!mp_event_encoder_full(&singly)) {
        mp_event event = make_event(&seed, false);
        event.address += (uint64_t)(singly.count % 3 == 0) << singly.count % 48;
        mp_event_encoder_add(&singly, &event);
    }
    uint32_t size = (uint32_t)mp_event_encoder_finish(&singly, payload), refused = 0;
    const mp_record small = {.event_count = singly.count, .raw_size = size, .stored_size = 1};
    const mp_record large = {.event_count = singly.count, .raw_size = size, .stored_size = size};
    for (size_t at = 0; at < size; at++) {
        const uint8_t values[] = {0, 1, 0x7f, 0x80, 0xff, payload[at] ^ 0x80, payload[at]};
        for (size_t i = 0; i < sizeof values; i++) {
            payload[at] = values[i];
            uint64_t result = decoded(&small, payload);
            ck_assert_uint_eq(decoded(&large, payload), result);
            judge_both_ways(&large, payload);
            refused += result == MP_RULE_EVENTS_COLUMNS;
        }
    }
    ck_assert_uint_gt(refused, size);
    ck_assert_uint_gt(decoded(&large, payload), UINT32_MAX);
}
END_TEST

/* Frees are mostly of earlier blocks, near and far, and some events have no address. */
static uint32_t encode_program(uint64_t *seed, uint32_t events, uint8_t *payload)
{
    const uint64_t blocks = 1 + sample_random(seed) % events, stacks = 1 + events / 3;
    mp_event_encoder_begin(&singly, 1, events);
    while (!mp_event_encoder_full(&singly)) {
        mp_event event = make_event(seed, false);
        const uint64_t dice = sample_random(seed);
        event.address = 16 * (1 + dice % blocks) << (dice % 61 ? 0 : dice % 59) | (dice % 97 == 0);
        event.stack = event.stack && dice % 4 == 0 ? (uint32_t)(dice / 4 % stacks) : 0;
        event.size %= 20;
        if (dice % 23 == 0)
            event = (mp_event){.type = dice % 5 ? MP_EVENT_GAUGE : MP_EVENT_GAP, .kind = 3};
        else if (dice % 29 == 0)
            event = (mp_event){.type = MP_EVENT_UNMAP, .address = event.address};
        mp_event_encoder_add(&singly, &event);
    }
    return (uint32_t)mp_event_encoder_finish(&singly, payload);
}

START_TEST(the_quick_check_passes_just_what_decodes)
{
    static uint8_t payload[MP_EVENTS_PAYLOAD_MAX];
    uint32_t verdicts[MP_RULE_EVENTS_THREAD + 1] = {0};
    uint64_t seed = 1;
    for (uint32_t round = 1; round <= 82; round++) {
        const uint32_t events = round <= 80 ? round : round == 81 ? 2100 : MP_MAX_EVENTS;
        const uint32_t size = encode_program(&seed, events, payload);
        const mp_record record = {.event_count = singly.count, .raw_size = size};
        ck_assert_int_eq(judge_both_ways(&record, payload), MP_RULE_NONE);
        for (int mutant = 0; mutant < (round <= 81 ? 1500 : 100); mutant++) {
            const uint64_t dice = sample_random(&seed);
            uint8_t *byte =
                &payload[size - 1 - sample_random(&seed) % (dice % 4 ? size / 2 : size)];
            const uint8_t was = *byte, values[] = {0, was + 1, was - 1, was ^ 1 << dice / 4 % 8};
            *byte = values[sample_random(&seed) % sizeof values];
            verdicts[judge_both_ways(&record, payload)]++;
            *byte = was;
        }
    }
    ck_assert_uint_gt(verdicts[MP_RULE_NONE], 1000);
    ck_assert_uint_gt(verdicts[MP_RULE_EVENTS_COLUMNS], 1000);
    ck_assert_uint_gt(verdicts[MP_RULE_EVENTS_SHAPE], 1000);
    ck_assert_uint_gt(verdicts[MP_RULE_EVENTS_ADDRESS], 1000);
}
END_TEST

SUITE("format encoder", what_earlier_records_left_in_the_tables_changes_nothing,
      the_longest_events_stop_just_short_of_the_largest_payload,
      shapes_at_the_limits_of_a_key_stay_apart, the_quick_check_passes_just_what_decodes,
      how_well_a_record_compressed_changes_neither_events_nor_verdict)
