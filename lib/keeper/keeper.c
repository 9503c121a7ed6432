#include "lib/keeper/keeper.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/heap/out_of_memory.h"
#include "lib/keeper/death.h"
#include "lib/keeper/parity.h"
#include "lib/keeper/resources.h"
#include "lib/keeper/symbols.h"
#include "lib/session/presence.h"
#include "lib/tail/entry.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum {
    MILLISECOND = 1000000,
    /* Reading one process's gauges takes some 20 us, so this keeps them near 1% of a core. */
    GAUGE_NS_PER_PROCESS = 2000000,
    /* Once the program has ended the user is waiting, so deaths are polled this much more often. */
    FINAL_POLL_FACTOR = 20
};

/* A slow reader of the stream must not make the keeper seem dead, or hold back signals. */
static bool while_waiting(void *context)
{
    mp_keeper *k = context;
    uint64_t now = mp_monotonic_now();
    mp_presence_beat(now);
    for (size_t i = 0; i < k->watches.count; i++)
        mp_watch_heartbeat(k->watches.items[i], now);
    k->hooks.waiting();
    return k->hooks.interrupted();
}

void mp_keeper_init(mp_keeper *k, mp_keeper_hooks hooks)
{
    *k = (mp_keeper){
        .run = mp_run_new(), .hooks = hooks, .callers.listeners = {-1, -1}, .presence = -1};
}

bool mp_keeper_open(mp_keeper *k, const mp_settings *settings, int stream_fd)
{
    k->settings = settings;
    k->searches = (mp_searches){.settings = settings,
                                .run = &k->run,
                                .pinned = k->pinned,
                                .kept_path = k->recorder.path,
                                .following = &k->following};
    mp_following_init(&k->following, settings, &k->run, &k->searches.streams);
    k->roster.to_say = &k->notes;
    k->start_ticks = mp_pid_start_ticks(0);
    mp_gauges own = {0};
    mp_gauges_read(&own, 0);
    k->earlier_highest_rss = own.values[MP_GAUGE_RSS_PEAK]; /* the program begins as our copy */
    k->presence = mp_presence_create();
    k->scratch = mp_os_map(sizeof *k->scratch, -1);
    /* Or each searcher's fork would make the keeper fault on all of it again. */
    if (k->scratch)
        madvise(k->scratch, sizeof *k->scratch, MADV_WIPEONFORK);
    k->run.keeper_pid = (uint64_t)getpid();
    k->run.keeper_proc_id = mp_proc_id((uint32_t)getpid());
    k->run.presence_fd = (uint64_t)k->presence;
    /* Anyone can list abstract sockets, so the name alone proves nothing. */
    k->run.address = mp_random_id();
    k->run.password = mp_random_id();
    bool keeps = mp_settings_keep(settings);
    if (keeps && (stream_fd = mp_recorder_prepare(&k->recorder)) < 0)
        return false;
    k->run.streamed = stream_fd >= 0;
    if (k->presence < 0 || !k->scratch || !mp_callers_listen(&k->callers, &k->run))
        return false;
    if (stream_fd >= 0 && (k->funnel = mp_funnel_new(stream_fd, keeps ? 0 : settings->parity,
                                                     !keeps, while_waiting, k)))
        mp_funnel_obey(k->funnel, k->recorder.brake);
    return stream_fd < 0 || k->funnel;
}

/* poll refuses more entries than there may be descriptors, so none is left empty. */
static void add_to_poll(mp_keeper *k, int fd)
{
    struct pollfd entry = {fd, POLLIN, 0};
    if (fd >= 0)
        (void)MP_PUSH(NULL, k->polled, entry);
}

static void wait_for_work(mp_keeper *k, int other_fd, int most_ms)
{
    k->polled.count = 0;
    for (size_t i = 0; i < k->watches.count; i++)
        add_to_poll(k, k->watches.items[i]->pid_fd);
    for (size_t i = 0; i < k->callers.silent.count; i++)
        add_to_poll(k, k->callers.silent.items[i]);
    for (int kind = 0; kind < MP_ADDRESS_KINDS; kind++)
        add_to_poll(k, k->callers.listeners[kind]);
    for (size_t i = 0; i < k->searches.tasks.count; i++)
        add_to_poll(k, k->searches.tasks.items[i].socket);
    add_to_poll(k, other_fd);
    /* A death ends the wait at once, so every process lived until the wait ended. That does not
     * hold if the keeper itself was stopped, which shows as a wait that took too long. */
    uint64_t start = mp_monotonic_now();
    bool all_alive = poll(k->polled.items, k->polled.count, 0) == 0;
    if (all_alive)
        poll(k->polled.items, k->polled.count, MP_LOWER(most_ms, MP_KEEPER_PERIOD_MS));
    uint64_t end = mp_monotonic_now();
    for (size_t i = 0; all_alive && i < k->watches.count; i++)
        if (k->watches.items[i]->pid_fd >= 0)
            k->watches.items[i]->alive_until =
                end - start < 2 * MP_KEEPER_PERIOD_MS * MILLISECOND ? end : start;
}

