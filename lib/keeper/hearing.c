#include "lib/keeper/hearing.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/keeper/death.h"
#include "lib/keeper/resources.h"
#include "lib/session/messages.h"
#include "lib/session/presence.h"
#include "lib/tail/entry.h"

#include <errno.h>

enum { MILLISECOND = 1000000, START_PATIENCE_MS = 5000 };

/* If address space is short, the other processes' scanners make room for the new one's tail. */
static mp_watch *new_watch(mp_keeper *k, const mp_peer *process, mp_files *files)
{
    for (size_t i = 0; !mp_watch_would_fit() && i < k->watches.count; i++)
        mp_watch_drop_scanner(k->watches.items[i]);
    return MP_RESERVE(NULL, k->watches, k->watches.count + 1)
               ? mp_watch_new(process, files, k->scratch, k->funnel)
               : NULL;
}

/* So that no compaction has a child's first events without the fork before them. */
static void drain_parent(mp_keeper *k, const mp_watch *child)
{
    uint64_t parent = child->drain.tail ? child->drain.tail->search.linked_stream : 0;
    for (size_t i = 0; parent && i < k->watches.count; i++)
        if (k->watches.items[i]->drain.tail &&
            k->watches.items[i]->drain.constants.stream_id == parent)
            mp_watch_drain(k->watches.items[i]);
}

/* A new stream means that the process's earlier ones are over. */
static void start_watching(mp_keeper *k, const mp_peer *process, mp_files *files, bool linked)
{
    uint32_t pid = process->pid;
    uint64_t before_exec = 0;
    for (size_t i = 0; i < k->watches.count; i++) {
        mp_watch *old = k->watches.items[i];
        if (old->pid != pid || mp_searches_hold_open(&k->searches, old))
            continue;
        if (old->drain.tail)
            mp_watch_finish(old, mp_pid_has_ended(pid, old->pid_fd)
                                     ? mp_pid_ending(pid, old->pid_fd)
                                     : (mp_ending){MP_END_EXEC, 0, 0});
        if (old->drain.tail && !linked)
            before_exec =
                old->drain.state.end_reason == MP_END_EXEC ? old->drain.constants.stream_id : 0;
        old->over = true;
    }
    if (mp_settings_keep(k->settings)) {
        mp_keeper_settle_replacement(k, true);
        mp_recorder_start(&k->recorder, &k->run, k->pinned, k->settings);
    }
    mp_files_keep_writable(files);
    mp_watch *w = new_watch(k, process, files);
    if (!w) {
        mp_run_roster_count_unrecorded(&k->roster, 1, ENOMEM);
        return;
    }
    w->before_exec = before_exec;
    if (pid != k->run.first_pid && w->drain.tail && !w->drain.tail->search.is_forked)
        w->next_gauges = k->first_gauges = mp_monotonic_now() + MP_FIRST_GAUGES_MS * MILLISECOND;
    w->has_no_tail_on_disk = mp_settings_keep(k->settings);
    w->cgroups = &k->cgroups;
    if (mp_settings_keep(k->settings))
        drain_parent(k, w);
    k->watches.items[k->watches.count++] = w;
    mp_searches_add_watch(&k->searches, w);
    uint64_t now = k->run.origin + (mp_monotonic_now() - k->run.monotonic_origin);
    if (w->drain.tail && !k->funnel)
        mp_run_roster_enter(
            &k->roster,
            (mp_member){.stream = w->drain.constants.stream_id, .start = now, .pid = pid});
}

/* The name is the keeper's choice, since the caller has fewer rights. */
static void create_for(mp_keeper *k, int caller, uint32_t pid, mp_message *message, mp_files *files)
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

static void tend_now(mp_keeper *k, uint32_t pid)
{
    for (size_t i = 0; i < k->watches.count; i++)
        if (k->watches.items[i]->pid == pid)
            mp_watch_step(k->watches.items[i], mp_monotonic_now(),
                          MP_KEEPER_PERIOD_MS * MILLISECOND, true);
}

static void lower_rights(mp_keeper *k, const mp_peer *process, uid_t user)
{
    for (size_t i = 0; i < k->watches.count; i++) {
        mp_watch *w = k->watches.items[i];
        if (w->pid != process->pid)
            continue;
        mp_rights_lower(&w->rights, process->rights);
        mp_rights_lower(&w->rights, (mp_rights){user, process->rights.group});
    }
}

static void borrow_memory(mp_keeper *k, uint32_t pid, mp_files *files)
{
    for (size_t i = 0; i < k->watches.count; i++) {
        mp_watch *w = k->watches.items[i];
        if (w->pid == pid && w->sampler && !w->over && mp_is_in_proc(files->fd)) {
            mp_sampler_borrow(w->sampler, mp_resources_hold_if_spare(files->fd));
            files->fd = -1;
        }
    }
}

