#include "lib/heap/replay/replay.h"
#include "lib/base/memory.h"
#include "lib/edit/excerpt.h"
#include "lib/heap/heap_check.h"
#include "lib/heap/tally.h"
#include "tests/support/history.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <inttypes.h>
#include <string.h>

enum { SEEDS = 250 };

typedef struct {
    blob file;
    mp_reader *reader;
    uint64_t from, to;
} trial;

/* A third of the ranges are open on each side, and half of the others lie between two ticks. */
static void begin_trial(trial *t, uint64_t seed)
{
    uint64_t ticks;
    t->file = history_capture(seed, &ticks);
    t->reader = read_blobs(&t->file, 1, READ_LAZILY);
    uint64_t first = sample_random(&seed) % ticks, length = 1 + sample_random(&seed) % ticks;
    t->from = SAMPLE_ORIGIN + first * HISTORY_TICK + sample_random(&seed) % 2 * 300;
    t->to = t->from + length * HISTORY_TICK;
    t->from = sample_random(&seed) % 3 ? t->from : 0;
    t->to = sample_random(&seed) % 3 ? t->to : UINT64_MAX;
}

static void end_trial(trial *t)
{
    mp_reader_free(t->reader);
    blob_free(&t->file);
}

static mp_status add_bytes(void *context, uint32_t site, const mp_event *held)
{
    (void)site;
    *(uint64_t *)context += held->weight ? held->weight : held->size;
    return MP_OK;
}

static uint32_t line_of(mp_reader *reader, const mp_site *site)
{
    uint32_t parent, id;
    mp_frame frame;
    MUST(mp_reader_load_definitions(reader, site->stream));
    REQUIRE(mp_reader_stack(reader, site->stream, site->stack, &parent, &id));
    REQUIRE(mp_reader_frame(reader, site->stream, id, &frame));
    return frame.line;
}

/* Without `apart`, all streams are added up as the first. */
static void replay_outcome(mp_reader *reader, const mp_replay_options *options, uint64_t to,
                           bool apart, history_outcome *outcome)
{
    mp_replay *replay;
    memset(outcome, 0, sizeof *outcome);
    MUST(mp_replay_new(reader, options, &replay));
    MUST(mp_replay_run(replay, to));
    const mp_ledger *ledger = mp_replay_ledger(replay);
    for (size_t i = 1; i < ledger->sites.count; i++) {
        const mp_site *site = &ledger->sites.items[i];
        size_t stream = apart ? site->stream : 0, line = line_of(reader, site);
        outcome->live[site->memory][stream][line] += mp_site_sum(ledger, site, MP_SUM_LIVE).bytes;
        outcome->peak[site->memory][stream][line] += mp_site_at_peak(ledger, site).bytes;
        outcome->leaked[site->memory][stream][line] +=
            mp_site_sum(ledger, site, MP_SUM_LEAKED).bytes;
        outcome->allocated[site->memory][stream][line] +=
            mp_site_sum(ledger, site, MP_SUM_ALLOCATED).bytes;
        REQUIRE(mp_site_sum(ledger, site, MP_SUM_LIVE).blocks ||
                !mp_site_sum(ledger, site, MP_SUM_LIVE).bytes);
        REQUIRE(to != UINT64_MAX || !mp_site_sum(ledger, site, MP_SUM_LIVE).blocks);
    }
    for (size_t i = 0; apart && i < mp_replay_process_count(replay); i++) {
        const mp_process *process = mp_replay_process(replay, i);
        if (process->state == MP_PROCESS_RUNNING)
            MUST(mp_replay_each_held(replay, i, add_bytes, &outcome->held[process->stream]));
    }
    mp_replay_free(replay);
}

