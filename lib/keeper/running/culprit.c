#include "lib/keeper/running/culprit.h"

#include <unistd.h>

enum {
    MOST_HABITS = 1024,
    /* Longer work gets samples of its own, and is a poor guess for work that got none. */
    MOST_SAMPLES_OF_A_HABIT = 4
};

/* The lists are in the same order, so the search starts where the last one ended. */
static const mp_suspect_thread *find_earlier(const mp_culprit_finder *f, uint32_t tid, size_t *at)
{
    for (size_t tried = 0; tried < f->earlier.count; tried++, ++*at)
        if (f->earlier.items[*at % f->earlier.count].python.tid == tid)
            return &f->earlier.items[*at % f->earlier.count];
    return NULL;
}

/* `tasks` is filled at its first use. 0 if there is no such thread. */
static uint32_t task_of(const mp_rss_change *change, uint32_t tid, mp_map *tasks)
{
    if (!change->renumbered)
        return tid;
    if (!tasks->count)
        mp_tasks_by_inner_id(change->process, tasks);
    const mp_map_slot *task = mp_map_get(tasks, tid);
    return task ? task->value : 0;
}

static void list_threads(mp_culprit_finder *f, const mp_rss_change *change)
{
    static mp_remote_thread found[MP_MOST_PYTHON_THREADS];
    __typeof__(f->threads) spare = f->earlier;
    f->earlier = f->threads;
    f->threads = spare;
    f->threads.count = 0;
    f->samples++;
    mp_map tasks = {0};
    size_t count = mp_python_reader_threads(&f->reader, found), at = 0;
    for (size_t i = 0; i < count; i++) {
        const mp_suspect_thread *before = find_earlier(f, found[i].tid, &at);
        mp_suspect_thread now =
            before ? *before : (mp_suspect_thread){.task = task_of(change, found[i].tid, &tasks)};
        if (now.python.place != found[i].place)
            now.arrival = f->samples;
        now.python = found[i];
        uint64_t faults = now.stat.faults;
        if (!now.task || !mp_task_read(change->process, now.task, &now.stat))
            continue;
        now.new_faults = now.stat.faults - MP_LOWER(faults, now.stat.faults);
        (void)MP_PUSH(NULL, f->threads, now);
    }
    mp_map_clear(NULL, &tasks);
}

static mp_wait_kind wait_of(const mp_culprit_finder *f, mp_suspect_thread *thread, uint32_t process)
{
    mp_wait_kind wait =
        thread->stat.asleep ? mp_task_wait(process, thread->task, f->reader.remote) : MP_WAIT_NONE;
    if (wait == MP_WAIT_UNCLEAR && mp_python_reader_is_parked(&f->reader, &thread->python))
        wait = MP_WAIT_IDLE;
    if (wait == MP_WAIT_IDLE)
        thread->idle_place = thread->python.place;
    /* It has been woken, and has not yet had a core or the interpreter's lock. */
    bool is_waking =
        thread->idle_place == thread->python.place && wait != MP_WAIT_NATIVE && !thread->new_faults;
    return is_waking ? MP_WAIT_IDLE : wait;
}

/* Of equals, the one that began to wait last, and then the oldest thread. */
static mp_suspect_thread *find_waiter(mp_culprit_finder *f, const mp_rss_change *change)
{
    mp_suspect_thread *best = NULL;
    unsigned highest = MP_WAIT_NONE;
    for (size_t i = 0; i < f->threads.count; i++) {
        mp_suspect_thread *thread = &f->threads.items[i];
        unsigned rank = wait_of(f, thread, change->process);
        /* Releases cause no faults, so one that runs is the likeliest to have made them. */
        if (rank == MP_WAIT_NONE && !change->rose)
            rank = MP_WAIT_NATIVE + 1;
        if (rank > highest || (rank == highest && (!best || thread->arrival >= best->arrival))) {
            best = thread;
            highest = rank;
        }
    }
    return best;
}

/* The Python thread with the most new faults, unless a native one is likely to have had more. */
static mp_suspect_thread *find_toucher(mp_culprit_finder *f, uint32_t process)
{
    static long cores;
    mp_suspect_thread *top = NULL;
    uint64_t of_python = 0;
    for (size_t i = 0; i < f->threads.count; i++) {
        mp_suspect_thread *thread = &f->threads.items[i];
        of_python += thread->new_faults;
        top = !top || thread->new_faults >= top->new_faults ? thread : top;
    }
    mp_task_stat all = {.faults = f->faults + of_python, .threads = 1};
    if (top && top->stat.threads > 1)
        mp_task_read(process, 0, &all);
    uint64_t of_others = all.faults - MP_LOWER(all.faults, f->faults + of_python);
    f->faults = all.faults;
    if (!top || top->stat.threads == 1)
        return top;
    cores = cores ? cores : MP_HIGHER(sysconf(_SC_NPROCESSORS_ONLN), 1);
    /* One that runs may be doing its part alongside the others, as under OpenMP. */
    uint64_t sharers = top->stat.asleep ? 1 : MP_LOWER(top->stat.threads, (uint64_t)cores);
    return top->new_faults && top->new_faults * sharers >= of_others ? top : NULL;
}

/* Guesses the line of work that ended before the sample: the one just seen, if the rise went on, or
 * else the habit of `place`. That is where the thread is idle now, or 0 if that is not known. */
static mp_culprit recall(mp_culprit_finder *f, const mp_rss_change *change, uint32_t tid,
                         uint64_t place)
{
    bool came_back = place && place == f->idle_place && f->busy_samples &&
                     f->busy_samples <= MOST_SAMPLES_OF_A_HABIT && f->latest.tid == tid;
    if (came_back && f->latest.stack && f->habits.count < MOST_HABITS)
        mp_map_put(&f->habits, (mp_map_slot){place, f->latest.stack, 0});
    bool just_ended = change->goes_on && f->busy_samples && (!tid || tid == f->latest.tid);
    f->idle_place = place;
    f->busy_samples = 0;
    if (just_ended)
        return f->latest;
    const mp_map_slot *habit = mp_map_get(&f->habits, place);
    return (mp_culprit){habit ? habit->value : 0, tid, true};
}

mp_culprit mp_culprit_find(mp_culprit_finder *f, const mp_rss_change *change)
{
    list_threads(f, change);
    mp_suspect_thread *thread = find_toucher(f, change->process);
    if (!thread || !change->rose)
        thread = find_waiter(f, change);
    else if (wait_of(f, thread, change->process) == MP_WAIT_IDLE)
        return recall(f, change, thread->python.tid, thread->python.place);
    mp_culprit seen = {0};
    if (thread)
        seen.stack = mp_python_reader_stack(&f->reader, &thread->python);
    seen.tid = thread ? thread->python.tid : 0;
    if (!change->rose)
        return seen;
    if (!seen.stack)
        return recall(f, change, 0, 0);
    f->busy_samples++;
    return f->latest = seen;
}

void mp_culprit_finder_free(mp_culprit_finder *f)
{
    mp_python_reader_free(&f->reader);
    MP_CLEAR(NULL, f->threads);
    MP_CLEAR(NULL, f->earlier);
    mp_map_clear(NULL, &f->habits);
}
