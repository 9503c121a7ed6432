#include "lib/keeper/keeper.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/keeper/death.h"
#include "lib/keeper/symbols.h"
#include "lib/session/messages.h"
#include "lib/session/presence.h"
#include "lib/tail/entry.h"
#include "lib/tail/owner.h"
#include "tools/mprun/replace.h"
#include "tools/mprun/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

enum {
    PERIOD_MS = 50,
    MILLISECOND = 1000000,
    START_PATIENCE_MS = 5000,
    /* Reading one process's gauges takes some 20 us, so this keeps them near 1% of a core. */
    GAUGE_NS_PER_PROCESS = 2000000,
    /* Once the program has ended, the user is waiting for the answer. */
    ROLL_CALLS_AT_THE_END = 20
};

static void beat(uint64_t now)
{
    if (mp_presence_page)
        atomic_store(&mp_presence_page->heartbeat, now);
}

/* A slow reader of the stream must not make the keeper seem dead, or the program deaf. */
static void while_waiting(void *context)
{
    keeper *k = context;
    uint64_t now = mp_monotonic_now();
    beat(now);
    for (size_t i = 0; i < k->watches.count; i++)
        watch_beat(k->watches.items[i], now);
    signals_relay();
}

static uint64_t start_ticks_of(uint32_t pid)
{
    enum { START_FIELD = 22 };
    char state;
    return mp_proc_stat_field(pid, START_FIELD, &state);
}

bool keeper_open(keeper *k, const mp_settings *settings, int stream_fd)
{
    k->settings = settings;
    k->roster.to_say = &k->notes;
    k->start_ticks = start_ticks_of(0);
    k->presence = mp_presence_create();
    k->scratch = mp_os_map(sizeof *k->scratch, -1);
    k->run.keeper_pid = (uint64_t)getpid();
    k->run.keeper_proc_id = mp_proc_id((uint32_t)getpid());
    k->run.presence_fd = (uint64_t)k->presence;
    /* Anyone can list abstract sockets, so the name alone proves nothing. */
    k->run.address = mp_random_id();
    k->run.password = mp_random_id();
    k->run.streamed = stream_fd >= 0;
    return k->presence >= 0 && k->scratch && callers_listen(&k->callers, &k->run) &&
           (stream_fd < 0 || (k->funnel = funnel_new(stream_fd, while_waiting, k)));
}

/* Recording a process matters more than what is known of the others' pages. */
static watch *new_watch(keeper *k, const peer *process, mp_files *files)
{
    for (size_t i = 0; !watch_would_fit() && i < k->watches.count; i++)
        watch_drop_scanner(k->watches.items[i]);
    return MP_RESERVE(NULL, k->watches, k->watches.count + 1)
               ? watch_new(process, files, k->scratch, k->funnel)
               : NULL;
}

/* A new stream means that the process's earlier ones are over. */
static void start_watching(keeper *k, const peer *process, mp_files *files, bool linked)
{
    uint32_t pid = process->pid;
    uint64_t before_exec = 0;
    for (size_t i = 0; i < k->watches.count; i++) {
        watch *old = k->watches.items[i];
        if (old->pid == pid && old->drain.tail)
            watch_finish(old, death_has_come(pid, old->pid_fd) ? death_cause(pid, old->pid_fd)
                                                               : (mp_ending){MP_END_EXEC, 0, 0});
        if (old->pid == pid && old->drain.tail && !linked)
            before_exec =
                old->drain.state.end_reason == MP_END_EXEC ? old->drain.constants.stream_id : 0;
        old->over |= old->pid == pid;
    }
    distrust_files(files);
    watch *w = new_watch(k, process, files);
    if (!w) {
        roster_count_unrecorded(&k->roster, 1, ENOMEM);
        return;
    }
    w->before_exec = before_exec;
    k->watches.items[k->watches.count++] = w;
    uint64_t now = k->run.origin + (mp_monotonic_now() - k->run.monotonic_origin);
    if (w->drain.tail && !k->funnel)
        roster_enter(&k->roster,
                     (mp_member){.stream = w->drain.constants.stream_id, .start = now, .pid = pid});
}

