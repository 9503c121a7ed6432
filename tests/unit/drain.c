#include "lib/tail/asking.h"
#include "lib/tail/entry.h"
#include "libfmt/payloads.h"
#include "tests/support/forge.h"
#include "tests/support/reading.h"
#include "tests/support/rig.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BLOCKS_IN_USE = 64 };

/* Event number n is known by its size. */
static void publish_numbered(rig *r, uint64_t first, uint64_t end)
{
    for (uint64_t n = first; n < end; n++)
        rig_publish(r, n / 3 % BLOCKS_IN_USE,
                    (mp_entry){.label = mp_label(7, MP_EVENT_ALLOC, MP_CALL_MALLOC),
                               .address = 16 * (n * n % 1000003 + 1),
                               .size = n + 1,
                               .stack = 1});
}

typedef struct {
    blob list;
    const mp_event *events;
    size_t count;
    mp_ending ending;
    bool complete;
} contents;

/* Frees the file, which must be valid. */
static contents contents_of(blob file)
{
    contents c = {0};
    mp_reader *reader = read_blobs(&file, 1, READ_VERIFIED);
    REQUIRE(mp_reader_input(reader, 0)->verdict.status == MP_OK);
    collect_events(reader, 0, &c.list);
    c.events = (const mp_event *)c.list.data;
    c.count = c.list.size / sizeof(mp_event);
    c.ending = mp_reader_stream(reader, 0)->ending;
    c.complete = mp_reader_input(reader, 0)->complete;
    mp_reader_free(reader);
    blob_free(&file);
    return c;
}

/* The events must be the first so many, each once. */
static contents numbered_contents(blob file)
{
    contents c = contents_of(file);
    for (size_t n = 0; n < c.count; n++)
        REQUIRE(c.events[n].size == n + 1);
    blob_free(&c.list);
    return c;
}

static contents finished(rig *r)
{
    REQUIRE(rig_drain(r, MP_PARTY_OUTSIDE, true) == MP_DRAIN_ENDED);
    contents c = contents_of(rig_file(r));
    rig_free(r);
    return c;
}

static void expect_recovery(const rig *r, size_t count, bool by_folding)
{
    rig *copy = rig_snapshot(r);
    blob file = rig_file(copy);
    if (!by_folding)
        REQUIRE(rig_drain(copy, MP_PARTY_OUTSIDE, true) == MP_DRAIN_ENDED);
    contents c = numbered_contents(by_folding ? rig_recover(&file, r) : rig_file(copy));
    REQUIRE(c.count == count && c.complete);
    blob_free(&file);
    rig_free(copy);
}

/* A process that is stopped between two instructions has left just what a kill there would. */
START_TEST(a_kill_at_any_step_of_a_drain_loses_and_repeats_nothing)
{
    enum { EVENTS = 40, STRIDE = 997 };
    rig *r = rig_new(0);
    publish_numbered(r, 0, EVENTS / 2);
    rig_drain(r, MP_PARTY_HOST, false);
    publish_numbered(r, EVENTS / 2, EVENTS);
    mp_drain_goal goal = rig_goal(r, true);
    pid_t host = fork();
    if (host == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 && raise(SIGSTOP) == 0)
            mp_drain_run(&r->drains[MP_PARTY_HOST], &goal);
        _exit(0);
    }
    const mp_tail *tail = &r->memory->tail;
    uint64_t seen = 0, written_before = tail->written;
    size_t steps = 0;
    size_t checks = 0;
    for (int status; waitpid(host, &status, 0) == host && WIFSTOPPED(status); steps++) {
        uint64_t progress = tail->commit + tail->written + r->memory->size;
        if (progress != seen || steps % STRIDE == 0) {
            expect_recovery(r, EVENTS, false);
            if (checks++ % 8 == 0 || progress != seen + 1)
                expect_recovery(r, EVENTS, true);
        }
        seen = progress;
        /* Once the chunk is marked as written, only the return is left. */
        bool is_done =
            tail->written != written_before && tail->written == tail->commit / 4 && checks > 100;
        if (ptrace(is_done ? PTRACE_CONT : PTRACE_SINGLESTEP, host, NULL, NULL) != 0)
            ptrace(PTRACE_CONT, host, NULL, NULL);
    }
    if (steps < 100)
        fputs("SKIPPED: processes cannot be single-stepped here\n", stderr);
    else
        ck_assert_uint_gt(checks, 300);
    expect_recovery(r, EVENTS, false);
    rig_free(r);
}
END_TEST

