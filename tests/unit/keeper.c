/* The keeper, with real children that make files and call it as the preload library does. */
#include "lib/keeper/keeper.h"
#include "lib/base/clock.h"
#include "lib/keeper/death.h"
#include "lib/session/presence.h"
#include "lib/tail/entry.h"
#include "tests/support/rig.h"
#include "tests/support/suite.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { EVENTS = 3, STEP_MS = 10 };

static mp_keeper keeper;
static mp_settings settings = {.no_resident = true};
static char directory[] = "/tmp/mp-keeper-XXXXXX";
static int removals;

static void do_nothing(void)
{
}

static bool never(void)
{
    return false;
}

static void count_removal(const char *path, uint64_t own_origin)
{
    ck_assert_str_eq(path, keeper.pinned);
    ck_assert_uint_eq(own_origin, keeper.run.origin);
    removals++;
}

static void begin(int stream_fd)
{
    REQUIRE(mkdtemp(directory));
    mp_keeper_init(&keeper, (mp_keeper_hooks){do_nothing, never, count_removal});
    REQUIRE(mp_keeper_open(&keeper, &settings, stream_fd));
    snprintf(keeper.pinned, sizeof keeper.pinned, "%s/run.bin", directory);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void end(void)
{
    mp_keeper_close(&keeper);
    REQUIRE(nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
}

static void record_and_stop(void)
{
    static mp_files files;
    static mp_drain_scratch scratch;
    mp_name_facts facts = {keeper.run.origin, (uint32_t)getpid(), 0};
    mp_files_clear(&files);
    REQUIRE(!mp_files_create_capture(&files, keeper.pinned, &facts, 0600, &(unsigned){0}));
    mp_files_create_tail(&files, mp_tail_file_size(false));
    mp_drain drain = {
        .tail = mp_tail_map(files.tail_fd), .party = MP_PARTY_HOST, .scratch = &scratch};
    rig_start_tail(&drain, 0);
    for (int i = 0; i < EVENTS; i++)
        rig_publish_in(drain.tail, 0, (mp_entry){.label = mp_label(1, MP_EVENT_MARK, 0)});
    REQUIRE(mp_tell_keeper(&keeper.run, MP_MESSAGE_WATCH, MP_LINK_NONE, &files));
    raise(SIGSTOP);
}

/* Returns once the child has told the keeper of a tail with events, and has stopped. */
static pid_t start_program(void)
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        record_and_stop();
        _exit(1);
    }
    int status;
    REQUIRE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    keeper.run.first_pid = (uint64_t)child;
    return child;
}

static void kill_program(pid_t child)
{
    int status;
    REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
    mp_keeper_program_ended(&keeper, status, 0);
    while (mp_keeper_is_needed(&keeper))
        mp_keeper_step(&keeper, -1, STEP_MS);
    mp_keeper_let_go(&keeper);
    ck_assert_uint_eq(keeper.outcomes.count, 1);
}

static void expect_whole_capture(int fd)
{
    mp_reader *reader;
    mp_batch batch;
    size_t marks = 0;
    MUST(mp_reader_new(NULL, &reader));
    MUST(mp_reader_add_fd(reader, fd, "capture"));
    MUST(mp_reader_start(reader));
    while (mp_reader_next(reader, &batch) == MP_OK)
        for (size_t i = 0; i < batch.count; i++)
            marks += batch.events[i].type == MP_EVENT_MARK;
    ck_assert_uint_eq(marks, EVENTS);
    ck_assert_int_eq(mp_reader_input(reader, 0)->verdict.status, MP_OK);
    mp_ending ending = mp_reader_stream(reader, 0)->ending;
    ck_assert(ending.reason == MP_END_SIGNAL && ending.code == SIGKILL);
    mp_reader_free(reader);
    close(fd);
}

START_TEST(a_process_killed_before_it_is_heard_loses_nothing_and_leaves_no_tail)
{
    begin(-1);
    kill_program(start_program());
    mp_keeper_store_rosters(&keeper);
    MUST(mp_keeper_embed_symbols(&keeper, 0).status);
    expect_whole_capture(open(keeper.pinned, O_RDONLY));
    REQUIRE(unlink(keeper.pinned) == 0);
    ck_assert_int_eq(rmdir(directory), 0);
    mp_keeper_close(&keeper);
}
END_TEST

