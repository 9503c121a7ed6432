/* A tail as a file that a dead or living process has left, and what its entries become. */
#include "lib/base/os.h"
#include "lib/tail/entry.h"
#include "lib/tail/owner.h"
#include "lib/tail/recover.h"
#include "tests/support/forge.h"
#include "tests/support/reading.h"
#include "tests/support/rig.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { TID = 7 };

static const char *path_of(const rig *r)
{
    static char path[MP_PROC_PATH_MAX];
    char name[3 + MP_DECIMAL_MAX] = "fd/";
    mp_put_decimal(name + 3, (uint64_t)r->fd);
    return mp_proc_path(path, 0, name);
}

START_TEST(a_tail_is_live_while_it_is_locked_and_unusable_once_damaged)
{
    rig *r = rig_new(0);
    r->memory->tail.write_errno = ENOSPC;
    mp_tail_facts facts = mp_tail_inspect(path_of(r));
    ck_assert_int_eq(facts.condition, MP_TAIL_ORPHANED);
    ck_assert(facts.file_id == 1 && facts.stream_id == 1 && facts.write_errno == ENOSPC);
    REQUIRE(flock(r->fd, LOCK_EX) == 0);
    ck_assert_int_eq(mp_tail_inspect(path_of(r)).condition, MP_TAIL_LIVE);
    r->memory->tail.constants.tick++;
    ck_assert_int_eq(mp_tail_inspect(path_of(r)).condition, MP_TAIL_UNUSABLE);
    ck_assert_int_eq(mp_tail_inspect("/").condition, MP_TAIL_UNUSABLE);
    ck_assert_int_eq(mp_tail_inspect("/dev/null/absent").condition, MP_TAIL_ABSENT);
    rig_free(r);
}
END_TEST

START_TEST(a_tail_is_folded_from_its_file_and_each_failure_has_its_errno)
{
    rig *r = rig_new(0);
    for (int i = 0; i < 3; i++)
        rig_publish(r, 0, (mp_entry){.label = mp_label(TID, MP_EVENT_MARK, 0)});
    blob records = {0}, full = {.writes = {.at = 1, .lasting = true}};
    mp_sink sink = blob_sink(&records), failing = blob_sink(&full);
    MUST(mp_tail_recover(path_of(r), &sink).status);
    mp_record events = forge_find(&records, MP_RECORD_EVENTS, 0).header;
    ck_assert(events.event_count == 3 && events.flags == MP_RECORD_FOLDED);
    ck_assert_int_eq(forge_find(&records, MP_RECORD_END, 0).header.flags, MP_RECORD_FOLDED);

    ck_assert_int_eq(mp_tail_recover(path_of(r), &failing).sys_errno, ENOSPC);
    ck_assert_int_eq(mp_tail_recover("/dev/null/absent", &sink).sys_errno, ENOTDIR);
    ck_assert_int_eq(mp_tail_recover("/", &sink).sys_errno, EISDIR);
    ck_assert_int_eq(mp_tail_recover("/dev/null", &sink).status, MP_CORRUPT);
    blob_free(&records);
    rig_free(r);
}
END_TEST