static _Noreturn void play_host(rig *r, _Atomic uint64_t *published)
{
    for (;;) {
        for (int i = 0; i < 500; i++) {
            publish_numbered(r, *published, *published + 1);
            ++*published;
        }
        REQUIRE(rig_drain(r, MP_PARTY_HOST, false) == MP_DRAIN_DONE);
    }
}

static _Noreturn void play_keeper(rig *r)
{
    for (;;)
        REQUIRE(rig_drain(r, MP_PARTY_OUTSIDE, false) == MP_DRAIN_DONE);
}

static void signal_and_wait(pid_t pid, int number)
{
    int status;
    kill(pid, number);
    REQUIRE(waitpid(pid, &status, WUNTRACED) == pid);
    REQUIRE(number == SIGSTOP ? WIFSTOPPED(status) : WTERMSIG(status) == SIGKILL);
}

START_TEST(either_party_may_be_stopped_or_killed_while_both_drain)
{
    _Atomic uint64_t *published =
        mmap(NULL, sizeof *published, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t seed = 1;
    for (int round = 0; round < 12; round++) {
        rig *r = rig_new(0);
        *published = 0;
        pid_t host = fork();
        if (host == 0)
            play_host(r, published);
        pid_t keeper = fork();
        if (keeper == 0)
            play_keeper(r);
        for (int pause = 0; pause < 3; pause++) {
            usleep((useconds_t)(sample_random(&seed) % 2000));
            signal_and_wait(keeper, SIGSTOP);
            /* Far enough for the host to have reused both of its slots. */
            for (uint64_t target = *published + 2000; *published < target;)
                usleep(100);
            kill(keeper, SIGCONT);
        }
        usleep((useconds_t)(sample_random(&seed) % 2000));
        signal_and_wait(host, SIGKILL);
        signal_and_wait(keeper, SIGKILL);
        REQUIRE(rig_drain(r, MP_PARTY_OUTSIDE, true) == MP_DRAIN_ENDED);
        contents c = numbered_contents(rig_file(r));
        /* The kill may have come between publishing an event and counting it. */
        REQUIRE(c.count - *published <= 1 || c.ending.reason == MP_END_WRITE_ERROR);
        rig_free(r);
    }
}
END_TEST

START_TEST(a_late_entry_comes_next_and_time_does_not_step_back)
{
    rig *r = rig_new(0);
    uint64_t early = mp_stamp(&r->memory->tail, true);
    usleep(2000);
    publish_numbered(r, 0, 1);
    rig_drain(r, MP_PARTY_OUTSIDE, false);
    publish_numbered(r, 2, 3);
    rig_publish(r, 1,
                (mp_entry){.stamp = early, .label = mp_label(8, MP_EVENT_ALLOC, 1), .size = 2});
    contents c = finished(r);
    ck_assert_uint_eq(c.count, 3);
    ck_assert_uint_eq(c.events[1].size, 2);
    ck_assert_uint_eq(c.events[1].time, c.events[0].time);
    blob_free(&c.list);
}
END_TEST

static void publish_step(rig *r, uint32_t tid, unsigned type, uint64_t address, uint64_t size)
{
    rig_publish(r, tid,
                (mp_entry){.label = mp_label(tid, type, 1), .address = address, .size = size});
}

START_TEST(a_release_counts_from_when_its_memory_is_handed_out_again)
{
    rig *r = rig_new(0);
    publish_step(r, 1, MP_ENTRY_WILL_FREE, 0x100, 0);
    publish_step(r, 2, MP_ENTRY_WILL_UNMAP, 0x8000, 0x2000);
    publish_step(r, 3, MP_ENTRY_WILL_FREE, 0x200, 0);
    rig_drain(r, MP_PARTY_HOST, false);
    publish_step(r, 4, MP_EVENT_ALLOC, 0x100, 8);
    publish_step(r, 4, MP_EVENT_MAP, 0x9000, 0x4000);
    rig_drain(r, MP_PARTY_OUTSIDE, false);
    publish_step(r, 1, MP_EVENT_FREE, 0x100, 0);
    publish_step(r, 2, MP_EVENT_UNMAP, 0x8000, 0x2000);
    publish_step(r, 3, MP_ENTRY_CANCEL, 0, 0);
    publish_step(r, 4, MP_EVENT_FREE, 0x200, 0);
    static const unsigned expected[][2] = {{MP_EVENT_FREE, 1},
                                           {MP_EVENT_ALLOC, 4},
                                           {MP_EVENT_UNMAP, 2},
                                           {MP_EVENT_MAP, 4},
                                           {MP_EVENT_FREE, 4}};
    contents c = finished(r);
    ck_assert_uint_eq(c.count, LENGTH(expected));
    for (size_t i = 0; i < c.count; i++)
        ck_assert(c.events[i].type == expected[i][0] && c.events[i].tid == expected[i][1]);
    blob_free(&c.list);
}
END_TEST

static void park(rig *r, size_t place, uint64_t address)
{
    mp_tail *tail = &r->memory->tail;
    mp_entry block = {.stamp = mp_stamp(tail, true),
                      .address = address,
                      .label = mp_label(2, MP_EVENT_ALLOC, MP_CALL_MALLOC)};
    block.check = mp_entry_check(&block, place);
    tail->parked[place] = block;
    r->drains[MP_PARTY_OUTSIDE].constants.parked_count = MP_PARKED_ENTRIES;
}

START_TEST(a_parked_block_never_joins_a_live_one_at_its_address)
{
    rig *r = rig_new(0);
    publish_step(r, 1, MP_EVENT_ALLOC, 0x100, 8);
    publish_step(r, 1, MP_EVENT_ALLOC, 0x200, 8);
    publish_step(r, 1, MP_ENTRY_WILL_FREE, 0x100, 0);
    park(r, 0, 0x100);
    mp_drain_goal goal = rig_goal(r, true);
    publish_step(r, 3, MP_EVENT_FREE, 0x200, 0);
    park(r, 1, 0x200);
    mp_drain_run(&r->drains[MP_PARTY_OUTSIDE], &goal);
    contents c = finished(r);
    ck_assert_uint_eq(c.count, 4);
    ck_assert(c.events[2].type == MP_EVENT_FREE && c.events[2].address == 0x100);
    ck_assert(c.events[3].type == MP_EVENT_ALLOC && c.events[3].address == 0x100);
    blob_free(&c.list);
}
END_TEST

START_TEST(damaged_and_dropped_entries_become_gaps)
{
    for (size_t bit = 0; bit <= 8 * sizeof(mp_entry); bit++) {
        bool drops = bit == 8 * sizeof(mp_entry);
        rig *r = rig_new(0);
        publish_numbered(r, 0, 3);
        if (drops)
            r->memory->tail.dropped = 5;
        else
            ((uint8_t *)&r->memory->tail.blocks[MP_OUTSIDE_BLOCKS].entries[1])[bit / 8] ^=
                1 << bit % 8;
        contents c = finished(r);
        const mp_event *gap = &c.events[drops ? 0 : c.count - 1];
        REQUIRE(!c.complete && c.count == (drops ? 4 : 3) && gap->type == MP_EVENT_GAP);
        REQUIRE(gap->kind == (drops ? MP_GAP_DROPPED : MP_GAP_TAIL) &&
                gap->value == (drops ? 5 : 0));
        blob_free(&c.list);
    }
}
END_TEST

/* Past `disk` bytes, unless that is 0, there is room only for an ending. The sizes of chunks follow
 * the clock, so a fixed limit would sometimes leave less. */
static contents fill(rig *r, size_t disk)
{
    for (uint64_t n = 0; rig_drain(r, n / 1000 % 2, false) != MP_DRAIN_ENDED; n += 1000) {
        publish_numbered(r, n, n + 1000);
        if (disk && r->memory->size > disk)
            r->memory->room = r->memory->size + MP_ENDING_SIZE;
    }
    return numbered_contents(rig_file(r));
}

START_TEST(a_full_disk_or_a_limit_ends_the_file_validly_with_its_reason)
{
    enum { LIMIT = 50000 };
    rig *r = rig_new(0);
    contents c = fill(r, LIMIT);
    ck_assert(c.ending.reason == MP_END_WRITE_ERROR && c.ending.code == ENOSPC && c.count > 4000);
    rig_free(r);

    r = rig_new(LIMIT);
    c = fill(r, 0);
    ck_assert(c.ending.reason == MP_END_SIZE_CAP && !c.complete);
    ck_assert(r->memory->size <= LIMIT && r->memory->size > LIMIT - 1000);
    rig_free(r);

    r = rig_new(0);
    r->drains[0].output.size_limit = r->drains[1].output.size_limit = LIMIT;
    c = fill(r, 0);
    ck_assert(c.ending.code == EFBIG && r->memory->size <= LIMIT);
    rig_free(r);
}
END_TEST

static rig *contested;
static mp_drain_output real_output;

/* The keeper gives up on the chunk and ends the file, just before the host's bytes arrive. */
static int write_too_late(void *context, const uint8_t *data, size_t size, uint64_t offset)
{
    contested->drains[MP_PARTY_HOST].output = real_output;
    contested->memory->room = (size_t)offset + MP_ENDING_SIZE;
    REQUIRE(rig_drain(contested, MP_PARTY_OUTSIDE, false) == MP_DRAIN_ENDED);
    contested->memory->room = 0;
    return real_output.write(context, data, size, offset);
}

START_TEST(a_late_write_does_not_spoil_the_ending_that_replaced_it)
{
    rig *r = contested = rig_new(0);
    publish_numbered(r, 0, 10);
    ck_assert(rig_drain(r, MP_PARTY_HOST, false) == MP_DRAIN_DONE);
    publish_numbered(r, 10, 1000);
    real_output = r->drains[MP_PARTY_HOST].output;
    r->drains[MP_PARTY_HOST].output.write = write_too_late;
    ck_assert(rig_drain(r, MP_PARTY_HOST, false) == MP_DRAIN_ENDED);
    contents c = numbered_contents(rig_file(r));
    ck_assert(c.count == 10 && c.ending.reason == MP_END_WRITE_ERROR);
    rig_free(r);
}
END_TEST

START_TEST(any_60_kib_may_be_lost_without_losing_a_definition)
{
    enum { ROUNDS = 60, STACKS = 50, HOLE = 60 << 10 };
    rig *r = rig_new(0);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        if (round < ROUNDS / 2)
            rig_define_stacks(r, round * STACKS + 1, (round + 1) * STACKS + 1);
        publish_numbered(r, round * 1000, (round + 1) * 1000);
        rig_drain(r, round % 2, round == ROUNDS - 1);
    }
    for (size_t at = 0; at + HOLE < r->memory->size; at += 4096) {
        blob file = rig_file(r);
        blob_splice(&file, at, HOLE, "", 0);
        REQUIRE(rig_count_stacks(&file, ROUNDS / 2 * STACKS + 1) == ROUNDS / 2 * STACKS);
        blob_free(&file);
    }
    rig_free(r);
}
END_TEST

