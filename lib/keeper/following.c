#include "lib/keeper/following.h"

#include "lib/base/clock.h"
#include "lib/base/hash.h"
#include "lib/base/os.h"
#include "lib/keeper/resources.h"
#include "lib/keeper/search/limits.h"
#include "lib/tail/owner.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    /* A follower, and each order, must be worth its cost, which grows with the files. */
    EVENTS_TO_START = 100000,
    EVENTS_TO_START_PER_STREAM = 2000,
    MOST_STREAMS_TO_START = 4096, /* a follower of more would soon be past its bound on memory */
    EVENTS_PER_ORDER = 20000,
    EVENTS_PER_ORDER_PER_STREAM = 200,
    PERIOD_NS = 40000000,
    /* For a new process to announce itself, and a thread to publish what it has stamped. */
    LAG_NS = 60000000,
    /* After a failure the next follower starts from the beginning, once the run has this many times
     * the events, and with that many times the lag. So little work is wasted in all. */
    BACKOFF = 4,
    MOST_LAG_DOUBLINGS = 6,
    SEARCHER_BYTES_PER_EVENT = 32, /* if each one leaves a live block */
    NAP_MS = 100
};

void mp_following_init(mp_following *f, const mp_settings *settings, const mp_run *run,
                       const mp_stream_tree *streams)
{
    f->settings = settings;
    f->run = run;
    f->streams = streams;
}

static bool is_tended(mp_watch *w)
{
    return w->drain.tail && mp_watch_map_whole_tail(w) && mp_drain_refresh(&w->drain);
}

static uint64_t count_events(const mp_following *f, mp_watch *const *watches, size_t count)
{
    uint64_t events = f->streams->retired_events;
    for (size_t i = 0; i < count; i++)
        events += is_tended(watches[i]) ? watches[i]->drain.state.position.event : 0;
    return events;
}

/* A stream's times never step back. But an end, once expected, takes the time of the last event. */
static uint64_t complete_until(const mp_watch *w, uint64_t lag)
{
    const mp_drain_state *state = &w->drain.state;
    const bool is_written = atomic_load(&w->drain.tail->written) >= state->generation;
    const uint64_t latest = is_written ? state->position.time : state->fallback_position.time;
    if (w->drained_at < lag || mp_tail_expected_ending(w->drain.tail).reason != MP_END_UNKNOWN)
        return latest;
    return MP_HIGHER(latest, mp_tick_time(&w->drain.constants, w->drained_at - lag));
}

/* Call right after count_events. */
static uint64_t all_complete_until(const mp_following *f, mp_watch *const *watches, size_t count,
                                   uint64_t now)
{
    const uint64_t lag = (uint64_t)LAG_NS << MP_LOWER(2 * f->failures, MOST_LAG_DOUBLINGS);
    const uint64_t elapsed = now - f->run->monotonic_origin;
    uint64_t until = f->run->origin + elapsed - MP_LOWER(elapsed, lag);
    for (size_t i = 0; i < count; i++)
        if (watches[i]->drain.tail)
            until = MP_LOWER(until, complete_until(watches[i], lag));
    return until;
}

/* It must not keep the keeper's sockets open, nor the space of tails that are removed. Its priority
 * stays, since a process may stand still for it; but it takes no core from one when it wakes. */
static _Noreturn void be_follower(const mp_following *f, mp_watch *const *watches, size_t count,
                                  int orders, int requests)
{
    prctl(PR_SET_NAME, "mp-follow");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (sched_getscheduler(0) != SCHED_IDLE)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    mp_memory_give_way(0);
    for (size_t i = 0; i < count; i++)
        mp_os_unmap(watches[i]->drain.tail, watches[i]->mapped);
    mp_resources_close_all_but((int[]){STDERR_FILENO, orders, requests}, 3);
    mp_follower_run(&(mp_follower_job){orders, requests, f->progress, f->settings});
}

static void release(mp_following *f)
{
    mp_os_close(f->orders);
    mp_os_close(f->requests);
    if (f->progress != MAP_FAILED)
        munmap(f->progress, sizeof *f->progress);
    f->follower = 0;
}