#define ASSERT_SAME(a, b, part, seed) \
    ck_assert_msg(!memcmp((a).part, (b).part, sizeof(a).part), #part " differs for seed %d", seed)

START_TEST(random_families_replay_as_the_naive_model_does)
{
    for (int seed = 1; seed <= SEEDS; seed++) {
        trial t;
        history_outcome expected, actual;
        begin_trial(&t, seed);
        history_model(t.reader, t.from, t.to, &expected);
        mp_replay_options options = {.from = t.from, .by_thread = seed & 1, .details = seed & 2};
        replay_outcome(t.reader, &options, t.to, true, &actual);
        ASSERT_SAME(expected, actual, live, seed);
        ASSERT_SAME(expected, actual, peak, seed);
        ASSERT_SAME(expected, actual, leaked, seed);
        ASSERT_SAME(expected, actual, allocated, seed);
        ASSERT_SAME(expected, actual, held, seed);
        end_trial(&t);
    }
}
END_TEST

static mp_status leave_out_a_stack(void *context, mp_site *site, const mp_event *first)
{
    (void)context, (void)first;
    site->counted = site->stack != 2;
    return MP_OK;
}

static void list_fault(void *log, mp_heap_fault_kind kind, size_t stream, const mp_event *event)
{
    blob_print(log, "fault %d in %zu at %" PRIu64 "\n", (int)kind, stream, event->address);
}

/* Variances are left out: their rounding follows the order in which a table is emptied. */
static void list_ledger(blob *log, const mp_replay *replay)
{
    const mp_ledger *ledger = mp_replay_ledger(replay);
    for (size_t i = 1; i < ledger->sites.count; i++) {
        const mp_site *site = &ledger->sites.items[i];
        const mp_amount amounts[] = {
            mp_site_sum(ledger, site, MP_SUM_LIVE), mp_site_sum(ledger, site, MP_SUM_ALLOCATED),
            mp_site_sum(ledger, site, MP_SUM_TEMPORARY), mp_site_sum(ledger, site, MP_SUM_LEAKED),
            mp_site_at_peak(ledger, site)};
        for (size_t k = 0; k < LENGTH(amounts); k++)
            blob_append(log, &amounts[k], offsetof(mp_amount, variance));
        blob_print(log, "%u %u %u %d %d\n", site->stream, site->stack, site->tid, site->early,
                   site->closed);
    }
    blob_append(log, ledger->active.items, ledger->active.count * sizeof *ledger->active.items);
    blob_append(log, ledger->levels, sizeof ledger->levels);
    blob_append(log, ledger->shares, mp_replay_process_count(replay) * sizeof *ledger->shares);
}

static blob log_replay(const trial *t, int seed, bool details)
{
    blob log = {0};
    bool counted[HISTORY_STREAMS];
    for (size_t i = 0; i < HISTORY_STREAMS; i++)
        counted[i] = (i + seed) % 5;
    mp_replay_options options = {.from = t->from,
                                 .counted = seed & 1 ? counted : NULL,
                                 .by_thread = seed & 2,
                                 .details = details,
                                 .context = &log,
                                 .new_site = seed & 4 ? leave_out_a_stack : NULL,
                                 .fault = list_fault};
    mp_replay *replay;
    MUST(mp_replay_new(t->reader, &options, &replay));
    for (uint64_t step = 1; step <= 12; step++) {
        uint64_t time = step < 12 ? SAMPLE_ORIGIN + step * 11 * HISTORY_TICK : UINT64_MAX;
        MUST(mp_replay_run(replay, time));
        list_ledger(&log, replay);
        if (seed & 8 && step % 3 == 0)
            mp_replay_begin_generation(replay, time);
        else if (step % 2 == 0)
            mp_replay_begin_interval(replay);
    }
    mp_replay_free(replay);
    return log;
}

/* With details, no block is plain. */
START_TEST(the_inner_loop_keeps_the_same_ledger_as_the_general_way)
{
    for (int seed = 1; seed <= SEEDS; seed++) {
        trial t;
        begin_trial(&t, seed);
        blob quick = log_replay(&t, seed, false), general = log_replay(&t, seed, true);
        ck_assert_msg(blob_equal(&quick, &general), "they differ for seed %d", seed);
        blob_free(&quick);
        blob_free(&general);
        end_trial(&t);
    }
}
END_TEST

/* Three spans have blocks 32, 16 and 8 bytes apart, and a rare address fits none of those. Sizes
 * are few, so that shapes repeat, and one large class makes small sums overflow. */
static mp_event busy_event(uint64_t *seed, bool live[3][512], uint64_t time)
{
    const uint64_t dice = sample_random(seed), span = dice % 3, slot = dice / 3 % 512;
    const uint64_t rare = sample_random(seed) % 4000;
    static const uint32_t sizes[] = {0, 24, 24, 100, 4094, 4095, 1 << 30};
    mp_event event = {.time = time,
                      .address = ((span + 1) << 20) + (slot << (5 - span)),
                      .tid = 1 + (time / HISTORY_TICK % 3 ? 0 : dice % 7 / 6),
                      .type = live[span][slot] != (rare < 20) ? MP_EVENT_FREE : MP_EVENT_ALLOC};
    if (rare == 20 && time > SAMPLE_ORIGIN + 100 * HISTORY_TICK)
        event.address += 1 + dice % 20;
    else
        live[span][slot] = event.type == MP_EVENT_ALLOC;
    if (event.type == MP_EVENT_ALLOC) {
        event.size = sizes[sample_random(seed) % (rare < 400 ? LENGTH(sizes) : 5)];
        event.stack = 1 + sample_random(seed) % 3;
        event.weight = rare == 21 ? 2 * event.size : 0;
    }
    return event;
}

static void write_stream(mp_writer *writer, mp_stream_header header, const mp_event *events,
                         size_t count, uint64_t end)
{
    header.origin = SAMPLE_ORIGIN;
    header.tick = 1;
    MUST(mp_writer_begin_stream(writer, &header));
    MUST(mp_writer_events(writer, events, count));
    MUST(mp_writer_end_stream(writer, &(mp_ending){MP_END_EXIT, 0, end}));
}

/* The child runs beside its parent, and begins with its blocks. */
static blob busy_family(uint64_t seed)
{
    enum { TICKS = 120, EVENTS_IN_TICK = 900, FORK_TICK = 60 };
    bool live[2][3][512] = {0};
    blob file = {0}, events[2] = {0};
    const uint64_t forked = SAMPLE_ORIGIN + FORK_TICK * HISTORY_TICK;
    uint64_t time = SAMPLE_ORIGIN;
    for (int tick = 0; tick < TICKS; tick++, time += HISTORY_TICK) {
        if (time == forked) {
            blob_append(events, &(mp_event){.time = time, .type = MP_EVENT_FORK}, sizeof(mp_event));
            memcpy(live[1], live[0], sizeof live[0]);
        }
        for (int i = 0; i < EVENTS_IN_TICK; i++) {
            const int process = time > forked && i % 3 == 0;
            const mp_event event = busy_event(&seed, live[process], time);
            blob_append(&events[process], &event, sizeof event);
        }
    }
    const mp_stream_header headers[] = {
        {.id = 1, .start = SAMPLE_ORIGIN},
        {.id = 2, .start = forked + 1, .link = MP_LINK_FORK, .linked_stream = 1}};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(NULL, &sink, &writer));
    for (int i = 0; i < 2; i++) {
        write_stream(writer, headers[i], (mp_event *)events[i].data,
                     events[i].size / sizeof(mp_event), time);
        blob_free(&events[i]);
    }
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    return file;
}

