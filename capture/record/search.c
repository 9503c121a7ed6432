#include "capture/record/search.h"

#include "capture/base/arena_list.h"
#include "capture/base/own_memory.h"
#include "capture/record/culling.h"
#include "capture/record/halt.h"
#include "capture/record/snapshot.h"
#include "capture/stacks/native/caller.h"
#include "capture/stacks/python/interpreter.h"
#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/session/presence.h"
#include "lib/tail/asking.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    /* The least search takes a few milliseconds. So of the processes that end sooner than this,
     * only a run's first few get one unasked. */
    LONG_ENOUGH_NS = 200000000,
    SHORT_ONES_SEARCHED = 16,
    MOST_LATE_SIGNALS = 1024,
    /* Waits at marks may take 1/MARK_SHARE of the time, and this much more in a burst. */
    MARK_SHARE = 10,
    MARK_ALLOWANCE_NS = 2000000000
};

#define BIT(signal) ((uint64_t)1 << ((signal)-1))

_Thread_local volatile bool mp_is_resizing;

static mp_search_facts facts; /* guarded by the tail's state */
static _Atomic unsigned long tracer;
static _Atomic uint32_t tracer_pid, finished_pid; /* a child inherits neither fact */
static _Atomic uint64_t marks_spent_until;
static bool is_forked;

static void consent_to(unsigned long pid)
{
    syscall(SYS_prctl, PR_SET_PTRACER, pid, 0L, 0L, 0L);
}

void mp_search_note_tracer(unsigned long pid)
{
    tracer = pid;
    tracer_pid = mp_host.pid;
}

void mp_search_prepare(mp_tail *tail)
{
    const uint32_t link = mp_process.link;
    mp_search_words *words = &tail->search;
    is_forked |= link == MP_LINK_FORK;
    words->is_forked = is_forked;
    words->linked_stream =
        link == MP_LINK_FORK || link == MP_LINK_ROTATION ? mp_process.linked_stream : 0;
    mp_arena_list_locate(&facts);
    mp_snapshot_locate_detour(&facts);
    facts.resizing_offset = (uintptr_t)&mp_is_resizing - (uintptr_t)__builtin_thread_pointer();
    facts.has_python = (uintptr_t)&mp_python.identified;
    facts.dropped = (uintptr_t)&mp_host.dropped;
    words->keeper_address = mp_process.run.address;
    words->facts = (uintptr_t)&facts;
    if (mp_process.settings.no_resident)
        mp_own_memory_publish(tail);
    /* Under Yama a process that is idle could not be searched, since it could not consent then. */
    if (mp_process.settings.find_lost && tracer_pid != mp_host.pid &&
        mp_presence_is_in_sight(&mp_process.run)) {
        consent_to(mp_process.run.keeper_pid);
        mp_search_note_tracer(mp_process.run.keeper_pid);
    }
}

static void skip(mp_lane *lane, unsigned reason)
{
    uint32_t label = mp_own_label(MP_EVENT_SEARCH, MP_SEARCH_SKIPPED);
    mp_lane_publish(lane, (mp_entry){.label = label, .extra = reason});
}

bool mp_search_is_pending(void)
{
    uint32_t state = mp_output_tail ? atomic_load(&mp_output_tail->search.state) : MP_ASK_NONE;
    return state != MP_ASK_NONE && state != MP_ASK_GIVEN_UP && mp_output_is_kept();
}

/* Until the search under way is over, or at least has released the process. */
static void await_search(bool wholly, uint64_t deadline)
{
    while (mp_search_is_pending() && mp_monotonic_now() < deadline) {
        uint32_t state = atomic_load(&mp_output_tail->search.state);
        if (state == MP_ASK_NONE || (state == MP_ASK_RELEASED && !wholly))
            return;
        mp_asking_wait(&mp_output_tail->search, state);
    }
}

void mp_search_await_results(void)
{
    await_search(true, UINT64_MAX);
}

/* The process would have been gone by the time that they came, and their handlers' data is. Those
 * by which a user ends or stops it still count. */
static void drop_late_signals(uint64_t blocked_by_program)
{
    uint64_t late = ~(blocked_by_program | BIT(SIGHUP) | BIT(SIGINT) | BIT(SIGQUIT) | BIT(SIGTERM) |
                      BIT(SIGTSTP) | BIT(SIGCONT));
    for (int i = 0; i < MOST_LATE_SIGNALS; i++)
        if (syscall(SYS_rt_sigtimedwait, &late, NULL, &(struct timespec){0}, sizeof late) < 0)
            break;
}

