#include "lib/keeper/searches.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/keeper/death.h"
#include "lib/keeper/inquiry.h"
#include "lib/keeper/resources.h"
#include "lib/keeper/search/limits.h"
#include "lib/keeper/search/searcher.h"
#include "lib/keeper/search/threads.h"
#include "lib/tail/asking.h"
#include "lib/tail/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum {
    /* Those that nobody asked for go one at a time, to stay within mprun's memory. */
    MOST_FORCED = 8,
    /* More than that may be started, only to stop the threads of processes that are exiting. */
    MOST_SEARCHERS = 128,
    /* The first process apart, they may take 1/SHARE of a core, and this much more in a burst. */
    SHARE = 32,
    ALLOWANCE_NS = 1000000000,
    MICROSECOND = 1000,
    PACKETS_PER_STEP = 16,
    SIGNAL_GRACE_NS = 500000000
};

void mp_searches_add_watch(mp_searches *all, mp_watch *w)
{
    mp_stream_tree_add(&all->streams, w);
    w->ends_with_search = all->settings->find_lost && w->drain.constants.deadline;
}

static bool publish(mp_watch *w, mp_event event)
{
    return mp_watch_publish(w, (mp_entry){.label = mp_label(0, event.type, event.kind),
                                          .address = event.address,
                                          .size = event.size,
                                          .extra = (uint32_t)event.value});
}

static bool publish_reason(mp_watch *w, unsigned reason)
{
    return publish(w,
                   (mp_event){.type = MP_EVENT_SEARCH, .kind = MP_SEARCH_SKIPPED, .value = reason});
}

static void answer(const mp_searches *all, const mp_search_task *task, unsigned reason)
{
    mp_watch *w = task->watch;
    mp_watch_drain(w);
    mp_inquiry result = {reason, w->pid, w->drain.tail->search.pause, all->run->origin, ""};
    if (!w->funnel || *all->kept_path)
        stpcpy(result.pinned, all->pinned);
    send(task->caller, &result, sizeof result, MSG_NOSIGNAL | MSG_DONTWAIT);
    mp_os_close(task->caller);
}

static void end_searcher(mp_searches *all, const mp_search_task *task)
{
    /* Until it is reaped, the number is still its own. But mprun reaps any child. */
    if (waitpid(task->searcher, NULL, WNOHANG) == 0) {
        /* One that is done may be keeping threads stopped until their process has exited. */
        if (!task->is_done)
            kill(task->searcher, SIGKILL);
        (void)MP_PUSH(NULL, all->unreaped, task->searcher);
    }
    mp_os_close(task->socket);
    uint64_t cost = task->watch->drain.tail->search.cost;
    if (!task->forced)
        all->spent_until = MP_HIGHER(all->spent_until, task->start) +
                           SHARE * MP_LOWER(cost, (uint64_t)MP_SEARCH_MOST_NS);
}

/* Removes the task. `reason` is 0 if the results are in the stream. */
static void conclude(mp_searches *all, size_t index, unsigned reason)
{
    const mp_search_task task = all->tasks.items[index];
    memmove(all->tasks.items + index, all->tasks.items + index + 1,
            (--all->tasks.count - index) * sizeof task);
    mp_watch *w = task.watch;
    if (task.searcher > 0)
        end_searcher(all, &task);
    if (reason)
        publish_reason(w, reason);
    if (task.caller >= 0)
        answer(all, &task, reason);
    w->ends_with_search &= task.occasion == MP_IN_MID_RUN;
    if (!task.start && !task.has_asker)
        return;
    mp_search_words *words = &w->drain.tail->search;
    for (int tries = 0; tries < 4 && !mp_asking_move(words, words->state, MP_ASK_NONE); tries++)
        continue;
    w->is_being_searched = false;
    /* A host that has ended its window meanwhile has left the rest to the keeper. */
    if (mp_tail_expected_ending(w->drain.tail).reason == MP_END_STOP)
        mp_watch_finish(w, (mp_ending){MP_END_STOP, 0, 0});
}

static void abandon(mp_searches *all, mp_watch *w)
{
    for (size_t i = all->tasks.count; i--;)
        if (all->tasks.items[i].watch == w)
            conclude(all, i, MP_SKIPPED_NO_KEEPER);
}

bool mp_searches_hold_open(mp_searches *all, mp_watch *w)
{
    if (w->is_being_searched && mp_tail_expected_ending(w->drain.tail).reason == MP_END_STOP)
        return true;
    abandon(all, w);
    return false;
}

void mp_searches_remove_watch(mp_searches *all, mp_watch *w)
{
    abandon(all, w);
    if (w->drain.tail)
        mp_asking_move(&w->drain.tail->search, w->drain.tail->search.state, MP_ASK_GIVEN_UP);
    mp_stream_tree_retire(&all->streams, w);
}