/* The name is the keeper's choice, since the caller has fewer rights. */
static void create_for(keeper *k, int caller, uint32_t pid, mp_message *message, mp_files *files)
{
    mp_name_facts facts = {k->run.origin, pid, message->value};
    unsigned attempt = (unsigned)mp_parse_decimal(files->path, NULL);
    mp_files_clear(files);
    if (k->funnel ||
        mp_files_create_capture(files, k->pinned, &facts, mp_run_file_mode(&k->run), &attempt) != 0)
        return;
    mp_files_create_tail(files, mp_tail_file_size(k->settings->minimum_lifetime));
    if (!mp_message_send(caller, message, files)) {
        mp_files_remove_tail(files);
        unlink(files->path);
    }
}

static void look_at(keeper *k, uint32_t pid)
{
    for (size_t i = 0; i < k->watches.count; i++)
        if (k->watches.items[i]->pid == pid)
            watch_tend(k->watches.items[i], mp_monotonic_now(), PERIOD_MS * MILLISECOND, true);
}

static void lower_rights(keeper *k, const peer *process, uid_t user)
{
    for (size_t i = 0; i < k->watches.count; i++) {
        watch *w = k->watches.items[i];
        if (w->pid != process->pid)
            continue;
        rights_lower(&w->rights, process->rights);
        rights_lower(&w->rights, (rights){user, process->rights.group});
    }
}

static void await_start(keeper *k, uint32_t pid)
{
    k->starters[k->starters_seen++ % MOST_STARTERS] =
        (starter){pid, mp_monotonic_now() + (uint64_t)START_PATIENCE_MS * MILLISECOND};
}

/* A pid that was meant for another namespace is most likely an old process's here. */
static bool could_be_of_run(const keeper *k, uint32_t pid)
{
    return !death_has_come(pid, -1) && start_ticks_of(pid) >= k->start_ticks;
}

static bool someone_is_starting(const keeper *k)
{
    uint64_t now = mp_monotonic_now();
    for (size_t i = 0; i < MOST_STARTERS; i++)
        if (now < k->starters[i].until && could_be_of_run(k, k->starters[i].pid))
            return true;
    return false;
}

static void set_replacing(keeper *k, bool replacing)
{
    k->replacing = replacing;
    if (mp_presence_page)
        atomic_store(&mp_presence_page->replacing, replacing);
}

void keeper_will_replace(keeper *k)
{
    set_replacing(k, true);
}

void keeper_settle_replacement(keeper *k, bool removing)
{
    mp_name_facts facts = {k->run.origin, (uint32_t)k->run.first_pid, mp_rank_plus_one(environ)};
    char path[PATH_MAX];
    if (k->replacing && removing && mp_capture_name(path, k->pinned, &facts, 0))
        replace_earlier_run(path, k->run.origin);
    set_replacing(k, false);
}

static bool hear(void *context, int caller)
{
    keeper *k = context;
    mp_message message;
    mp_files files;
    peer process;
    errno = 0;
    bool heard = mp_message_receive(caller, &message, &files);
    if (!heard && errno == EAGAIN)
        return false;
    if (heard && message.password == k->run.password && peer_identify(&process, caller)) {
        uint32_t pid = process.pid;
        if (message.kind == MP_MESSAGE_WATCH)
            start_watching(k, &process, &files, message.value != MP_LINK_NONE);
        else if (message.kind == MP_MESSAGE_CREATE && files.fd < 0 && files.tail_fd < 0)
            create_for(k, caller, pid, &message, &files);
        else if (message.kind == MP_MESSAGE_LOOK)
            look_at(k, pid);
        else if (message.kind == MP_MESSAGE_USER)
            lower_rights(k, &process, message.value);
        else if (message.kind == MP_MESSAGE_STARTING && message.value <= INT32_MAX)
            await_start(k, message.value ? message.value : pid);
        else if (message.kind == MP_MESSAGE_NOTE)
            notes_add(&k->notes, files.path);
        else if (message.kind == MP_MESSAGE_OMISSION)
            roster_omit(&k->roster, files.path);
        else if (message.kind == MP_MESSAGE_LOADED)
            keeper_settle_replacement(k, true);
        else if (message.kind == MP_MESSAGE_RESUMED)
            k->roster.unrecorded -= k->roster.unrecorded > 0;
        else if (message.kind == MP_MESSAGE_FAILED)
            roster_count_unrecorded(&k->roster, 1, message.value);
    }
    mp_os_close(files.fd);
    mp_os_close(files.tail_fd);
    return true;
}