/* Does what the searcher needs, until that lets the thread go. */
static void serve(mp_search_words *words, bool is_ending, uint64_t blocked_by_program)
{
    bool consented = false, wants_quiet = false;
    for (uint32_t state; (state = words->state) != MP_ASK_NONE && state != MP_ASK_RELEASED;) {
        if (!mp_search_is_pending()) {
            mp_asking_move(words, state, MP_ASK_GIVEN_UP);
            break;
        }
        if (state == MP_ASK_FOR_CONSENT)
            consent_to(words->searcher);
        else if (state == MP_ASK_FOR_HALT && is_ending)
            mp_halt_threads(&facts);
        else if (state == MP_ASK_FOR_SNAPSHOT)
            words->snapshot = mp_snapshot_take(words->searcher);
        consented |= state == MP_ASK_FOR_CONSENT;
        wants_quiet |= state == MP_ASK_FOR_QUIET;
        /* Any other state belongs to a later search. */
        if (state < MP_ASK_WAITING || words->asker != mp_thread.tid)
            break;
        if (state == MP_ASK_WAITING || mp_asking_move(words, state, MP_ASK_WAITING))
            mp_asking_wait(words, MP_ASK_WAITING);
    }
    if (consented)
        consent_to(tracer_pid == mp_host.pid ? tracer : 0);
    if (!is_ending)
        return;
    mp_search_await_results();
    if (wants_quiet)
        drop_late_signals(blocked_by_program);
    mp_halt_end();
}

/* Begins a search from MP_ASK_NONE, or joins one from MP_ASK_FOR_HELP. False if the state was
 * another. Signals wait, since a handler could move pointers under the search. */
static bool ask(mp_lane *lane, mp_search_origin origin, mp_search_state from,
                mp_search_occasion occasion)
{
    mp_search_words *words = &mp_output_tail->search;
    uint64_t blocked = ~(BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGSYS) | BIT(SIGTRAP) | BIT(SIGILL));
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &blocked, sizeof blocked);
    bool has_turn = mp_asking_move(words, from, MP_ASK_PREPARING);
    if (has_turn) {
        mp_culling_release_all(lane);
        mp_find_caller_roots(&facts.asker, origin);
        facts.is_ending = origin == MP_FROM_EXIT;
        words->asker = mp_thread.tid;
        words->blocked_signals = blocked;
        words->occasion = occasion;
        mp_asking_move(words, MP_ASK_PREPARING, MP_ASK_WAITING);
        bool is_heard = from != MP_ASK_NONE || mp_wake_keeper() ||
                        !mp_asking_move(words, MP_ASK_WAITING, MP_ASK_NONE);
        if (is_heard)
            serve(words, origin == MP_FROM_EXIT, blocked);
        if (!is_heard || words->state == MP_ASK_GIVEN_UP)
            skip(lane, MP_SKIPPED_NO_KEEPER);
    }
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof blocked);
    return has_turn;
}

/* A process has one search at a time. */
static void ask_in_turn(mp_lane *lane, mp_search_origin origin, mp_search_occasion occasion,
                        uint64_t deadline)
{
    do {
        await_search(true, deadline);
        if (!mp_output_is_kept() || mp_output_tail->search.state == MP_ASK_GIVEN_UP) {
            skip(lane, MP_SKIPPED_NO_KEEPER);
            return;
        }
    } while (!ask(lane, origin, MP_ASK_NONE, occasion) && mp_monotonic_now() < deadline);
}

static bool is_worth_searching(void)
{
    return mp_process.settings.find_lost || mp_host.pid == mp_process.run.first_pid ||
           mp_monotonic_now() - mp_process.stream_start >= LONG_ENOUGH_NS || !mp_presence_page ||
           atomic_fetch_add(&mp_presence_page->short_searches, 1) < SHORT_ONES_SEARCHED;
}

void mp_search_finally(mp_lane *lane, mp_search_origin origin)
{
    if (atomic_exchange(&finished_pid, mp_host.pid) == mp_host.pid)
        return;
    /* A `skipped` would make a search that is under way void. */
    mp_search_await_results();
    if (mp_process.settings.no_find_lost)
        skip(lane, MP_SKIPPED_UNWANTED);
    else if (!mp_output_is_kept())
        skip(lane, MP_SKIPPED_NO_KEEPER);
    else if (!is_worth_searching())
        skip(lane, MP_SKIPPED_BRIEF);
    else
        ask_in_turn(lane, origin, MP_AT_EXIT, UINT64_MAX);
    mp_search_await_results();
}

void mp_search_at_mark(mp_lane *lane)
{
    uint64_t start = mp_monotonic_now();
    if (!mp_process.settings.find_lost ||
        marks_spent_until > start + (uint64_t)MARK_ALLOWANCE_NS * MARK_SHARE)
        return;
    ask_in_turn(lane, MP_FROM_CALL, MP_IN_MID_RUN, start + mp_process.settings.max_pause);
    marks_spent_until =
        MP_HIGHER(marks_spent_until, start) + MARK_SHARE * (mp_monotonic_now() - start);
}

void mp_search_at_window_end(mp_lane *lane, mp_search_origin origin)
{
    uint64_t deadline = mp_monotonic_now() + mp_process.settings.max_pause;
    /* One that another thread or the keeper has begun needs the recording to go on until then. */
    await_search(false, deadline);
    if (mp_process.settings.find_lost && mp_output_tail->search.occasion != MP_AT_WINDOW_END)
        ask_in_turn(lane, origin, MP_AT_WINDOW_END, deadline);
}

void mp_search_help_if_needed(mp_lane *lane)
{
    const mp_search_words *words = &mp_output_tail->search;
    mp_snapshot_reap();
    if (words->state == MP_ASK_FOR_HELP)
        ask(lane, MP_FROM_EVENT, MP_ASK_FOR_HELP, words->occasion);
}
