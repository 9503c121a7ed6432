#include "lib/keeper/search/freeze.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/keeper/search/detour.h"
#include "lib/keeper/search/limits.h"
#include "lib/tail/asking.h"
#include "lib/tail/space.h"

#include <errno.h>
#include <string.h>

enum {
    STOP_PATIENCE_NS = 2000000000,
    HELP_PATIENCE_NS = 2000000000,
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

/* Has the waiting thread do something. False if there is none, or if it has given up. */
static bool request(const mp_frozen_process *p, mp_search_state need)
{
    return p->has_asker && p->job->shares_ids && !mp_thread_has_own_filter(words_of(p)->asker) &&
           mp_asking_move(words_of(p), MP_ASK_WAITING, need) &&
           await_asker(p, need, LONGEST_REQUEST_NS);
}

/* Waits for the process's next event, in which a thread becomes the asker. */
static bool get_help(mp_frozen_process *p)
{
    if (p->has_asker || !mp_asking_move(words_of(p), MP_ASK_WAITING, MP_ASK_FOR_HELP))
        return false;
    await_asker(p, MP_ASK_FOR_HELP, HELP_PATIENCE_NS);
    p->has_asker = !mp_asking_move(words_of(p), MP_ASK_FOR_HELP, MP_ASK_WAITING) &&
                   await_asker(p, MP_ASK_PREPARING, LONGEST_REQUEST_NS);
    return p->has_asker;
}

/* Under Yama only an ancestor may look into a process, unless that names another. */
static int open_memory(mp_frozen_process *p)
{
    int error = mp_space_open(&p->space, p->job->proc_id);
    if (error && (p->has_asker || get_help(p)) && request(p, MP_ASK_FOR_CONSENT))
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
    pid_t spared = p->has_asker ? (pid_t)words_of(p)->asker : 0;
    uint64_t deadline = is_exiting(p) ? p->start + STOP_PATIENCE_NS : p->deadline;
    for (int stops = 1;; stops++) {
        int error = mp_threads_stop(&p->tracees, (pid_t)p->job->pid, spared, deadline, &p->threads);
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

static int stop_threads(mp_frozen_process *p)
{
    const mp_search_job *job = p->job;
    p->start = mp_monotonic_now();
    p->deadline = p->start + job->max_pause;
    if (!read_facts(p))
        return EIO;
    int error = 0;
    if (!p->has_asker || mp_threads_count(job->proc_id) != 1)
        error = job->shares_ids ? trace_threads(p) : EPERM;
    if (error == EPERM && is_exiting(p))
        error = have_threads_halted(p);
    if (!error && p->has_asker && !MP_PUSH(NULL, p->threads, p->facts.asker))
        error = ENOMEM;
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
    for (size_t i = 0; i < p->space.mappings.count; i++) {
        const mp_space_mapping *its = &p->space.mappings.items[i];
        if (its->shared && its->writable && its->inode == p->job->tail_inode)
            return true;
    }
    return false;
}

unsigned mp_freeze_stop(mp_frozen_process *p)
{
    const mp_search_job *job = p->job;
    p->has_asker = job->has_asker;
    p->copy = job->proc_id;
    words_of(p)->searcher = (uint32_t)getpid();
    int error = open_memory(p);
    if (error)
        return reason_for(error, MP_SKIPPED_UNREADABLE);
    if (!is_exiting(p) && mp_search_snapshot_time(job->proc_id) > job->max_pause)
        return MP_SKIPPED_LONG_PAUSE;
    mp_search_suspend_limits(true);
    error = stop_threads(p);
    if (error == EPERM && mp_threads_count(job->proc_id) == 1 && get_help(p))
        error = stop_threads(p);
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

/* The process names its copy, and must not get any other process read. */
static bool have_same_users(uint32_t one, uint32_t other)
{
    char path[MP_PROC_PATH_MAX], texts[2][1024];
    mp_os_read_text(mp_proc_path(path, one, "status"), texts[0], sizeof texts[0]);
    mp_os_read_text(mp_proc_path(path, other, "status"), texts[1], sizeof texts[1]);
    const char *a = strstr(texts[0], "\nUid:"), *b = strstr(texts[1], "\nUid:");
    return a && b && strncmp(a, b, strcspn(a + 1, "\n") + 2) == 0;
}

static bool use_copy(mp_frozen_process *p, uint32_t snapshot)
{
    int error = snapshot && have_same_users(snapshot, p->job->proc_id) ? EACCES : ESRCH;
    /* Under Yama the copy has to give its consent first. */
    for (int tries = 0; (error == EACCES || error == EPERM) && tries < MOST_OPENINGS; tries++) {
        if (tries)
            nap();
        error = mp_space_use_copy(&p->space, snapshot, &p->own);
    }
    p->copy = error ? p->copy : snapshot;
    return !error;
}

unsigned mp_freeze_swap_for_copy(mp_frozen_process *p)
{
    if (is_exiting(p))
        return 0;
    uint32_t snapshot = 0;
    bool has_run_on = false;
    if (!p->has_asker)
        snapshot =
            mp_detour_take_snapshot(&p->tracees, &p->space, &p->facts, p->deadline, &has_run_on);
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
    mp_threads_release(&p->tracees);
    mp_search_limit_time(0);
    words_of(p)->reason = MP_SKIPPED_NO_MEMORY;
    p->released = mp_asking_move(words_of(p), MP_ASK_WAITING, MP_ASK_RELEASED);
    if (p->released && p->start && !is_exiting(p))
        count_pause(p);
    return p->released;
}

void mp_freeze_end(mp_frozen_process *p)
{
    mp_freeze_release(p);
    mp_space_close(&p->space);
    MP_CLEAR(NULL, p->threads);
    MP_CLEAR(NULL, p->own);
}