static void await_start(mp_keeper *k, uint32_t pid)
{
    k->starters[k->starters_seen++ % MOST_STARTERS] =
        (mp_starting_process){pid, mp_monotonic_now() + (uint64_t)START_PATIENCE_MS * MILLISECOND};
}

/* The sender may be in another pid namespace. Here its number then names some other process, which
 * is most likely older than mprun. */
static bool could_be_of_run(const mp_keeper *k, uint32_t pid)
{
    return !mp_pid_has_ended(pid, -1) && mp_pid_start_ticks(pid) >= k->start_ticks;
}

bool mp_keeper_awaits_start(const mp_keeper *k)
{
    uint64_t now = mp_monotonic_now();
    for (size_t i = 0; i < MOST_STARTERS; i++)
        if (now < k->starters[i].until && could_be_of_run(k, k->starters[i].pid))
            return true;
    return false;
}

static void set_replacing(mp_keeper *k, bool replacing)
{
    k->replacing = replacing;
    if (mp_presence_page)
        atomic_store(&mp_presence_page->replacing, replacing);
}

void mp_keeper_will_replace(mp_keeper *k)
{
    set_replacing(k, true);
}

void mp_keeper_settle_replacement(mp_keeper *k, bool removing)
{
    mp_name_facts facts = {k->run.origin, (uint32_t)k->run.first_pid, mp_rank_plus_one(environ)};
    char path[PATH_MAX];
    if (k->replacing && removing && mp_capture_name(path, k->pinned, &facts, 0))
        k->hooks.remove_earlier_run(path, k->run.origin);
    set_replacing(k, false);
}

static bool hear(void *context, int caller)
{
    mp_keeper *k = context;
    mp_message message;
    mp_files files;
    mp_peer process;
    errno = 0;
    bool heard = mp_message_receive(caller, &message, &files);
    if (!heard && errno == EAGAIN)
        return false;
    bool is_admitted =
        heard && (message.password == k->run.password || message.kind == MP_MESSAGE_SEARCH);
    if (is_admitted && mp_peer_identify(&process, caller)) {
        uint32_t pid = process.pid;
        if (message.kind == MP_MESSAGE_WATCH)
            start_watching(k, &process, &files, message.value != MP_LINK_NONE);
        else if (message.kind == MP_MESSAGE_CREATE && files.fd < 0 && files.tail_fd < 0)
            create_for(k, caller, pid, &message, &files);
        else if (message.kind == MP_MESSAGE_LOOK)
            tend_now(k, pid);
        else if (message.kind == MP_MESSAGE_USER)
            lower_rights(k, &process, message.value);
        else if (message.kind == MP_MESSAGE_STARTING && message.value <= INT32_MAX)
            await_start(k, message.value ? message.value : pid);
        else if (message.kind == MP_MESSAGE_MEMORY)
            borrow_memory(k, pid, &files);
        else if (message.kind == MP_MESSAGE_SEARCH)
            mp_searches_hear_caller(&k->searches, &process, mp_parse_decimal(files.path, NULL),
                                    message.value);
        else if (message.kind == MP_MESSAGE_NOTE)
            mp_notes_add(&k->notes, files.path);
        else if (message.kind == MP_MESSAGE_OMISSION)
            mp_run_roster_omit(&k->roster, files.path);
        else if (message.kind == MP_MESSAGE_LOADED)
            mp_keeper_settle_replacement(k, true);
        else if (message.kind == MP_MESSAGE_RESUMED)
            k->roster.unrecorded -= k->roster.unrecorded > 0;
        else if (message.kind == MP_MESSAGE_FAILED)
            mp_run_roster_count_unrecorded(&k->roster, 1, message.value);
    }
    mp_os_close(files.fd);
    mp_os_close(files.tail_fd);
    return true;
}

void mp_keeper_hear_all(mp_keeper *k)
{
    mp_presence_beat(mp_monotonic_now());
    if (mp_presence_page) {
        uint32_t failures = atomic_exchange(&mp_presence_page->failures, 0);
        mp_run_roster_count_unrecorded(&k->roster, failures, atomic_load(&mp_presence_page->error));
        for (size_t i = 0; i < MP_PRESENCE_STARTERS; i++) {
            uint32_t pid = atomic_exchange(&mp_presence_page->starters[i], 0);
            if (pid && pid <= INT32_MAX)
                await_start(k, pid);
        }
    }
    mp_callers_hear(&k->callers, hear, k);
}