static void hear_all(keeper *k)
{
    beat(mp_monotonic_now());
    if (mp_presence_page) {
        uint32_t failures = atomic_exchange(&mp_presence_page->failures, 0);
        roster_count_unrecorded(&k->roster, failures, atomic_load(&mp_presence_page->error));
    }
    callers_hear(&k->callers, hear, k);
}

/* poll refuses more entries than there may be descriptors, so none is left empty. */
static void add_to_poll(keeper *k, int fd)
{
    struct pollfd entry = {fd, POLLIN, 0};
    if (fd >= 0)
        (void)MP_PUSH(NULL, k->polled, entry);
}

static void wait_for_work(keeper *k, int other_fd, int most_ms)
{
    k->polled.count = 0;
    for (size_t i = 0; i < k->watches.count; i++)
        add_to_poll(k, k->watches.items[i]->pid_fd);
    for (size_t i = 0; i < k->callers.silent.count; i++)
        add_to_poll(k, k->callers.silent.items[i]);
    for (int kind = 0; kind < MP_ADDRESS_KINDS; kind++)
        add_to_poll(k, k->callers.listeners[kind]);
    add_to_poll(k, other_fd);
    /* Whoever dies during the wait does so as it ends, unless the keeper itself was held up. */
    uint64_t start = mp_monotonic_now();
    bool all_alive = poll(k->polled.items, k->polled.count, 0) == 0;
    if (all_alive)
        poll(k->polled.items, k->polled.count, MP_LOWER(most_ms, PERIOD_MS));
    uint64_t end = mp_monotonic_now();
    for (size_t i = 0; all_alive && i < k->watches.count; i++)
        if (k->watches.items[i]->pid_fd >= 0)
            k->watches.items[i]->alive_until =
                end - start < 2 * PERIOD_MS * MILLISECOND ? end : start;
}

static bool awaits_symbols(const outcome *file)
{
    return file->path && file->sealed && !file->has_symbols &&
           (file->ending.reason == MP_END_STOP || file->ending.reason == MP_END_ROTATION);
}

/* Files that close while the program runs on get their symbols soon, but not at the cost of the
 * other processes: one child at a time does all that have gathered. */
static void embed_in_background(keeper *k)
{
    if (k->embedder > 0 && waitpid(k->embedder, NULL, WNOHANG) == 0)
        return;
    outcome *files = k->outcomes.items;
    while (k->unoffered < k->outcomes.count && !awaits_symbols(&files[k->unoffered]))
        k->unoffered++;
    k->embedder = 0;
    if (k->unoffered == k->outcomes.count || (k->embedder = fork()) < 0)
        return;
    if (k->embedder == 0)
        closefrom(0);
    for (; k->unoffered < k->outcomes.count; k->unoffered++) {
        outcome *file = &files[k->unoffered];
        if (k->embedder == 0 && awaits_symbols(file)) {
            roster_append(&k->roster, file, k->settings->max_size);
            symbols_append(file, k->settings->max_size);
        }
        file->has_symbols |= awaits_symbols(file);
    }
    if (k->embedder == 0)
        _exit(0);
}

static void retire(keeper *k, watch *w)
{
    if (k->funnel && !w->has_written)
        roster_count_unrecorded(&k->roster, 1, (uint32_t)w->tail_errno);
    if (w->drain.tail)
        roster_end(&k->roster, w->drain.constants.stream_id, w->drain.state.position.time);
    outcome result;
    watch_free(w, &result);
    bool goes_on = !result.sealed && result.ending.reason == MP_END_EXEC;
    if (goes_on) {
        /* The file is listed with its last stream. */
        free(result.path);
        result.path = NULL;
    }
    if (!MP_PUSH(NULL, k->outcomes, result))
        free(result.path);
}

static void retire_all_that_are_over(keeper *k)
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

/* Call after wait_for_work. Without a pid_fd it takes a look at /proc, so that is done only every
 * `period`. */