START_TEST(an_owner_is_alive_only_while_that_very_process_runs)
{
    REQUIRE(prctl(PR_SET_NAME, "a) Z 1 (b") == 0);
    const mp_owner self = mp_owner_self();
    ck_assert(mp_owner_alive(&self));
    mp_owner others[] = {self, self, self};
    others[0].start_ticks++;
    others[1].pid_namespace++;
    others[2].boot_id[0] ^= 1;
    for (size_t i = 0; i < LENGTH(others); i++)
        ck_assert(!mp_owner_alive(&others[i]));

    rig *r = rig_new(0);
    mp_owner *child = &r->memory->tail.constants.owner;
    pid_t pid = fork();
    if (pid == 0) {
        *child = mp_owner_self();
        _exit(0);
    }
    REQUIRE(waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
    ck_assert(child->pid == (uint32_t)pid && child->start_ticks >= self.start_ticks);
    ck_assert(!mp_owner_alive(child));
    waitpid(pid, NULL, 0);
    ck_assert(!mp_owner_alive(child));
    rig_free(r);
}
END_TEST

/* Ends the rig's stream and frees the rig. The events' times become 0. */
static blob final_events(rig *r)
{
    ck_assert_int_eq(rig_drain(r, MP_PARTY_HOST, true), MP_DRAIN_ENDED);
    blob file = rig_file(r), events = {0};
    mp_reader *reader = read_blobs(&file, 1, READ_VERIFIED);
    MUST(mp_reader_input(reader, 0)->verdict.status);
    collect_events(reader, 0, &events);
    for (size_t i = 0; i < events.size / sizeof(mp_event); i++)
        ((mp_event *)events.data)[i].time = 0;
    mp_reader_free(reader);
    blob_free(&file);
    rig_free(r);
    return events;
}

START_TEST(the_extra_number_of_an_entry_goes_where_its_type_says)
{
    const mp_entry entries[] = {
        {0, 16, 5, 6, 9, mp_label(TID, MP_EVENT_ALLOC, 1), 0},
        {0, 80, 5, 6, 9, mp_label(TID, MP_EVENT_CULLED, 1), 0},
        {0, 16, 5, 6, 4 * 9 + MP_MAP_SHARED, mp_label(TID, MP_EVENT_MAP, 1), 0},
        {0, 16, 5, 6, 9, mp_label(TID, MP_EVENT_REGION, 1), 0},
        {0, 0, 0, 0, 9, mp_label(TID, MP_EVENT_THREAD, 1), 0},
        {0, 0, 5, 6, 9, mp_label(TID, MP_EVENT_FAILED, 1), 0}};
    const mp_event expected[] = {{0, 16, 5, 0, 9 * RIG_TICK, TID, 6, 0, MP_EVENT_ALLOC, 1, 0},
                                 {0, 0, 5, 80, 9, TID, 6, 0, MP_EVENT_CULLED, 1, 0},
                                 {0, 16, 5, 0, MP_MAP_SHARED, TID, 6, 9, MP_EVENT_MAP, 1, 0},
                                 {0, 16, 5, 0, 6 * 4096, TID, 0, 9, MP_EVENT_REGION, 1, 0},
                                 {0, 0, 0, 0, 0, TID, 0, 9, MP_EVENT_THREAD, 1, 0},
                                 {0, 0, 5, 0, 9, TID, 6, 0, MP_EVENT_FAILED, 1, 0}};
    rig *r = rig_new(0);
    for (size_t i = 0; i < LENGTH(entries); i++)
        rig_publish(r, 0, entries[i]);
    blob found = final_events(r);
    blob_expect(&found, blob_of(expected, sizeof expected));
    blob_free(&found);
}
END_TEST

START_TEST(parked_blocks_are_written_at_the_end_and_a_damaged_one_is_a_gap)
{
    rig *r = rig_new(0);
    mp_tail *tail = &r->memory->tail;
    r->drains[MP_PARTY_HOST].constants.parked_count = 4;
    for (uint64_t i = 1; i < 4; i++) {
        mp_entry *block = &tail->parked[i];
        *block =
            (mp_entry){mp_stamp(tail, true), 16 * i, 5, .label = mp_label(TID, MP_EVENT_ALLOC, 1)};
        block->check = mp_entry_check(block, i);
    }
    tail->parked[2].size++;
    blob found = final_events(r);
    const mp_event *events = (const mp_event *)found.data;
    ck_assert_uint_eq(found.size, 3 * sizeof *events);
    ck_assert(events[0].address == 16 && events[1].address == 48 && events[1].size == 5);
    ck_assert(events[2].type == MP_EVENT_GAP && events[2].kind == MP_GAP_TAIL);
    blob_free(&found);
}
END_TEST

SUITE("format tail files", a_tail_is_live_while_it_is_locked_and_unusable_once_damaged,
      a_tail_is_folded_from_its_file_and_each_failure_has_its_errno,
      an_owner_is_alive_only_while_that_very_process_runs,
      the_extra_number_of_an_entry_goes_where_its_type_says,
      parked_blocks_are_written_at_the_end_and_a_damaged_one_is_a_gap)