bool mp_searches_would_fit(const mp_watch *w, uint64_t nanoseconds)
{
    return mp_search_can_fork_within(w->living_tid, nanoseconds);
}

void mp_searches_request(mp_searches *all, mp_watch *w, mp_search_occasion occasion,
                         uint64_t max_pause, int caller)
{
    mp_search_task task = {.watch = w,
                           .occasion = occasion,
                           .max_pause = max_pause ? max_pause : all->settings->max_pause,
                           .forced = true,
                           .caller = caller,
                           .socket = -1};
    if (!w->drain.tail || !MP_PUSH(NULL, all->tasks, task))
        mp_os_close(caller);
}

static mp_watch *find_by_tail(const mp_searches *all, uint64_t inode)
{
    for (size_t i = 0; i < all->streams.streams.count; i++) {
        mp_watch *w = all->streams.streams.items[i].watch;
        if (w && !w->over && (!inode || w->files.tail_identity.inode == inode))
            return w;
    }
    return NULL;
}

void mp_searches_hear_caller(mp_searches *all, const mp_peer *caller, uint64_t tail_inode,
                             uint32_t max_pause_us)
{
    mp_watch *w = find_by_tail(all, tail_inode);
    uid_t user = caller->rights.user;
    /* Those who could stop the process anyway. */
    if (w && (!caller->foreign || !user || user == w->rights.user))
        mp_searches_request(all, w, MP_IN_MID_RUN, (uint64_t)max_pause_us * MICROSECOND,
                            fcntl(caller->socket, F_DUPFD_CLOEXEC, 0));
}

/* Others must see the keeper's sockets and pipes close when the keeper closes them. */
static void close_unneeded(const mp_search_job *job)
{
    const int always[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, job->socket, job->requests};
    size_t count = sizeof always / sizeof *always;
    int *kept = calloc(count + job->generations, sizeof *kept);
    if (!kept)
        return;
    memcpy(kept, always, sizeof always);
    for (size_t i = 0; !job->kept_path && i < job->generations; i++)
        kept[count++] = job->lineage[i].fd;
    mp_resources_close_all_but(kept, count);
    free(kept);
}

/* In its own process group, so that stopping the job does not stop it with the threads held. */
static _Noreturn void be_searcher(const mp_searches *all, const mp_search_task *task,
                                  const mp_known_stream *own, int socket)
{
    const mp_watch *w = task->watch;
    setpgid(0, 0);
    prctl(PR_SET_NAME, "mp-search");
    signal(SIGCHLD, SIG_DFL);
    MP_VECTOR(mp_ancestor) lineage = {0};
    for (const mp_known_stream *at = own; at; at = mp_stream_tree_before(&all->streams, at)) {
        mp_ancestor ancestor = {at->id,
                                w->funnel ? mp_funnel_copy(w->funnel) : mp_stream_tree_open(at)};
        if ((ancestor.fd < 0 && !*all->kept_path) || !MP_PUSH(NULL, lineage, ancestor))
            break;
    }
    mp_search_job job = {.requests = task->is_followed ? all->following->requests : -1,
                         .may_replay = task->may_replay,
                         .tail = w->drain.tail,
                         .constants = w->drain.constants,
                         .socket = socket,
                         .pid = w->pid,
                         .proc_id = mp_pid_living_thread(w->pid),
                         .shares_ids = w->drain.constants.owner.pid == w->pid,
                         .can_trace = mp_proc_id(w->pid) == w->pid,
                         .has_asker = task->has_asker,
                         .forced = task->forced,
                         .occasion = task->occasion,
                         .start = task->start,
                         .max_pause = task->max_pause,
                         .peak_rss = w->gauges.values[MP_GAUGE_RSS_PEAK],
                         .kept_path = *all->kept_path ? all->kept_path : NULL,
                         .lineage = lineage.items,
                         .generations = lineage.count,
                         .earlier_searches = own->searches};
    close_unneeded(&job);
    job.tail->search.reason = MP_SKIPPED_UNKNOWN_BLOCKS;
    if (lineage.count)
        mp_searcher_run(&job);
    _exit(0);
}