START_TEST(a_streamed_run_is_one_sealed_capture)
{
    int fd = memfd_create("stream", 0);
    begin(dup(fd));
    kill_program(start_program());
    ck_assert_int_eq(mp_keeper_seal_pipe(&keeper), 0);
    REQUIRE(lseek(fd, 0, SEEK_SET) == 0);
    expect_whole_capture(fd);
    end();
}
END_TEST

START_TEST(the_keeper_serves_the_brake_and_no_backlog_makes_it_longer_than_its_limit)
{
    mp_brake brake = {100};
    ck_assert_int_eq(mp_brake_delay(&brake, EVENTS), 100 * EVENTS);
    brake.ns_per_event = UINT32_MAX;
    ck_assert_int_eq(mp_brake_delay(&brake, MP_MAX_EVENTS), MP_LONGEST_BRAKE_NS);

    int fd = memfd_create("stream", 0);
    begin(dup(fd));
    mp_funnel_obey(keeper.funnel, &brake);
    uint64_t start = mp_monotonic_now();
    kill_program(start_program());
    ck_assert_uint_ge(mp_monotonic_now() - start, MP_LONGEST_BRAKE_NS);
    ck_assert_int_eq(mp_keeper_seal_pipe(&keeper), 0);
    REQUIRE(lseek(fd, 0, SEEK_SET) == 0);
    expect_whole_capture(fd);
    end();
}
END_TEST

START_TEST(a_stream_whose_reader_has_left_fails)
{
    int ends[2];
    signal(SIGPIPE, SIG_IGN);
    REQUIRE(pipe(ends) == 0 && close(ends[0]) == 0);
    begin(ends[1]);
    kill_program(start_program());
    ck_assert_int_eq(mp_keeper_seal_pipe(&keeper), EPIPE);
    end();
}
END_TEST

START_TEST(a_file_that_took_the_name_of_a_capture_is_left_alone)
{
    begin(-1);
    kill_program(start_program());
    int original = open(keeper.pinned, O_RDONLY);
    REQUIRE(unlink(keeper.pinned) == 0);
    int other = creat(keeper.pinned, 0600);
    mp_error verdict = mp_keeper_embed_symbols(&keeper, 0);
    ck_assert(verdict.status == MP_IO && verdict.sys_errno == ENOENT);
    ck_assert_int_eq(lseek(other, 0, SEEK_END), 0);
    close(other);
    expect_whole_capture(original);
    end();
}
END_TEST

START_TEST(notes_need_the_password_and_are_kept_once_each)
{
    begin(-1);
    mp_run stranger = keeper.run;
    stranger.password++;
    mp_tell_keeper_note(&stranger, "wrong");
    mp_tell_keeper_note(&keeper.run, "right");
    mp_tell_keeper_omission(&keeper.run, "right");
    mp_keeper_step(&keeper, -1, 0);
    ck_assert(keeper.notes.count == 1 && keeper.roster.omissions.count == 1);
    ck_assert_str_eq(keeper.notes.texts[0], "right");
    end();
}
END_TEST

START_TEST(failures_count_by_message_or_by_page_until_the_process_resumes)
{
    begin(-1);
    mp_presence_count_failure(ENOSPC);
    mp_tell_keeper_failure(&keeper.run, EACCES);
    mp_keeper_step(&keeper, -1, 0);
    ck_assert(keeper.roster.unrecorded == 2 && keeper.roster.unrecorded_errno == ENOSPC);
    for (int i = 0; i < 3; i++)
        REQUIRE(mp_tell_keeper(&keeper.run, MP_MESSAGE_RESUMED, 0, NULL));
    mp_keeper_step(&keeper, -1, 0);
    ck_assert_uint_eq(keeper.roster.unrecorded, 0);
    end();
}
END_TEST

START_TEST(the_keeper_stays_for_a_program_that_is_announced_in_the_page)
{
    begin(-1);
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(1);
    }
    ck_assert(!mp_keeper_is_needed(&keeper));
    for (int i = 0; i < MP_PRESENCE_STARTERS; i++)
        ck_assert(mp_presence_announce((uint32_t)child));
    ck_assert(!mp_presence_announce((uint32_t)child));
    ck_assert(mp_keeper_is_needed(&keeper));
    ck_assert(mp_presence_announce((uint32_t)child));
    mp_presence_page->pid_namespace++;
    ck_assert(!mp_presence_announce((uint32_t)child));
    REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    ck_assert(!mp_keeper_is_needed(&keeper));
    end();
}
END_TEST