START_TEST(so_it_does_on_a_busy_heap_with_faults_and_odd_addresses)
{
    static const int seeds[] = {0, 4, 8, 5, 12, 2};
    for (size_t i = 0; i < LENGTH(seeds); i++) {
        trial t = {busy_family(i + 1), .from = i % 2 ? SAMPLE_ORIGIN + 30 * HISTORY_TICK : 0};
        t.reader = read_blobs(&t.file, 1, READ_LAZILY);
        blob quick = log_replay(&t, seeds[i], false), general = log_replay(&t, seeds[i], true);
        ck_assert_msg(blob_equal(&quick, &general), "they differ for seed %d", seeds[i]);
        blob_free(&quick);
        blob_free(&general);
        end_trial(&t);
    }
}
END_TEST

typedef struct {
    mp_replay *replay;
    uint64_t bytes[HISTORY_STREAMS];
} lifetime_sums;

static void add_lifetime(void *context, const mp_lifetime *block)
{
    lifetime_sums *sums = context;
    const mp_site *site = &mp_replay_ledger(sums->replay)->sites.items[block->site];
    uint64_t bytes = block->weight ? block->weight : block->size;
    REQUIRE(block->allocated >= SAMPLE_ORIGIN && block->allocated <= block->ended);
    REQUIRE(block->tid == site->tid);
    sums->bytes[site->stream] += bytes;
}

START_TEST(each_block_of_a_random_family_ends_once)
{
    for (int seed = 1; seed <= SEEDS; seed++) {
        trial t;
        history_outcome model;
        lifetime_sums sums = {0};
        begin_trial(&t, seed);
        history_model(t.reader, 0, UINT64_MAX, &model);
        mp_replay_options options = {
            .by_thread = true, .context = &sums, .block_ended = add_lifetime};
        MUST(mp_replay_new(t.reader, &options, &sums.replay));
        MUST(mp_replay_run(sums.replay, UINT64_MAX));
        for (size_t stream = 0; stream < HISTORY_STREAMS; stream++) {
            for (size_t line = 0; line <= HISTORY_STACKS; line++)
                sums.bytes[stream] -= model.allocated[MP_MEMORY_HEAP][stream][line] +
                                      model.allocated[MP_MEMORY_POOL][stream][line];
            REQUIRE(sums.bytes[stream] == 0);
        }
        mp_replay_free(sums.replay);
        end_trial(&t);
    }
}
END_TEST