START_TEST(a_log_wraps_and_a_damaged_entry_costs_only_itself)
{
    enum { END = 100000 };
    rig *r = rig_new(0);
    rig_define_stacks(r, 1, END);
    mp_tail *tail = &r->memory->tail;
    tail->logs[MP_PARTY_HOST][(tail->log_heads[MP_PARTY_HOST] - 100) % MP_LOG_SIZE] ^= 0x10;
    rig_drain(r, MP_PARTY_OUTSIDE, true);
    blob file = rig_file(r);
    ck_assert_uint_eq(rig_count_stacks(&file, END), END - 2);
    blob_free(&file);
    rig_free(r);
}
END_TEST

START_TEST(an_entry_may_hold_many_stacks)
{
    enum { END = 1 + 60 * 61 / 2 };
    rig *r = rig_new(0);
    for (uint32_t first = 1, count = 1; first < END; first += count++) {
        uint8_t body[MP_MAX_DEFINITION], *end = body;
        for (uint32_t id = first; id < first + count; id++)
            end = mp_put_stack(end, id, id / 2, id * 2654435761u);
        if (count != 2) /* as if that entry were damaged */
            ck_assert(mp_log_append(&r->memory->tail, MP_PARTY_HOST, 0, MP_TABLE_STACK, first, body,
                                    (size_t)(end - body)));
    }
    rig_drain(r, MP_PARTY_OUTSIDE, true);
    blob file = rig_file(r);
    ck_assert_uint_eq(rig_count_stacks(&file, END), END - 1 - 2);
    blob_free(&file);
    rig_free(r);
}
END_TEST