static bool awaits_symbols(const mp_outcome *file)
{
    return file->path && file->sealed && !file->has_symbols &&
           (file->ending.reason == MP_END_STOP || file->ending.reason == MP_END_ROTATION);
}

/* Files that close while the program runs on get their symbols soon, but not at the cost of the
 * other processes: one child at a time does all that have gathered. */
static void embed_in_background(mp_keeper *k)
{
    if (k->embedder > 0 && waitpid(k->embedder, NULL, WNOHANG) == 0)
        return;
    mp_outcome *files = k->outcomes.items;
    while (k->first_unembedded < k->outcomes.count && !awaits_symbols(&files[k->first_unembedded]))
        k->first_unembedded++;
    k->embedder = 0;
    if (k->first_unembedded == k->outcomes.count || (k->embedder = fork()) < 0)
        return;
    if (k->embedder == 0)
        mp_symbols_close_others();
    for (; k->first_unembedded < k->outcomes.count; k->first_unembedded++) {
        mp_outcome *file = &files[k->first_unembedded];
        if (k->embedder == 0 && awaits_symbols(file)) {
            mp_run_roster_append(&k->roster, file, k->settings);
            mp_append_symbols(file, k->settings);
        }
        file->has_symbols |= awaits_symbols(file);
    }
    if (k->embedder == 0)
        _exit(0);
}

static void retire(mp_keeper *k, mp_watch *w)
{
    if (k->funnel && !w->has_written)
        mp_run_roster_count_unrecorded(&k->roster, 1, (uint32_t)w->tail_errno);
    if (w->drain.tail)
        mp_run_roster_end(&k->roster, w->drain.constants.stream_id, w->drain.state.position.time);
    k->earlier_highest_rss = MP_HIGHER(k->earlier_highest_rss, mp_watch_peak_bound(w));
    mp_searches_remove_watch(&k->searches, w);
    if (w->was_out_of_memory)
        mp_notes_add(&k->notes, mp_out_of_memory(w->pid, w->cgroup.limit).text);
    mp_outcome result;
    mp_watch_free(w, &result);
    bool goes_on = !result.sealed && result.ending.reason == MP_END_EXEC;
    if (goes_on) {
        /* The file is listed with its last stream. */
        free(result.path);
        result.path = NULL;
    }
    if (!MP_PUSH(NULL, k->outcomes, result))
        free(result.path);
}

static void retire_all_that_are_over(mp_keeper *k)
{
    size_t kept = 0;
    for (size_t i = 0; i < k->watches.count; i++) {
        if (k->watches.items[i]->over)
            retire(k, k->watches.items[i]);
        else
            k->watches.items[kept++] = k->watches.items[i];
    }
    k->watches.count = kept;
}

/* Call after wait_for_work. Without a pid_fd that takes a reading of /proc, so it is done only
 * every `period`. */
static void find_ended_processes(mp_keeper *k, uint64_t period)
{
    uint64_t now = mp_monotonic_now();
    bool poll_is_due = now >= k->next_death_poll;
    if (poll_is_due)
        k->next_death_poll = now + period;
    for (size_t i = 0, at = 0; i < k->watches.count; i++) {
        mp_watch *w = k->watches.items[i];
        bool is_first = w->pid == k->run.first_pid;
        if (at < k->polled.count && k->polled.items[at].fd == w->pid_fd) {
            w->dead = k->polled.items[at++].revents;
        } else if (poll_is_due || is_first) {
            w->dead = mp_pid_has_ended(w->pid, w->pid_fd);
            w->alive_until = w->dead ? w->alive_until : now;
        }
        w->dead &= !is_first || k->program_ended;
    }
}

/* What the first process's children and earlier programs may have reached. */
static uint64_t highest_rss_of_others(const mp_keeper *k, const mp_watch *first)
{
    const mp_settings *s = k->settings;
    if (s->only || s->no_children || s->no_resident || s->paused || s->delay || s->start_above ||
        k->roster.unrecorded)
        return UINT64_MAX;
    uint64_t highest = k->earlier_highest_rss;
    for (size_t i = 0; i < k->watches.count; i++)
        if (k->watches.items[i] != first)
            highest = MP_HIGHER(highest, mp_watch_peak_bound(k->watches.items[i]));
    return highest;
}

/* A kill often comes in the middle of a steep rise, of which the last reading has missed much. */
static void finish_program(mp_keeper *k, mp_watch *w)
{
    if (WIFSIGNALED(k->program_status) && k->program_highest_rss > highest_rss_of_others(k, w))
        mp_watch_raise_peak(w, k->program_highest_rss);
    mp_watch_finish(w, mp_ending_from_status(k->program_status));
}