static blob cut(mp_reader *reader, const mp_excerpt_range *range)
{
    blob file = {0};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    size_t streams;
    MUST(mp_writer_new(NULL, &sink, &writer));
    MUST(mp_excerpt(reader, range, writer, &streams));
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    return file;
}

START_TEST(an_excerpt_of_a_random_family_has_the_peak_of_its_range)
{
    for (int seed = 1; seed <= SEEDS; seed++) {
        trial t;
        begin_trial(&t, seed);
        bool some[HISTORY_STREAMS];
        for (size_t i = 0; i < HISTORY_STREAMS; i++)
            some[i] = (i + seed) % 5;
        const bool *wanted = seed % 4 ? NULL : some;
        blob excerpt = cut(t.reader, &(mp_excerpt_range){t.from, t.to, wanted, false});
        ck_assert_int_eq(verdict_of(&excerpt).status, MP_OK);
        mp_reader *reader = read_blobs(&excerpt, 1, READ_LAZILY);
        history_outcome expected, at_end, whole;
        replay_outcome(t.reader, &(mp_replay_options){.from = t.from, .read = wanted}, t.to, false,
                       &expected);
        replay_outcome(reader, NULL, t.to, false, &at_end);
        replay_outcome(reader, NULL, UINT64_MAX, false, &whole);
        ASSERT_SAME(expected, whole, peak, seed);
        ASSERT_SAME(expected, whole, allocated, seed);
        ASSERT_SAME(expected, at_end, live, seed);
        mp_reader_free(reader);
        blob_free(&excerpt);
        end_trial(&t);
    }
}
END_TEST

/* Copies of this heap would take 3 GB. */
START_TEST(a_thousand_children_share_a_big_heap_after_their_parent_exits)
{
    enum { BLOCKS = 200000, CHILDREN = 1000 };
    const uint64_t start = SAMPLE_ORIGIN;
    blob file = {0}, events = {0};
    for (uint64_t i = 0; i < BLOCKS + CHILDREN; i++) {
        mp_event block = {.time = start, .address = 16 * i, .size = 10, .type = MP_EVENT_ALLOC};
        mp_event fork = {.time = start, .value = i - BLOCKS, .type = MP_EVENT_FORK};
        blob_append(&events, i < BLOCKS ? &block : &fork, sizeof block);
    }
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(NULL, &sink, &writer));
    write_stream(writer, (mp_stream_header){.id = 1, .start = start}, (mp_event *)events.data,
                 BLOCKS + CHILDREN, start + 1);
    for (uint64_t i = 0; i < CHILDREN; i++) {
        mp_event own[] = {{.time = start + 2, .address = 16 * i, .type = MP_EVENT_FREE},
                          {.time = start + 2, .address = 8, .size = 1, .type = MP_EVENT_ALLOC}};
        mp_stream_header header = {.id = 2 + i,
                                   .start = start + 2,
                                   .link = MP_LINK_FORK,
                                   .linked_stream = 1,
                                   .fork_token = i};
        write_stream(writer, header, own, LENGTH(own), start + 3 + i);
    }
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    mp_reader *reader = read_blobs(&file, 1, READ_LAZILY);
    mp_totals totals;
    MUST(mp_tally_all(reader, false, &totals));
    ck_assert_uint_eq(totals.peak.bytes, BLOCKS * 10 + CHILDREN);
    ck_assert_uint_eq(totals.leaked.bytes, (BLOCKS - CHILDREN) * 10 + CHILDREN);
    ck_assert_uint_eq(mp_amount_blocks(totals.allocated), BLOCKS + CHILDREN);
    ck_assert_uint_eq(totals.processes, CHILDREN + 1);
    ck_assert(!mp_coverage_is_lossy(&totals.coverage) && !totals.interrupted);
    mp_reader_free(reader);
    blob_free(&file);
    blob_free(&events);
}
END_TEST