START_TEST(a_tail_with_damaged_constants_or_state_is_refused)
{
    rig *r = rig_new(0);
    blob file = rig_file(r);
    mp_tail *tail = &r->memory->tail;
    uint64_t *const words[] = {&tail->constants.tick,
                               &tail->slots[tail->commit % 4].state.cursors[20]};
    for (size_t i = 0; i < LENGTH(words); i++) {
        ++*words[i];
        ck_assert_uint_eq(rig_recover(&file, r).size, 0);
        --*words[i];
    }
    memset(tail->slots, 0, sizeof tail->slots);
    ck_assert_uint_eq(rig_recover(&file, r).size, 0);
    blob_free(&file);
    rig_free(r);
}
END_TEST

START_TEST(a_weight_is_the_size_over_its_chance)
{
    enum { INTERVAL = 512 << 10 };
    for (uint64_t size = 1; size < (uint64_t)1 << 40; size = size * 3 + 1)
        ck_assert_double_eq_tol((double)mp_sample_weight(size, INTERVAL),
                                (double)size / -expm1(-(double)size / INTERVAL), 0.51);
    ck_assert_uint_eq(mp_sample_weight(100, 0), 0);
}
END_TEST

START_TEST(a_record_of_the_file_is_inserted_until_the_stream_has_ended)
{
    enum { SKIPPABLE = 200 };
    blob record = {0};
    forge_record(&record, (mp_record){.type = SKIPPABLE}, "inserted", 8);
    rig *r = rig_new(0);
    mp_drain *outside = &r->drains[MP_PARTY_OUTSIDE];
    publish_numbered(r, 0, 10);
    rig_drain(r, MP_PARTY_HOST, false);
    ck_assert(mp_drain_insert(outside, record.data, record.size));
    publish_numbered(r, 10, 20);
    REQUIRE(rig_drain(r, MP_PARTY_HOST, true) == MP_DRAIN_ENDED);
    ck_assert(!mp_drain_insert(outside, record.data, record.size));
    blob file = rig_file(r);
    ck_assert_ptr_nonnull(memmem(file.data, file.size, record.data, record.size));
    ck_assert_uint_eq(numbered_contents(file).count, 20);
    blob_free(&record);
    rig_free(r);
}
END_TEST

