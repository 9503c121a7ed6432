#include "lib/keeper/search/freeze.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/keeper/attach/status.h"
#include "lib/keeper/running/tasks.h"
#include "lib/keeper/search/detour.h"
#include "lib/keeper/search/limits.h"
#include "lib/tail/asking.h"
#include "lib/tail/space.h"

#include <dirent.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/stat.h>

enum {
    STOP_PATIENCE_NS = 2000000000,
    HELP_PATIENCE_NS = 2000000000,
    TRANSFER_PATIENCE_NS = 200000000,
    EXIT_PATIENCE_NS = 2000000000,
    MOST_STOPS = 20,
    MOST_OPENINGS = 500,
    NAP_NS = 200000,
    MOST_HALTED = 1 << 16
};
#define LONGEST_REQUEST_NS UINT64_C(30000000000)

static mp_search_words *words_of(const mp_frozen_process *p)
{
    return &p->job->tail->search;
}

static bool is_exiting(const mp_frozen_process *p)
{
    return p->job->occasion == MP_AT_EXIT;
}

/* Not so at Python's shutdown, after which the other threads may have work to do. */
static bool is_ending(const mp_frozen_process *p)
{
    return is_exiting(p) && p->facts.is_ending;
}

static unsigned reason_for(int error, unsigned otherwise)
{
    return !error ? 0 : error == ENOMEM ? MP_SKIPPED_NO_MEMORY : otherwise;
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

static bool await_asker(const mp_frozen_process *p, mp_search_state state, uint64_t patience)
{
    uint64_t deadline = mp_monotonic_now() + patience;
    while (atomic_load(&words_of(p)->state) == state && mp_monotonic_now() < deadline)
        mp_asking_wait(words_of(p), state);
    return atomic_load(&words_of(p)->state) == MP_ASK_WAITING;
}

typedef struct {
    uint32_t process, inner_id, found;
} thread_query;

static bool try_thread(void *context, uint32_t task)
{
    thread_query *query = context;
    if (mp_task_inner_id(query->process, task) == query->inner_id)
        query->found = task;
    return query->found == MP_NOT_IN_PROC;
}

static uint32_t find_asker(const mp_frozen_process *p)
{
    uint32_t tid = words_of(p)->asker;
    if (p->job->shares_ids && p->job->can_trace)
        return tid;
    thread_query query = {p->job->proc_id, tid, MP_NOT_IN_PROC};
    if (tid)
        mp_tasks_visit(query.process, try_thread, &query);
    return query.found;
}

/* Has the waiting thread do something. False if there is none, or if it has given up. */
static bool request(const mp_frozen_process *p, mp_search_state need)
{
    return p->asker && p->asker != MP_NOT_IN_PROC && !mp_thread_has_own_filter(p->asker) &&
           mp_asking_move(words_of(p), MP_ASK_WAITING, need) &&
           await_asker(p, need, LONGEST_REQUEST_NS);
}

/* Waits for the process's next event, in which a thread becomes the asker. */
static bool get_help(mp_frozen_process *p)
{
    if (p->asker || !mp_asking_move(words_of(p), MP_ASK_WAITING, MP_ASK_FOR_HELP))
        return false;
    await_asker(p, MP_ASK_FOR_HELP, HELP_PATIENCE_NS);
    if (!mp_asking_move(words_of(p), MP_ASK_FOR_HELP, MP_ASK_WAITING) &&
        await_asker(p, MP_ASK_PREPARING, LONGEST_REQUEST_NS))
        p->asker = find_asker(p);
    return p->asker;
}

/* Under Yama only an ancestor may look into a process, unless that names another. */
static int open_memory(mp_frozen_process *p)
{
    int error = mp_space_open(&p->space, p->job->proc_id);
    if (error && p->job->shares_ids && (p->asker || get_help(p)) && request(p, MP_ASK_FOR_CONSENT))
        error = mp_space_open(&p->space, p->job->proc_id);
    return error;
}

static bool read_facts(mp_frozen_process *p)
{
    return mp_space_peek(&p->space, words_of(p)->facts, &p->facts, sizeof p->facts);
}

bool mp_freeze_flag_at(const mp_frozen_process *p, uint64_t address)
{
    uint8_t flag;
    return mp_space_peek(&p->space, address, &flag, 1) && flag;
}

static bool any_is_resizing(const mp_frozen_process *p)
{
    for (size_t i = 0; i < p->threads.count; i++)
        if (mp_freeze_flag_at(p, p->threads.items[i].thread_pointer + p->facts.resizing_offset))
            return true;
    return false;
}

static int trace_threads(mp_frozen_process *p)
{
    uint64_t deadline = is_exiting(p) ? mp_monotonic_now() + STOP_PATIENCE_NS : p->deadline;
    for (int stops = 1;; stops++) {
        int error = mp_threads_stop(&p->tracees, (pid_t)p->job->pid, (pid_t)p->asker, deadline,
                                    &p->threads);
        bool has_time = stops < MOST_STOPS && mp_monotonic_now() < p->start / 2 + deadline / 2;
        if (!error && (!has_time || !any_is_resizing(p)))
            return 0;
        mp_threads_release(&p->tracees);
        p->threads.count = 0;
        if (error)
            return error;
        nap();
    }
}

static int have_threads_halted(mp_frozen_process *p)
{
    const mp_search_facts *facts = &p->facts;
    if (!request(p, MP_ASK_FOR_HALT) || !read_facts(p) || !facts->halted ||
        facts->halted_count > MOST_HALTED)
        return EPERM;
    if (facts->halted_count && !MP_EXTEND(p->threads, (size_t)facts->halted_count))
        return ENOMEM;
    size_t size = p->threads.count * sizeof *p->threads.items;
    return mp_space_peek(&p->space, facts->halted, p->threads.items, size) ? 0 : EIO;
}

/* Many programs take a short count from a blocking call for an error. */
static bool await_transfers(const mp_frozen_process *p)
{
    const mp_search_job *job = p->job;
    uint64_t patience = is_ending(p) ? 0 : MP_LOWER(TRANSFER_PATIENCE_NS, job->max_pause / 2);
    uint64_t deadline = mp_monotonic_now() + patience;
    while (mp_threads_are_in_transfer(job->proc_id, p->asker, true)) {
        if (mp_monotonic_now() > deadline)
            return job->forced && !mp_threads_are_in_transfer(job->proc_id, p->asker, false);
        nap();
    }
    return true;
}

static int stop_threads(mp_frozen_process *p)
{
    const mp_search_job *job = p->job;
    const bool is_alone = p->asker && mp_threads_count(job->proc_id) == 1;
    if (!read_facts(p))
        return EIO;
    if (!is_alone && !await_transfers(p))
        return EBUSY;
    p->start = job->has_asker ? job->start : mp_monotonic_now();
    p->deadline = p->start + job->max_pause;
    int error = is_alone                                       ? 0
                : job->can_trace && p->asker != MP_NOT_IN_PROC ? trace_threads(p)
                                                               : EPERM;
    if (error == EPERM && is_exiting(p))
        error = have_threads_halted(p);
    if (!error && p->asker && !MP_PUSH(NULL, p->threads, p->facts.asker))
        error = ENOMEM;
    if (error == EPERM)
        p->start = 0;
    return error;
}

static bool list_own_memory(mp_frozen_process *p)
{
    const mp_tail *tail = p->job->tail;
    size_t count = MP_LOWER(atomic_load(&tail->own_count), MP_OWN_RANGES);
    count = mp_tail_reserved_prefix(tail, (const void *)tail->own, count * sizeof *tail->own) /
            sizeof *tail->own;
    for (size_t i = 0; i < count; i++) {
        uint64_t range = atomic_load(&tail->own[i]);
        if (!mp_ranges_add(&p->own, mp_own_start(range), mp_own_end(range)))
            return false;
    }
    mp_ranges_sort(&p->own);
    return true;
}

/* After an exec it does not, and the program may then have greater rights than the tail's owner. */
static bool still_maps_tail(const mp_frozen_process *p)
{
    mp_address_space own = {.fd = -1, .original_fd = -1};
    const mp_space_mapping *tail =
        mp_space_list(&own, 0) ? NULL : mp_space_mapping_at(&own, (uintptr_t)p->job->tail);
    bool found = false;
    for (size_t i = 0; tail && i < p->space.mappings.count; i++) {
        const mp_space_mapping *its = &p->space.mappings.items[i];
        found |= its->shared && its->writable && its->inode == tail->inode;
    }
    mp_space_close(&own);
    return found;
}

unsigned mp_freeze_stop(mp_frozen_process *p)
{
    const mp_search_job *job = p->job;
    p->asker = job->has_asker ? find_asker(p) : 0;
    p->copy = job->proc_id;
    words_of(p)->searcher = job->shares_ids ? (uint32_t)getpid() : 0;
    int error = open_memory(p);
    if (error)
        return reason_for(error, MP_SKIPPED_UNREADABLE);
    if (!is_exiting(p) && !mp_search_can_fork_within(job->proc_id, job->max_pause))
        return MP_SKIPPED_LONG_PAUSE;
    mp_search_suspend_limits(true);
    error = stop_threads(p);
    if (error == EPERM && mp_threads_count(job->proc_id) == 1 && get_help(p))
        error = stop_threads(p);
    if (is_ending(p))
        request(p, MP_ASK_FOR_QUIET);
    mp_search_suspend_limits(false);
    if (error == ETIMEDOUT && !is_exiting(p))
        return MP_SKIPPED_LONG_PAUSE;
    if (error)
        return reason_for(error, MP_SKIPPED_THREADS);
    if (!is_exiting(p)) {
        words_of(p)->reason = MP_SKIPPED_LONG_PAUSE;
        mp_search_limit_time(p->deadline);
    }
    p->is_resizing = any_is_resizing(p);
    error = list_own_memory(p) ? mp_space_list(&p->space, job->proc_id) : ENOMEM;
    return reason_for(error || still_maps_tail(p) ? error : ESRCH, MP_SKIPPED_UNREADABLE);
}

static bool is_in_namespace_of(uint32_t id, const struct stat *namespace)
{
    char path[MP_PROC_PATH_MAX];
    struct stat its;
    return stat(mp_proc_path(path, id, "ns/pid"), &its) == 0 && its.st_ino == namespace->st_ino;
}

/* Its number in /proc, or 0. The process names it, and must not get any other process read. */
static uint32_t find_copy(const mp_frozen_process *p, uint32_t pid)
{
    const mp_search_job *job = p->job;
    char path[MP_PROC_PATH_MAX];
    struct stat namespace;
    uint32_t id = pid && job->shares_ids ? mp_proc_id(pid) : 0;
    DIR *all = pid && !id && stat(mp_proc_path(path, job->proc_id, "ns/pid"), &namespace) == 0
                   ? opendir("/proc")
                   : NULL;
    for (const struct dirent *entry; all && !id && (entry = readdir(all));) {
        id = (uint32_t)mp_parse_decimal(entry->d_name, NULL);
        if (!id || !is_in_namespace_of(id, &namespace) || mp_status_number(id, "NSpid") != pid)
            id = 0;
    }
    if (all)
        closedir(all);
    return id && mp_status_number(id, "Uid") == mp_status_number(job->proc_id, "Uid") ? id : 0;
}

/* A copy that cannot see the searcher ends soon by itself. This has it last as long instead. */
static bool hold(uint32_t copy)
{
    return ptrace(PTRACE_SEIZE, copy, NULL, (void *)PTRACE_O_EXITKILL) == 0 &&
           ptrace(PTRACE_INTERRUPT, copy, NULL, NULL) == 0;
}

static bool use_copy(mp_frozen_process *p, uint32_t snapshot)
{
    uint32_t copy = find_copy(p, snapshot);
    int error = copy && (p->job->shares_ids || (p->job->can_trace && hold(copy))) ? EACCES : ESRCH;
    /* Under Yama the copy has to give its consent first. */
    for (int tries = 0; (error == EACCES || error == EPERM) && tries < MOST_OPENINGS; tries++) {
        if (tries)
            nap();
        error = mp_space_use_copy(&p->space, copy, &p->own);
    }
    p->copy = error ? p->copy : copy;
    return !error;
}

unsigned mp_freeze_swap_for_copy(mp_frozen_process *p)
{
    if (is_exiting(p))
        return 0;
    uint32_t snapshot = 0;
    bool has_run_on = false;
    if (!p->asker)
        snapshot = mp_detour_take_snapshot(&p->tracees, &p->space, &p->facts, words_of(p)->searcher,
                                           p->deadline, &has_run_on);
    else if (request(p, MP_ASK_FOR_SNAPSHOT))
        snapshot = words_of(p)->snapshot;
    if (!use_copy(p, snapshot))
        return has_run_on ? MP_SKIPPED_LONG_PAUSE : 0;
    return mp_freeze_release(p) ? 0 : MP_SKIPPED_NO_KEEPER;
}

static void count_pause(const mp_frozen_process *p)
{
    mp_tail *tail = p->job->tail;
    uint64_t pause = tail->search.pause = mp_monotonic_now() - p->start;
    atomic_fetch_add(&tail->waits, 1);
    atomic_fetch_add(&tail->wait_ns, pause);
    if (pause > tail->longest_wait_ns)
        tail->longest_wait_ns = pause;
}

bool mp_freeze_release(mp_frozen_process *p)
{
    if (p->released)
        return true;
    if (!is_ending(p))
        mp_threads_release(&p->tracees);
    mp_search_limit_time(0);
    words_of(p)->reason = MP_SKIPPED_NO_MEMORY;
    p->released = mp_asking_move(words_of(p), MP_ASK_WAITING, MP_ASK_RELEASED);
    if (p->released && p->start && !is_exiting(p))
        count_pause(p);
    return p->released;
}

void mp_freeze_await_exit(const mp_frozen_process *p)
{
    if (!is_ending(p))
        return;
    mp_search_limit_time(mp_monotonic_now() + EXIT_PATIENCE_NS);
    mp_threads_await_exit(&p->tracees, p->asker);
}

void mp_freeze_end(mp_frozen_process *p)
{
    mp_freeze_release(p);
    mp_threads_release(&p->tracees);
    mp_space_close(&p->space);
    MP_CLEAR(NULL, p->threads);
    MP_CLEAR(NULL, p->own);
}
