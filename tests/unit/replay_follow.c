/* A replay that follows a run's files ends with the totals of one that reads them finished. */
#include "lib/heap/tally.h"
#include "libfmt/record.h"
#include "tests/support/history.h"
#include "tests/support/reading.h"
#include "tests/support/sample.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SEEDS = 60, STEPS = 12 };

/* Each stream gets a file of its own, as each process does. */
typedef struct {
    blob whole;
    mp_reader *finished, *reader;
    mp_replay *replay;
    char paths[HISTORY_STREAMS][32];
    size_t written[HISTORY_STREAMS]; /* how far `whole` has been copied */
    bool followed[HISTORY_STREAMS];
    size_t starts;
} run;

static void write_until(run *r, size_t stream, uint64_t time)
{
    const mp_stream *facts = mp_reader_stream(r->finished, stream);
    if (facts->first_time > time)
        return;
    FILE *file = fopen(r->paths[stream], "ab");
    size_t *at = &r->written[stream];
    REQUIRE(file && (*at || fwrite(MP_SIGNATURE, *at = MP_SIGNATURE_SIZE, 1, file)));
    for (mp_record record; *at < r->whole.size && mp_record_decode(r->whole.data + *at, &record);
         *at += MP_HEADER_SIZE + record.stored_size) {
        if (record.stream != facts->header.id && record.type != MP_RECORD_FILE)
            continue;
        if (record.first_time > time)
            break;
        REQUIRE(fwrite(r->whole.data + *at, MP_HEADER_SIZE + record.stored_size, 1, file));
    }
    REQUIRE(fclose(file) == 0);
}

static void forget(run *r)
{
    mp_replay_free(r->replay);
    mp_reader_free(r->reader);
    r->replay = NULL;
    r->reader = NULL;
    memset(r->followed, 0, sizeof r->followed);
}

static void follow_new_files(run *r)
{
    for (size_t i = 0; i < HISTORY_STREAMS; i++) {
        if (r->written[i] && !r->followed[i])
            MUST(mp_reader_follow_path(r->reader, r->paths[i]));
        r->followed[i] = r->written[i];
    }
}

// NOLINTNEXTLINE(misc-no-recursion): a fresh start does not end early
static void replay_until(run *r, uint64_t time)
{
    if (!r->reader) {
        MUST(mp_reader_new(NULL, &r->reader));
        MUST(mp_reader_start(r->reader));
        r->starts++;
    }
    follow_new_files(r);
    MUST(mp_reader_refresh(r->reader));
    mp_status status =
        r->replay ? mp_replay_refresh(r->replay, NULL) : mp_replay_new(r->reader, NULL, &r->replay);
    if (status == MP_OK)
        status = mp_replay_run(r->replay, time);
    REQUIRE(status == MP_OK || status == MP_END);
    if (status == MP_END) {
        forget(r);
        replay_until(r, time);
    }
}

/* A sum over sites that does not depend on their order or on the streams' indexes. */
static uint64_t digest_of(const mp_reader *reader, const mp_replay *replay)
{
    const mp_ledger *ledger = mp_replay_ledger(replay);
    uint64_t digest = mp_replay_process_count(replay);
    for (size_t i = 1; i < ledger->sites.count; i++) {
        const mp_site *site = &ledger->sites.items[i];
        uint64_t seed =
            mp_reader_stream(reader, site->stream)->header.id * 64 + site->stack * 4 + site->memory;
        digest += sample_random(&seed) * mp_site_sum(ledger, site, MP_SUM_LIVE).bytes;
        digest += sample_random(&seed) * mp_site_sum(ledger, site, MP_SUM_LEAKED).bytes;
        digest += sample_random(&seed) * mp_site_sum(ledger, site, MP_SUM_ALLOCATED).bytes;
    }
    return digest;
}

/* The replay stays `lag` steps behind the writers. Gives how often it had to start. */
static size_t follow_history(uint64_t seed, uint64_t lag)
{
    uint64_t ticks;
    run r = {.whole = history_capture(seed, &ticks)};
    r.finished = read_blobs(&r.whole, 1, READ_LAZILY);
    size_t streams = mp_reader_stream_count(r.finished);
    uint64_t step = (ticks / STEPS + 1) * HISTORY_TICK;
    mp_replay *once;
    MUST(mp_replay_new(r.finished, NULL, &once));
    for (size_t i = 0; i < streams; i++)
        snprintf(r.paths[i], sizeof r.paths[i], "%zu", i);
    for (uint64_t now = 1; now <= STEPS + lag + 1; now++) {
        for (size_t i = 0; i < streams; i++)
            write_until(&r, i, SAMPLE_ORIGIN + now * step);
        replay_until(&r, SAMPLE_ORIGIN + now * step - lag * step);
    }
    MUST(mp_replay_run(once, UINT64_MAX));
    ck_assert_uint_eq(digest_of(r.reader, r.replay), digest_of(r.finished, once));
    for (size_t i = 0; i < streams; i++)
        unlink(r.paths[i]);
    forget(&r);
    mp_replay_free(once);
    mp_reader_free(r.finished);
    blob_free(&r.whole);
    return r.starts;
}