START_TEST(a_turn_of_a_search_is_taken_only_from_its_own_state)
{
    mp_search_words words = {.state = MP_ASK_WAITING};
    ck_assert(!mp_asking_move(&words, MP_ASK_FOR_HELP, MP_ASK_FOR_HALT));
    mp_asking_wait(&words, MP_ASK_WAITING);
    ck_assert_uint_eq(words.state, MP_ASK_WAITING);
    ck_assert(mp_asking_move(&words, MP_ASK_WAITING, MP_ASK_FOR_HALT));
    ck_assert_uint_eq(words.state, MP_ASK_FOR_HALT);
}
END_TEST

SUITE("drain", a_kill_at_any_step_of_a_drain_loses_and_repeats_nothing,
      either_party_may_be_stopped_or_killed_while_both_drain,
      a_late_entry_comes_next_and_time_does_not_step_back,
      a_release_counts_from_when_its_memory_is_handed_out_again,
      a_parked_block_never_joins_a_live_one_at_its_address, damaged_and_dropped_entries_become_gaps,
      a_full_disk_or_a_limit_ends_the_file_validly_with_its_reason,
      a_late_write_does_not_spoil_the_ending_that_replaced_it,
      any_60_kib_may_be_lost_without_losing_a_definition,
      a_log_wraps_and_a_damaged_entry_costs_only_itself, an_entry_may_hold_many_stacks,
      a_tail_with_damaged_constants_or_state_is_refused, a_weight_is_the_size_over_its_chance,
      a_record_of_the_file_is_inserted_until_the_stream_has_ended,
      a_turn_of_a_search_is_taken_only_from_its_own_state)