static void list_lifetime(void *log, const mp_lifetime *block)
{
    blob_print(log, "%d: %d-%d %s\n", (int)block->address, (int)(block->allocated - SAMPLE_ORIGIN),
               (int)(block->ended - SAMPLE_ORIGIN), block->freed ? "freed" : "left");
}

START_TEST(a_lifetime_ends_with_the_last_holder)
{
    const uint64_t start = SAMPLE_ORIGIN;
    const mp_event parent[] = {{.time = start + 1, .address = 1, .size = 9, .type = MP_EVENT_ALLOC},
                               {.time = start + 2, .address = 1, .type = MP_EVENT_FREE},
                               {.time = start + 3, .address = 2, .size = 9, .type = MP_EVENT_ALLOC},
                               {.time = start + 4, .address = 3, .size = 9, .type = MP_EVENT_ALLOC},
                               {.time = start + 5, .value = 1, .type = MP_EVENT_FORK},
                               {.time = start + 6, .address = 2, .type = MP_EVENT_FREE}};
    const mp_event child[] = {{.time = start + 8, .address = 2, .type = MP_EVENT_FREE}};
    blob file = {0}, log = {0}, expected = {0};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(NULL, &sink, &writer));
    write_stream(writer, (mp_stream_header){.id = 1, .start = start}, parent, LENGTH(parent),
                 start + 7);
    mp_stream_header forked = {
        .id = 2, .start = start + 6, .link = MP_LINK_FORK, .linked_stream = 1, .fork_token = 1};
    write_stream(writer, forked, child, LENGTH(child), start + 9);
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    mp_reader *reader = read_blobs(&file, 1, READ_LAZILY);
    mp_replay *replay;
    MUST(mp_replay_new(reader, &(mp_replay_options){.context = &log, .block_ended = list_lifetime},
                       &replay));
    MUST(mp_replay_run(replay, UINT64_MAX));
    blob_print(&expected, "1: 1-2 freed\n2: 3-8 freed\n3: 4-9 left\n");
    ck_assert(blob_equal(&log, &expected));
    mp_replay_free(replay);
    mp_reader_free(reader);
    blob_free(&file);
    blob_free(&log);
    blob_free(&expected);
}
END_TEST

static mp_heap_findings check_heap(mp_stream_header header, mp_event *events, size_t count)
{
    blob file = {0};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(NULL, &sink, &writer));
    header.id = 1;
    header.start = SAMPLE_ORIGIN;
    for (size_t i = 0; i < count; i++)
        events[i].time = SAMPLE_ORIGIN + i;
    write_stream(writer, header, events, count, SAMPLE_ORIGIN + count);
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    mp_reader *reader = read_blobs(&file, 1, READ_LAZILY);
    mp_heap_findings findings;
    MUST(mp_heap_check(reader, &findings));
    mp_reader_free(reader);
    blob_free(&file);
    return findings;
}

START_TEST(the_heap_check_finds_each_fault_and_knows_its_excuses)
{
    mp_event events[] = {{.type = MP_EVENT_ALLOC, .address = 16},
                         {.type = MP_EVENT_ALLOC, .address = 16, .stack = 9},
                         {.type = MP_EVENT_FREE, .address = 32, .tid = 5},
                         {.type = MP_EVENT_GAP, .kind = MP_GAP_DROPPED},
                         {.type = MP_EVENT_ALLOC, .address = 16},
                         {.type = MP_EVENT_FREE, .address = 48}};
    mp_heap_findings found = check_heap((mp_stream_header){.pid = 7}, events, LENGTH(events));
    for (int kind = 0; kind < MP_HEAP_FAULT_KINDS; kind++) {
        ck_assert_uint_eq(found.unexpected[kind], 1);
        ck_assert_uint_eq(found.expected[kind], kind != MP_HEAP_UNDEFINED_STACK);
    }
    ck_assert_str_eq(found.excuse[MP_HEAP_LIVE_TWICE], "events were lost");
    const mp_heap_fault *last = &found.listed[found.listed_count - 1];
    ck_assert(last->kind == MP_HEAP_FREE_OF_NOTHING && last->time == SAMPLE_ORIGIN + 2);
    ck_assert(last->address == 32 && last->pid == 7 && last->tid == 5);

    const mp_stream_header excused[] = {{.sample_interval = 4096},
                                        {.flags = MP_STREAM_LATE_START},
                                        {.link = MP_LINK_FORK, .linked_stream = 99}};
    for (size_t i = 0; i < LENGTH(excused); i++) {
        found = check_heap(excused[i], events, 3);
        ck_assert_uint_eq(found.unexpected[MP_HEAP_FREE_OF_NOTHING], 0);
        ck_assert_uint_eq(found.unexpected[MP_HEAP_LIVE_TWICE], 1);
    }
}
END_TEST

