#include "tools/mprun/keeper.h"

#include "libfmt/os.h"
#include "libfmt/tail/entry.h"
#include "libfmt/tail/owner.h"
#include "libsession/messages.h"
#include "tools/mprun/death.h"
#include "tools/mprun/signals.h"
#include "tools/mprun/symbols.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum {
    PERIOD_MS = 50,
    MILLISECOND = 1000000,
    START_PATIENCE_MS = 5000,
    /* Anyone can connect, and must not use up the descriptors by saying nothing. */
    MOST_SILENT_CALLERS = 256,
    /* Reading one process's gauges takes some 20 us, so this keeps them near 1% of a core. */
    GAUGE_NS_PER_PROCESS = 2000000
};

static const mp_allocator standard;

/* A slow reader of the stream must not make the keeper seem dead, or the program deaf. */
static void while_waiting(void *context)
{
    keeper *k = context;
    uint64_t now = mp_monotonic_now();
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
    k->start_ticks = start_ticks_of(0);
    k->presence = memfd_create(MP_PRESENCE_NAME, MFD_CLOEXEC);
    k->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    k->scratch = mp_os_map(sizeof *k->scratch, -1);
    k->run.keeper_pid = (uint64_t)getpid();
    k->run.keeper_proc_id = mp_proc_id((uint32_t)getpid());
    k->run.presence_fd = (uint64_t)k->presence;
    /* Anyone can list abstract sockets, so the name alone proves nothing. */
    k->run.address = mp_random_id();
    k->run.password = mp_random_id();
    k->run.streamed = stream_fd >= 0;
    struct sockaddr_un address;
    socklen_t size = mp_keeper_address(&k->run, &address);
    return k->presence >= 0 && k->listener >= 0 && k->scratch &&
           bind(k->listener, (struct sockaddr *)&address, size) == 0 &&
           listen(k->listener, SOMAXCONN) == 0 &&
           (stream_fd < 0 || (k->funnel = funnel_new(stream_fd, while_waiting, k)));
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
    if (!MP_RESERVE(&standard, k->watches, k->watches.count + 1))
        return;
    distrust_files(files);
    watch *w = watch_new(process, files, k->scratch, k->funnel);
    if (w) {
        w->before_exec = before_exec;
        k->watches.items[k->watches.count++] = w;
        files->fd = files->tail_fd = -1;
    }
}

/* The name is the keeper's choice, since the caller has fewer rights. */
static void create_for(keeper *k, int caller, uint32_t pid, mp_message *message, mp_files *files)
{
    mp_name_facts facts = {k->run.origin, pid, message->value};
    unsigned attempt = 0;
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

/* False if the message has not arrived yet. */
static bool hear(keeper *k, int caller)
{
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
        else if (message.kind == MP_MESSAGE_FAILED && ++k->unrecorded == 1)
            k->unrecorded_errno = (int)(message.value & 0xfff);
    }
    mp_os_close(files.fd);
    mp_os_close(files.tail_fd);
    return true;
}

static void hear_all(keeper *k)
{
    size_t waiting = 0;
    for (size_t i = 0; i < k->callers.count; i++) {
        if (hear(k, k->callers.items[i]) || k->callers.count - i > MOST_SILENT_CALLERS)
            close(k->callers.items[i]);
        else
            k->callers.items[waiting++] = k->callers.items[i];
    }
    k->callers.count = waiting;
    /* Bounded, so that a flood of calls does not hold up the other work. */
    for (int i = 0; i < SOMAXCONN; i++) {
        int caller = accept4(k->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (caller < 0)
            break;
        if (hear(k, caller) || !MP_PUSH(&standard, k->callers, caller))
            close(caller);
    }
}

static void wait_for_work(keeper *k, int other_fd, int most_ms)
{
    size_t count = k->watches.count + k->callers.count + 2;
    k->polled.count = MP_RESERVE(&standard, k->polled, count) ? count : 0;
    for (size_t i = 0; i < k->polled.count; i++) {
        size_t caller = i - k->watches.count;
        int fd = i < k->watches.count        ? k->watches.items[i]->pid_fd
                 : caller < k->callers.count ? k->callers.items[caller]
                 : i + 1 < count             ? k->listener
                                             : other_fd;
        k->polled.items[i] = (struct pollfd){fd, POLLIN, 0};
    }
    /* Whoever dies during the wait does so as it ends, unless the keeper itself was held up. */
    uint64_t start = mp_monotonic_now();
    bool all_alive = poll(k->polled.items, k->polled.count, 0) == 0;
    if (all_alive)
        poll(k->polled.items, k->polled.count, MP_LOWER(most_ms, PERIOD_MS));
    uint64_t end = mp_monotonic_now();
    for (size_t i = 0; all_alive && i < k->watches.count; i++)
        k->watches.items[i]->alive_until = end - start < 2 * PERIOD_MS * MILLISECOND ? end : start;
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
        if (k->embedder == 0 && awaits_symbols(file))
            symbols_append(file, k->settings->max_size);
        file->has_symbols |= awaits_symbols(file);
    }
    if (k->embedder == 0)
        _exit(0);
}

static void retire(keeper *k, watch *w)
{
    outcome result;
    watch_free(w, &result);
    bool goes_on = !result.sealed && result.ending.reason == MP_END_EXEC;
    if (goes_on) {
        /* The file is listed with its last stream. */
        free(result.path);
        result.path = NULL;
    }
    if (!MP_PUSH(&standard, k->outcomes, result))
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

static bool has_died(const keeper *k, size_t index, size_t polled_watches)
{
    const watch *w = k->watches.items[index];
    if (w->pid == k->run.first_pid && !k->program_ended)
        return false;
    if (w->pid_fd >= 0 && index < polled_watches)
        return k->polled.items[index].revents;
    return death_has_come(w->pid, w->pid_fd);
}

void keeper_step(keeper *k, int other_fd, int most_ms)
{
    wait_for_work(k, other_fd, k->scans.under_way ? 0 : most_ms);
    size_t known = k->watches.count;
    size_t polled_watches = k->polled.count ? known : 0;
    for (size_t i = 0; i < known; i++)
        k->watches.items[i]->dead = has_died(k, i, polled_watches);
    /* Only now, so that whatever a process said before it died is heard first. */
    hear_all(k);

    uint64_t gauge_period = MP_HIGHER(PERIOD_MS * MILLISECOND, known * GAUGE_NS_PER_PROCESS);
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
    bool someone_present = flock(k->presence, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    flock(k->presence, LOCK_UN);
    hear_all(k);
    return someone_present || k->watches.count || someone_is_starting(k);
}

void keeper_hand_over(keeper *k)
{
    if (k->funnel)
        funnel_abandon(k->funnel);
    k->funnel = NULL;
}

void keeper_give_up(keeper *k, int error)
{
    /* From here on a process that exits finds nobody to leave its file to. */
    shutdown(k->listener, SHUT_RDWR);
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
    for (size_t i = 0; i < k->callers.count; i++)
        close(k->callers.items[i]);
    MP_CLEAR(&standard, k->watches);
    MP_CLEAR(&standard, k->callers);
    MP_CLEAR(&standard, k->polled);
    mp_os_close(k->listener);
    mp_os_close(k->presence);
    k->listener = k->presence = -1;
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
    MP_CLEAR(&standard, k->outcomes);
    mp_os_unmap(k->scratch, sizeof *k->scratch);
}