/* Chooses who is to replay. False if the search would cost too much either way. */
static bool plan(const mp_searches *all, mp_search_task *task, const mp_known_stream *own)
{
    mp_watch *w = task->watch;
    if (!task->forced && w->pid != all->run->first_pid &&
        all->spent_until > task->start + (uint64_t)ALLOWANCE_NS * SHARE)
        return false;
    const uint64_t events = mp_stream_tree_events(&all->streams, own);
    const uint64_t backlog = mp_following_backlog(all->following);
    task->is_followed = backlog < events;
    task->may_replay = true;
    if (task->forced)
        return true;
    mp_watch_read_gauges(w);
    const uint64_t bytes = w->gauges.values[MP_GAUGE_RSS_ANON];
    task->may_replay = mp_search_looks_cheap(events, bytes);
    if (task->may_replay && !task->is_followed)
        mp_following_make_room(all->following, events);
    return mp_search_looks_cheap(MP_LOWER(events, backlog), bytes);
}

/* Returns 0 or an MP_SKIPPED_*. */
static unsigned start(mp_searches *all, mp_search_task *task)
{
    mp_watch *w = task->watch;
    const mp_known_stream *own = mp_stream_tree_of(&all->streams, w);
    task->start = mp_monotonic_now();
    w->is_being_searched = true;
    if (!own)
        return MP_SKIPPED_UNKNOWN_BLOCKS;
    if (!plan(all, task, own))
        return MP_SKIPPED_TOO_COSTLY;
    int ends[2];
    if (!mp_watch_map_whole_tail(w) ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return MP_SKIPPED_NO_MEMORY;
    w->drain.tail->search.cost = MP_SEARCH_MOST_NS;
    pid_t searcher = fork();
    if (searcher == 0)
        be_searcher(all, task, own, ends[1]);
    close(ends[1]);
    if (searcher < 0) {
        close(ends[0]);
        return MP_SKIPPED_NO_MEMORY;
    }
    task->searcher = w->last_searcher = searcher;
    task->socket = ends[0];
    return 0;
}

static bool has_room(const mp_searches *all, const mp_search_task *task)
{
    size_t running = 0;
    for (size_t i = 0; i < all->tasks.count; i++) {
        const mp_search_task *other = &all->tasks.items[i];
        running += other->searcher && !other->is_early && other->forced == task->forced;
    }
    return running < (task->forced ? MOST_FORCED : 1);
}

/* A searcher's socket closes before its death lets go of the threads that it traced. */
static bool may_still_be_traced(const mp_searches *all, const mp_watch *w)
{
    for (size_t i = 0; i < all->unreaped.count; i++)
        if (all->unreaped.items[i] == w->last_searcher)
            return true;
    return false;
}

static bool may_start(const mp_searches *all, mp_search_task *task)
{
    task->is_early = !has_room(all, task);
    if (task->is_early)
        return task->is_urgent && task - all->tasks.items < MOST_SEARCHERS;
    mp_search_words *words = &task->watch->drain.tail->search;
    if (task->has_asker)
        return true;
    if (task->watch->is_being_searched || may_still_be_traced(all, task->watch) ||
        !mp_asking_move(words, MP_ASK_NONE, MP_ASK_PREPARING))
        return false;
    words->asker = 0;
    words->occasion = task->occasion;
    return mp_asking_move(words, MP_ASK_PREPARING, MP_ASK_WAITING);
}

static void begin(mp_searches *all, mp_search_task *task)
{
    mp_known_stream *own = mp_stream_tree_of(&all->streams, task->watch);
    own->searches++;
    send(task->socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    for (const mp_known_stream *at = own; at; at = mp_stream_tree_before(&all->streams, at))
        if (at->watch)
            mp_watch_drain(at->watch);
    task->has_begun = true;
    if (!task->is_early)
        send(task->socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

/* For a searcher that was started early. False if the budget has been spent meanwhile. */
static bool give_turn(mp_searches *all, mp_search_task *task, uint64_t now)
{
    task->is_early = false;
    task->start = now;
    if (!task->forced && !plan(all, task, mp_stream_tree_of(&all->streams, task->watch))) {
        task->watch->drain.tail->search.cost = 0;
        return false;
    }
    send(task->socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    return true;
}

/* True once the search is over. A searcher that ends in silence has left its reason in the tail. */
static bool hear(mp_searches *all, mp_search_task *task, unsigned *reason)
{
    uint64_t words[MP_REPORT_WORDS];
    for (int packet = 0; packet < PACKETS_PER_STEP; packet++) {
        ssize_t size = recv(task->socket, words, sizeof words, MSG_DONTWAIT);
        if (size < 0 && (errno == EAGAIN || errno == EINTR))
            return false;
        /* That error only says that the searcher left an answer unread. */
        if (size < 0 && errno == ECONNRESET)
            continue;
        *reason = task->watch->drain.tail->search.reason;
        if (size <= 0) {
            *reason = *reason ? *reason : MP_SKIPPED_NO_MEMORY;
            return true;
        }
        for (size_t i = 0; i < (size_t)size / sizeof *words; i++) {
            mp_event event = mp_reported_event(words[i]);
            bool is_search = event.type == MP_EVENT_SEARCH;
            if (!is_search && !event.kind && i + 1 < (size_t)size / sizeof *words) {
                const uint64_t referrer = event.address;
                event = mp_reported_event(words[++i]);
                event.size = referrer;
            }
            *reason = is_search && event.kind == MP_SEARCH_SKIPPED ? (unsigned)event.value
                      : publish(task->watch, event)                ? 0
                                                                   : MP_SKIPPED_UNKNOWN_BLOCKS;
            if (*reason || (is_search && event.kind == MP_SEARCH_END))
                return true;
            if (is_search)
                begin(all, task);
        }
    }
    return false;
}

/* The user must be able to end a program whose search takes long, though its signals wait. */
static bool is_told_to_end(const mp_search_task *task, uint64_t now)
{
    const uint64_t endings = 1 << (SIGINT - 1) | 1 << (SIGQUIT - 1) | 1 << (SIGTERM - 1);
    if (task->occasion != MP_AT_EXIT || now < task->start + SIGNAL_GRACE_NS)
        return false;
    const char label[] = "\nShdPnd:", *pending = strstr(task->watch->gauges.text, label);
    return pending && strtoull(pending + sizeof label - 1, NULL, 16) & endings &
                          ~task->watch->drain.tail->search.blocked_signals;
}

/* True once it is over. */
static bool advance(mp_searches *all, mp_search_task *task, uint64_t now, unsigned *reason)
{
    const mp_watch *w = task->watch;
    *reason = MP_SKIPPED_NO_KEEPER;
    if (w->over || w->drain.tail->search.state == MP_ASK_GIVEN_UP)
        return true;
    if (!task->searcher)
        return w->dead || (may_start(all, task) && (*reason = start(all, task)));
    if (is_told_to_end(task, now))
        return true;
    *reason = MP_SKIPPED_TOO_COSTLY;
    bool is_due = task->is_early && task->has_begun && has_room(all, task);
    task->is_done = (is_due && !give_turn(all, task, now)) || hear(all, task, reason);
    return task->is_done || (w->dead && (*reason = MP_SKIPPED_NO_KEEPER));
}

static void add_task_if_wanted(mp_searches *all, mp_watch *w, uint64_t now)
{
    if (!w->drain.tail || w->over || w->dead || w->is_being_searched)
        return;
    mp_search_words *words = &w->drain.tail->search;
    mp_asking_move(words, MP_ASK_GIVEN_UP, MP_ASK_NONE);
    size_t count = all->tasks.count;
    if (words->state == MP_ASK_WAITING) {
        mp_searches_request(all, w, MP_LOWER(words->occasion, MP_AT_EXIT), 0, -1);
        w->is_being_searched = all->tasks.count > count;
        if (w->is_being_searched) {
            all->tasks.items[count].has_asker = true;
            all->tasks.items[count].is_urgent =
                words->occasion == MP_AT_EXIT && mp_threads_count(w->living_tid) > 1;
            all->tasks.items[count].forced =
                all->settings->find_lost || words->occasion != MP_AT_EXIT;
        }
    } else if (w->ends_with_search && mp_watch_window_is_over(w, now)) {
        /* A process that is idle at the end of its window does not notice, and so does not ask. */
        for (size_t i = 0; i < count; i++)
            if (all->tasks.items[i].watch == w)
                return;
        mp_searches_request(all, w, MP_AT_WINDOW_END, 0, -1);
    }
}

void mp_searches_step(mp_searches *all, mp_watch *const *watches, size_t count)
{
    uint64_t now = mp_monotonic_now();
    for (size_t i = all->unreaped.count; i--;)
        if (waitpid(all->unreaped.items[i], NULL, WNOHANG) != 0)
            all->unreaped.items[i] = all->unreaped.items[--all->unreaped.count];
    for (size_t i = 0; i < count; i++)
        add_task_if_wanted(all, watches[i], now);
    /* In the order in which they came, so one that ends makes room for those that wait. */
    for (size_t i = 0; i < all->tasks.count;) {
        unsigned reason;
        if (advance(all, &all->tasks.items[i], now, &reason))
            conclude(all, i, reason);
        else
            i++;
    }
}

void mp_searches_free(mp_searches *all)
{
    for (size_t i = 0; i < all->tasks.count; i++) {
        mp_os_close(all->tasks.items[i].socket);
        mp_os_close(all->tasks.items[i].caller);
    }
    for (size_t i = 0; i < all->unreaped.count; i++)
        waitpid(all->unreaped.items[i], NULL, 0);
    MP_CLEAR(NULL, all->tasks);
    MP_CLEAR(NULL, all->unreaped);
    mp_stream_tree_free(&all->streams);
}