START_TEST(forks_execs_and_rotations_come_out_the_same)
{
    char directory[] = "/tmp/mp-replay-XXXXXX";
    REQUIRE(mkdtemp(directory) && chdir(directory) == 0);
    size_t hasty = 0, patient = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        hasty += follow_history(seed, 0) - 1;
        patient += follow_history(seed, 2) - 1;
    }
    rmdir(directory);
    ck_assert_uint_gt(hasty, 0);
    ck_assert_uint_le(patient, hasty / 2);
}
END_TEST

typedef enum { AGREED, CAME_LATE, GAVE_UP, OUTCOMES } tally_outcome;

static void assert_same_totals(const mp_totals *a, const mp_totals *b)
{
    ck_assert_uint_eq(a->peak.bytes, b->peak.bytes);
    ck_assert_uint_eq(a->peak.blocks, b->peak.blocks);
    ck_assert_uint_eq(a->allocated.bytes, b->allocated.bytes);
    ck_assert_uint_eq(a->allocated.blocks, b->allocated.blocks);
    ck_assert_uint_eq(a->leaked.bytes, b->leaked.bytes);
    ck_assert_uint_eq(a->processes, b->processes);
}

/* Each writer is up to two steps late, and the tally reclaims sites at every step. */
static tally_outcome tally_history(uint64_t seed, uint64_t lag)
{
    uint64_t ticks;
    run r = {.whole = history_capture(seed, &ticks)};
    r.finished = read_blobs(&r.whole, 1, READ_LAZILY);
    const size_t streams = mp_reader_stream_count(r.finished);
    const uint64_t step = (ticks / STEPS + 1) * HISTORY_TICK;
    mp_tally tally;
    MUST(mp_reader_new(NULL, &r.reader));
    MUST(mp_reader_start(r.reader));
    mp_status status = mp_tally_begin(&tally, r.reader, &(mp_tally_options){.follows = true});
    for (uint64_t now = lag + 2; status == MP_OK && now <= STEPS + lag + 3; now++) {
        for (size_t i = 0; i < streams; i++) {
            snprintf(r.paths[i], sizeof r.paths[i], "%zu", i);
            write_until(&r, i, SAMPLE_ORIGIN + (now - (seed + i) % 3) * step);
        }
        follow_new_files(&r);
        bool is_done;
        if ((status = mp_tally_refresh(&tally)) == MP_OK)
            status = mp_tally_run(&tally, SAMPLE_ORIGIN + (now - lag) * step, UINT64_MAX, &is_done);
        if (status == MP_OK)
            status = mp_replay_reclaim_sites(tally.replay);
    }
    mp_totals followed = {0}, once;
    if (status == MP_OK)
        status = mp_tally_finish(&tally, &followed);
    REQUIRE(status == MP_OK || status == MP_END);
    const tally_outcome outcome = tally.is_out_of_order ? CAME_LATE
                                  : status != MP_OK     ? GAVE_UP
                                                        : AGREED;
    MUST(mp_tally_all(r.finished, true, &once));
    if (outcome == AGREED)
        assert_same_totals(&followed, &once);
    for (size_t i = 0; i < streams; i++)
        unlink(r.paths[i]);
    mp_coverage_free(&followed.coverage);
    mp_coverage_free(&once.coverage);
    mp_tally_free(&tally);
    forget(&r);
    mp_reader_free(r.finished);
    blob_free(&r.whole);
    return outcome;
}

START_TEST(a_tally_that_does_not_give_up_has_the_exact_totals)
{
    char directory[] = "/tmp/mp-replay-XXXXXX";
    REQUIRE(mkdtemp(directory) && chdir(directory) == 0);
    size_t outcomes[OUTCOMES] = {0};
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        for (uint64_t lag = 0; lag <= 8; lag += 2)
            outcomes[tally_history(seed, lag)]++;
    rmdir(directory);
    ck_assert_uint_gt(outcomes[AGREED], SEEDS);
    ck_assert_uint_gt(outcomes[CAME_LATE], 0);
    ck_assert_uint_gt(outcomes[GAVE_UP], 0);
}
END_TEST

SUITE("replay follow", forks_execs_and_rotations_come_out_the_same,
      a_tally_that_does_not_give_up_has_the_exact_totals)