/* New stacks keep coming, so that the table also grows on the slow path in the middle of a run. */
START_TEST(a_heap_that_grows_while_it_churns_loses_no_block)
{
    enum { EVENTS = 300000, SLOTS = 50000 };
    static uint32_t sizes[SLOTS];
    blob file = {0}, events = {0};
    uint64_t seed = 1, live = 0, peak = 0;
    for (uint32_t i = 0; i < EVENTS; i++) {
        uint32_t slot = sample_random(&seed) % MP_LOWER(i + 1, SLOTS);
        mp_event event = {.time = SAMPLE_ORIGIN, .address = 16 * (slot + 1), .type = MP_EVENT_FREE};
        live -= sizes[slot];
        sizes[slot] = sizes[slot] ? 0 : 1 + sample_random(&seed) % 999;
        live += sizes[slot];
        peak = MP_HIGHER(peak, live);
        if (sizes[slot]) {
            event.type = MP_EVENT_ALLOC;
            event.size = sizes[slot];
            event.stack = 1 + sample_random(&seed) % (i / 4 + 1);
        }
        blob_append(&events, &event, sizeof event);
    }
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(NULL, &sink, &writer));
    write_stream(writer, (mp_stream_header){.id = 1, .start = SAMPLE_ORIGIN},
                 (mp_event *)events.data, EVENTS, SAMPLE_ORIGIN + 1);
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    mp_reader *reader = read_blobs(&file, 1, READ_LAZILY);
    mp_totals totals;
    MUST(mp_tally_all(reader, false, &totals));
    ck_assert_uint_eq(totals.peak.bytes, peak);
    ck_assert_uint_eq(totals.leaked.bytes, live);
    mp_reader_free(reader);
    blob_free(&file);
    blob_free(&events);
}
END_TEST

START_TEST(a_tally_does_not_grow_with_the_threads_that_have_run)
{
    enum { THREADS = 150000, EVENTS = 2 * THREADS + 1 };
    blob file = {0}, events = {0};
    for (uint32_t i = 0; i < EVENTS; i++) {
        mp_event event = {.time = SAMPLE_ORIGIN, .address = 16, .tid = 1 + i / 2};
        event.type = i % 2 ? MP_EVENT_FREE : MP_EVENT_ALLOC;
        event.size = i % 2 ? 0 : 40;
        blob_append(&events, &event, sizeof event);
    }
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(NULL, &sink, &writer));
    write_stream(writer, (mp_stream_header){.id = 1, .start = SAMPLE_ORIGIN},
                 (mp_event *)events.data, EVENTS, SAMPLE_ORIGIN + 1);
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    mp_reader *reader = read_blobs(&file, 1, READ_LAZILY);
    mp_tally tally;
    mp_totals totals;
    MUST(mp_tally_begin(&tally, reader, &(mp_tally_options){0}));
    MUST(mp_tally_finish(&tally, &totals));
    ck_assert_ptr_null(mp_replay_thread(tally.replay, THREADS / 2));
    ck_assert_uint_eq(totals.allocated.bytes, 40 * (THREADS + 1));
    ck_assert_uint_eq(totals.peak.bytes, 40);
    ck_assert_uint_eq(totals.leaked.bytes, 40);
    mp_coverage_free(&totals.coverage);
    mp_tally_free(&tally);
    mp_reader_free(reader);
    blob_free(&file);
    blob_free(&events);
}
END_TEST

SUITE("replay", each_block_of_a_random_family_ends_once, a_lifetime_ends_with_the_last_holder,
      random_families_replay_as_the_naive_model_does,
      the_inner_loop_keeps_the_same_ledger_as_the_general_way,
      so_it_does_on_a_busy_heap_with_faults_and_odd_addresses,
      an_excerpt_of_a_random_family_has_the_peak_of_its_range,
      a_thousand_children_share_a_big_heap_after_their_parent_exits,
      the_heap_check_finds_each_fault_and_knows_its_excuses,
      a_heap_that_grows_while_it_churns_loses_no_block,
      a_tally_does_not_grow_with_the_threads_that_have_run)