static bool start(mp_following *f, mp_watch *const *watches, size_t count)
{
    const int type = SOCK_SEQPACKET | SOCK_CLOEXEC;
    int orders[] = {-1, -1}, requests[] = {-1, -1};
    f->progress =
        mmap(NULL, sizeof *f->progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const bool is_ready = f->progress != MAP_FAILED && socketpair(AF_UNIX, type, 0, orders) == 0 &&
                          socketpair(AF_UNIX, type, 0, requests) == 0;
    if (is_ready)
        atomic_store(&f->progress->spare, UINT64_MAX);
    f->follower = is_ready ? fork() : -1;
    if (f->follower == 0)
        be_follower(f, watches, count, orders[1], requests[1]);
    mp_os_close(orders[1]);
    mp_os_close(requests[1]);
    f->orders = orders[0];
    f->requests = requests[0];
    f->streams_told = 0;
    f->until = f->events_told = 0;
    if (f->follower < 0)
        release(f);
    return f->follower;
}

/* Until it is reaped, the number is still its own. But mprun reaps any child, and the follower's
 * socket stays open for as long as it lives. */
static bool is_alive(const mp_following *f)
{
    return poll(&(struct pollfd){f->orders, 0, 0}, 1, 0) == 0;
}

static bool is_stopped(const mp_following *f)
{
    char state = 0;
    mp_proc_stat_field((uint32_t)f->follower, MP_STAT_STATE, &state);
    return state == 'T' || state == 't';
}

static void dismiss(mp_following *f)
{
    if (!f->follower)
        return;
    if (waitpid(f->follower, NULL, WNOHANG) == 0) {
        if (is_alive(f))
            kill(f->follower, SIGKILL);
        (void)MP_PUSH(NULL, f->unreaped, f->follower);
    }
    release(f);
}

static void back_off(mp_following *f)
{
    dismiss(f);
    f->events_at_failure = f->events;
    f->failures++;
}

static bool order(const mp_following *f, mp_follower_order_kind kind, uint64_t time,
                  const char *path)
{
    mp_follower_order packet;
    packet.kind = kind;
    packet.time = time;
    const size_t size = (size_t)(stpcpy(packet.path, path) + 1 - (char *)&packet);
    return send(f->orders, &packet, size, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

/* False if the socket is full. */
static bool tell_files(mp_following *f)
{
    while (f->streams_told < f->streams->streams.count &&
           order(f, MP_FOLLOW_FILE, 0, f->streams->streams.items[f->streams_told].path))
        f->streams_told++;
    return f->streams_told == f->streams->streams.count;
}

/* The follower opens files by name, and another user could have a name lead anywhere. */
static bool can_be_followed(mp_watch *const *watches, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (watches[i]->funnel || watches[i]->foreign || watches[i]->rights.user)
            return false;
    return true;
}

static bool is_worth_starting(const mp_following *f, uint64_t events)
{
    const uint64_t streams = f->streams->streams.count;
    return events >= BACKOFF * f->events_at_failure && streams <= MOST_STREAMS_TO_START &&
           events >= EVENTS_TO_START + streams * EVENTS_TO_START_PER_STREAM;
}

void mp_following_step(mp_following *f, mp_watch *const *watches, size_t count)
{
    for (size_t i = f->unreaped.count; i--;)
        if (waitpid(f->unreaped.items[i], NULL, WNOHANG) != 0)
            f->unreaped.items[i] = f->unreaped.items[--f->unreaped.count];
    if (!f->is_wanted || !(f->is_wanted = can_be_followed(watches, count))) {
        dismiss(f);
        return;
    }
    if (f->follower)
        tell_files(f);
    const uint64_t now = mp_monotonic_now();
    if (now < f->next_step)
        return;
    f->next_step = now + PERIOD_NS;
    const uint64_t events = f->events = count_events(f, watches, count);
    if (f->follower ? !is_alive(f) : is_worth_starting(f, events) && !start(f, watches, count))
        back_off(f);
    const uint64_t due = f->events_told + EVENTS_PER_ORDER +
                         (uint64_t)f->streams->streams.count * EVENTS_PER_ORDER_PER_STREAM;
    if (!f->follower || !tell_files(f) || events < due)
        return;
    const uint64_t until = all_complete_until(f, watches, count, now);
    if (until > f->until && order(f, MP_FOLLOW_UNTIL, until, "")) {
        f->until = until;
        f->events_told = events;
    }
}

uint64_t mp_following_backlog(const mp_following *f)
{
    /* Each process that exits would wait out its searcher's patience with one that is stopped. */
    const bool answers = f->follower && is_alive(f) && !is_stopped(f);
    const uint64_t done = answers ? atomic_load(&f->progress->events) : 0;
    return done ? f->events - MP_LOWER(f->events, done) : UINT64_MAX;
}

void mp_following_make_room(mp_following *f, uint64_t events)
{
    if (f->follower && events > EVENTS_TO_START &&
        events > atomic_load(&f->progress->spare) / SEARCHER_BYTES_PER_EVENT)
        back_off(f);
}

void mp_following_catch_up(mp_following *f)
{
    if (f->follower && !(tell_files(f) && order(f, MP_FOLLOW_UNTIL, UINT64_MAX, "")))
        dismiss(f);
}

/* False if the follower is stopped. */
static bool await(const mp_following *f, short events)
{
    while (poll(&(struct pollfd){f->orders, events, 0}, 1, NAP_MS) <= 0)
        if (is_stopped(f))
            return false;
    return true;
}

static ssize_t fetch_report(mp_following *f, mp_follower_report *report)
{
    while (!order(f, MP_FOLLOW_REPORT, UINT64_MAX, ""))
        if (errno != EAGAIN || !await(f, POLLOUT))
            return -1;
    return await(f, POLLIN) ? recv(f->orders, report, sizeof *report, 0) : -1;
}

bool mp_following_totals(mp_following *f, const mp_outcome *files, size_t count, mp_totals *totals)
{
    static mp_follower_report report;
    uint64_t expected = 0;
    for (size_t i = 0; f->follower && i < count; i++) {
        /* The follower has read, or is stuck in, whatever took the file's name. */
        if (mp_outcome_is_displaced(&files[i]))
            return false;
        expected += files[i].path ? mp_hash(files[i].path, strlen(files[i].path)) : 0;
    }
    const ssize_t size = f->follower ? fetch_report(f, &report) : -1;
    if (size <= 0 || report.files != expected)
        return false;
    *totals = report.totals;
    for (const char *text = report.omissions; text < (char *)&report + size;
         text += strlen(text) + 1)
        mp_coverage_omit(&totals->coverage, MP_NOTE_PROCESS, "%s", text);
    return true;
}

void mp_following_end(mp_following *f)
{
    f->is_wanted = false;
    dismiss(f);
    for (size_t i = 0; i < f->unreaped.count; i++)
        waitpid(f->unreaped.items[i], NULL, 0);
    MP_CLEAR(NULL, f->unreaped);
}