START_TEST(the_page_shows_no_keeper_that_has_given_up_or_let_go)
{
    begin(-1);
    ck_assert(mp_presence_keeper_listens(&keeper.run));
    mp_keeper_give_up(&keeper, EAGAIN);
    ck_assert(!mp_presence_keeper_listens(&keeper.run));
    mp_presence_page->refusing = 0;
    mp_keeper_let_go(&keeper);
    ck_assert(!mp_presence_keeper_listens(&keeper.run));
    end();
}
END_TEST

START_TEST(an_earlier_run_is_removed_once_and_only_when_the_new_one_has_begun)
{
    begin(-1);
    mp_keeper_will_replace(&keeper);
    mp_keeper_step(&keeper, -1, 0);
    ck_assert_int_eq(removals, 0);
    for (int i = 0; i < 2; i++)
        REQUIRE(mp_tell_keeper(&keeper.run, MP_MESSAGE_LOADED, 0, NULL));
    mp_keeper_step(&keeper, -1, 0);
    ck_assert_int_eq(removals, 1);
    end();
}
END_TEST

START_TEST(the_status_of_a_zombie_is_known_without_reaping_it)
{
    pid_t child = fork();
    if (child == 0)
        _exit(7);
    REQUIRE(waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WNOWAIT) == 0);
    ck_assert(mp_pid_has_ended((uint32_t)child, -1) && !mp_pid_has_ended((uint32_t)getpid(), -1));
    mp_ending ending = mp_pid_ending((uint32_t)child, -1);
    ck_assert(ending.reason == MP_END_EXIT && ending.code == 7);
    REQUIRE(waitpid(child, NULL, 0) == child);
}
END_TEST

static sigjmp_buf after_fault;
static void *volatile fault_address;

static void note_fault(int number, siginfo_t *fault, void *context)
{
    (void)number, (void)context;
    fault_address = fault->si_addr;
    siglongjmp(after_fault, 1);
}

/* A kernel's always do. qemu-user 7.2 passes on its own address, in its own byte order. */
static bool bus_errors_name_their_address(void)
{
    int empty = memfd_create("empty", 0);
    char *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, empty, 0);
    REQUIRE(page != MAP_FAILED);
    struct sigaction noting = {.sa_sigaction = note_fault, .sa_flags = SA_SIGINFO}, before;
    REQUIRE(sigaction(SIGBUS, &noting, &before) == 0);
    if (!sigsetjmp(after_fault, 1))
        ck_abort_msg("read %d from an empty file", *(volatile char *)page);
    REQUIRE(sigaction(SIGBUS, &before, NULL) == 0 && munmap(page, 1) == 0 && close(empty) == 0);
    return fault_address == page;
}

START_TEST(a_truncated_tail_ends_its_watch_and_spares_the_keeper)
{
    if (!bus_errors_name_their_address()) {
        fputs("skipped: a truncated tail, since SIGBUS has a wrong address here\n", stderr);
        return;
    }
    begin(-1);
    pid_t child = start_program();
    mp_keeper_program_started(child);
    while (!keeper.watches.count)
        mp_keeper_step(&keeper, -1, STEP_MS);
    REQUIRE(truncate(keeper.watches.items[0]->files.private_path, 0) == 0);
    kill_program(child);
    ck_assert(!keeper.outcomes.items[0].sealed);
    end();
}
END_TEST

SUITE("keeper", a_process_killed_before_it_is_heard_loses_nothing_and_leaves_no_tail,
      a_streamed_run_is_one_sealed_capture, a_stream_whose_reader_has_left_fails,
      the_keeper_serves_the_brake_and_no_backlog_makes_it_longer_than_its_limit,
      a_file_that_took_the_name_of_a_capture_is_left_alone,
      notes_need_the_password_and_are_kept_once_each,
      failures_count_by_message_or_by_page_until_the_process_resumes,
      the_keeper_stays_for_a_program_that_is_announced_in_the_page,
      the_page_shows_no_keeper_that_has_given_up_or_let_go,
      an_earlier_run_is_removed_once_and_only_when_the_new_one_has_begun,
      the_status_of_a_zombie_is_known_without_reaping_it,
      a_truncated_tail_ends_its_watch_and_spares_the_keeper)