void mp_keeper_step(mp_keeper *k, int other_fd, int most_ms)
{
    uint64_t gauge_period =
        MP_HIGHER(MP_KEEPER_PERIOD_MS * MILLISECOND, k->watches.count * GAUGE_NS_PER_PROCESS);
    if (k->first_gauges > mp_monotonic_now())
        most_ms = MP_LOWER(most_ms, MP_FIRST_GAUGES_MS);
    for (size_t i = 0; i < k->watches.count; i++)
        most_ms = mp_relief_wait(&k->watches.items[i]->relief, most_ms);
    wait_for_work(k, other_fd, k->scans.under_way ? 0 : mp_samples_wait(&k->samples, most_ms));
    find_ended_processes(k, k->program_ended ? gauge_period / FINAL_POLL_FACTOR : gauge_period);
    /* Only now, so that whatever a process said before it died is heard first. */
    mp_keeper_hear_all(k);
    mp_following_step(&k->following, k->watches.items, k->watches.count);
    mp_searches_step(&k->searches, k->watches.items, k->watches.count);

    if (!k->settings->no_resident)
        mp_samples_step(&k->samples, k->watches.items, k->watches.count, k->settings);
    for (size_t i = 0; i < k->watches.count; i++) {
        mp_watch *w = k->watches.items[i];
        if (!w->dead)
            mp_watch_step(w, mp_monotonic_now(), gauge_period, false);
        else if (w->pid == k->run.first_pid)
            finish_program(k, w);
        else
            mp_watch_finish(w, mp_pid_ending(w->pid, w->pid_fd));
        mp_watch_add_parity(w, k->settings->parity);
    }
    if (!k->settings->no_resident)
        mp_scans_step(&k->scans, k->watches.items, k->watches.count);
    retire_all_that_are_over(k);
    embed_in_background(k);
}

bool mp_keeper_is_searching(const mp_keeper *k)
{
    return k->searches.tasks.count;
}

void mp_keeper_program_started(pid_t program)
{
    mp_catch_truncated_tails(program);
    mp_resources_raise_limits();
}

void mp_keeper_program_ended(mp_keeper *k, int status, uint64_t highest_rss)
{
    k->program_ended = true;
    k->next_death_poll = 0;
    k->program_status = status;
    k->program_highest_rss = highest_rss;
}

bool mp_keeper_is_init(void)
{
    return getpid() == 1;
}

void mp_keeper_kill_the_rest(mp_keeper *k)
{
    for (mp_keeper_hear_all(k); k->watches.count; mp_keeper_step(k, -1, MP_KEEPER_PERIOD_MS)) {
        for (size_t i = 0; i < k->watches.count; i++) {
            mp_watch *w = k->watches.items[i];
            if (!mp_pid_has_ended(w->pid, w->pid_fd) && kill((pid_t)w->pid, SIGKILL) != 0)
                w->over |= errno == EPERM;
        }
    }
}

bool mp_keeper_is_needed(mp_keeper *k)
{
    bool someone_present = mp_presence_is_held(k->presence);
    mp_keeper_hear_all(k);
    return someone_present || k->watches.count || mp_keeper_awaits_start(k);
}

void mp_keeper_hand_over(mp_keeper *k)
{
    mp_callers_hand_over(&k->callers);
    if (k->funnel)
        mp_funnel_abandon(k->funnel);
    k->funnel = NULL;
}

void mp_keeper_give_up(mp_keeper *k, int error)
{
    /* From here on a process that exits finds nobody to leave its file to. */
    mp_callers_refuse(&k->callers);
    mp_keeper_step(k, -1, 0);
    for (size_t i = 0; i < k->watches.count; i++) {
        mp_watch *w = k->watches.items[i];
        if (k->funnel)
            mp_watch_finish(w, (mp_ending){MP_END_WRITE_ERROR, (uint32_t)error, 0});
        else if (w->drain.tail && mp_tail_expected_ending(w->drain.tail).reason == MP_END_EXIT)
            mp_watch_finish(w, (mp_ending){MP_END_UNKNOWN, 0, 0});
        else
            mp_watch_heartbeat(w, 0);
    }
    retire_all_that_are_over(k);
}

void mp_keeper_let_go(mp_keeper *k)
{
    mp_following_catch_up(&k->following);
    mp_searches_free(&k->searches);
    for (size_t i = 0; i < k->watches.count; i++)
        mp_watch_free(k->watches.items[i], NULL);
    MP_CLEAR(NULL, k->watches);
    MP_CLEAR(NULL, k->polled);
    mp_callers_close(&k->callers);
    mp_os_close(k->presence);
    k->presence = -1;
    if (k->embedder > 0)
        waitpid(k->embedder, NULL, 0);
    k->embedder = 0;
}

void mp_keeper_close(mp_keeper *k)
{
    mp_following_end(&k->following);
    mp_keeper_let_go(k);
    if (k->funnel)
        mp_funnel_abandon(k->funnel);
    for (size_t i = 0; i < k->outcomes.count; i++)
        free(k->outcomes.items[i].path);
    MP_CLEAR(NULL, k->outcomes);
    mp_run_roster_free(&k->roster);
    mp_notes_free(&k->notes);
    mp_cgroups_free(&k->cgroups);
    mp_os_unmap(k->scratch, sizeof *k->scratch);
}