static void find_the_dead(keeper *k, uint64_t period)
{
    uint64_t now = mp_monotonic_now();
    bool roll_call = now >= k->next_roll_call;
    if (roll_call)
        k->next_roll_call = now + period;
    for (size_t i = 0, at = 0; i < k->watches.count; i++) {
        watch *w = k->watches.items[i];
        bool is_first = w->pid == k->run.first_pid;
        if (at < k->polled.count && k->polled.items[at].fd == w->pid_fd) {
            w->dead = k->polled.items[at++].revents;
        } else if (roll_call || is_first) {
            w->dead = death_has_come(w->pid, w->pid_fd);
            w->alive_until = w->dead ? w->alive_until : now;
        }
        w->dead &= !is_first || k->program_ended;
    }
}

void keeper_step(keeper *k, int other_fd, int most_ms)
{
    uint64_t gauge_period =
        MP_HIGHER(PERIOD_MS * MILLISECOND, k->watches.count * GAUGE_NS_PER_PROCESS);
    wait_for_work(k, other_fd, k->scans.under_way ? 0 : most_ms);
    find_the_dead(k, k->program_ended ? gauge_period / ROLL_CALLS_AT_THE_END : gauge_period);
    /* Only now, so that whatever a process said before it died is heard first. */
    hear_all(k);

    for (size_t i = 0; i < k->watches.count; i++) {
        watch *w = k->watches.items[i];
        if (!w->dead)
            watch_tend(w, mp_monotonic_now(), gauge_period, false);
        else if (w->pid == k->run.first_pid)
            watch_finish(w, death_from_status(k->program_status));
        else
            watch_finish(w, death_cause(w->pid, w->pid_fd));
    }
    if (!k->settings->no_resident)
        scans_step(&k->scans, k->watches.items, k->watches.count);
    retire_all_that_are_over(k);
    embed_in_background(k);
}

void keeper_program_ended(keeper *k, int status)
{
    k->program_ended = true;
    k->next_roll_call = 0;
    k->program_status = status;
}

bool keeper_is_init(void)
{
    return getpid() == 1;
}

void keeper_kill_the_rest(keeper *k)
{
    for (hear_all(k); k->watches.count; keeper_step(k, -1, PERIOD_MS)) {
        for (size_t i = 0; i < k->watches.count; i++) {
            watch *w = k->watches.items[i];
            if (!death_has_come(w->pid, w->pid_fd) && kill((pid_t)w->pid, SIGKILL) != 0)
                w->over |= errno == EPERM;
        }
    }
}

bool keeper_is_needed(keeper *k)
{
    bool someone_present = mp_presence_is_held(k->presence);
    hear_all(k);
    return someone_present || k->watches.count || someone_is_starting(k);
}

void keeper_hand_over(keeper *k)
{
    callers_hand_over(&k->callers);
    if (k->funnel)
        funnel_abandon(k->funnel);
    k->funnel = NULL;
}

void keeper_give_up(keeper *k, int error)
{
    /* From here on a process that exits finds nobody to leave its file to. */
    callers_refuse(&k->callers);
    keeper_step(k, -1, 0);
    for (size_t i = 0; i < k->watches.count; i++) {
        watch *w = k->watches.items[i];
        if (k->funnel)
            watch_finish(w, (mp_ending){MP_END_WRITE_ERROR, (uint32_t)error, 0});
        else if (w->drain.tail && mp_tail_expected_ending(w->drain.tail).reason == MP_END_EXIT)
            watch_finish(w, (mp_ending){MP_END_UNKNOWN, 0, 0});
        else
            watch_beat(w, 0);
    }
    retire_all_that_are_over(k);
}

void keeper_let_go(keeper *k)
{
    for (size_t i = 0; i < k->watches.count; i++)
        watch_free(k->watches.items[i], NULL);
    MP_CLEAR(NULL, k->watches);
    MP_CLEAR(NULL, k->polled);
    callers_close(&k->callers);
    mp_os_close(k->presence);
    k->presence = -1;
    if (k->embedder > 0)
        waitpid(k->embedder, NULL, 0);
    k->embedder = 0;
}

void keeper_close(keeper *k)
{
    keeper_let_go(k);
    if (k->funnel)
        funnel_abandon(k->funnel);
    for (size_t i = 0; i < k->outcomes.count; i++)
        free(k->outcomes.items[i].path);
    MP_CLEAR(NULL, k->outcomes);
    roster_free(&k->roster);
    mp_os_unmap(k->scratch, sizeof *k->scratch);
}
