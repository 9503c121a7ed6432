#include "lib/report/views/watched.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LAST_WATCHED = MP_MOST_READINGS - MP_READINGS_MARGIN, STRAY_STEPS = 8 };

/* Teardown is the last run of steps in which a process mostly frees or does next to nothing, from
 * the first of them that frees. A few steps' worth of work may lie among them, and one sampled
 * object can weigh as much. Gives the index of the last reading before it. */
static size_t before_teardown(const mp_process_log *log)
{
    const mp_process_reading *at = log->readings.items;
    size_t count = log->readings.count, last = count - 1;
    double peak = 0, usual = 0, work = 0;
    for (size_t i = count / 4; i < count; i++) {
        peak = fmax(peak, at[i].live);
        usual += at[i].new_blocks / (double)count;
    }
    for (size_t i = count - 1; i > count / 2; i--) {
        double fall = at[i - 1].live - at[i].live;
        if (fall > at[i].allocated / 2 && fall > peak / 1000)
            last = i - 1;
        else if (at[i].new_blocks > usual / 10 && (work += at[i].new_blocks) > STRAY_STEPS * usual)
            break;
    }
    /* The step before may hold the first frees, among its last work. */
    return at[last].live - at[count - 1].live > peak / 100 ? last - 1 : count - 1;
}

static void choose_watched(mp_process_log *log, bool ended)
{
    unsigned count = (unsigned)log->readings.count, margin = count / 22;
    if (count < MP_FEWEST_READINGS)
        return;
    unsigned last = MP_LOWER(ended ? (unsigned)before_teardown(log) : count - 1, count - margin);
    log->watched.first = MP_HIGHER(log->born + margin, (unsigned)MP_READINGS_MARGIN);
    log->watched.last = MP_LOWER(log->born + MP_LOWER(last, count - 1), (unsigned)LAST_WATCHED);
    log->testable = log->watched.last + 1 >= log->watched.first + MP_FEWEST_READINGS;
}

/* Together, processes are watched until half have stopped: a master outlives its workers. */
static void choose_lasting(mp_readings *readings)
{
    unsigned longest = 0;
    size_t stopping[MP_MOST_READINGS] = {0}, lasting = 0;
    for (size_t i = 0; i < readings->processes.count; i++) {
        mp_process_log *log = &readings->processes.items[i];
        choose_watched(log,
                       mp_replay_process(readings->pass->replay, i)->state == MP_PROCESS_ENDED);
        if (log->testable)
            longest = MP_HIGHER(longest, log->watched.last - log->watched.first);
    }
    readings->watched = (mp_watched){MP_READINGS_MARGIN, LAST_WATCHED};
    for (size_t i = 0; i < readings->processes.count; i++) {
        mp_process_log *log = &readings->processes.items[i];
        log->lasting = log->testable && 2 * (log->watched.last - log->watched.first) >= longest;
        lasting += log->lasting;
        stopping[log->watched.last] += log->lasting;
    }
    for (size_t reading = 0, stopped = 0; 2 * stopped < lasting; reading++) {
        stopped += stopping[reading];
        readings->watched.last = (unsigned)reading;
    }
}

static int compare_work(const void *left, const void *right)
{
    return MP_ORDER(*(const double *)right, *(const double *)left);
}

/* A leak stops when the traffic does, so idle steps must not read as a plateau. But a program that
 * only loads for a while and then waits has no traffic: it keeps nearly all that it allocates. And
 * one that is busy only at the very start is starting up. */
static void choose_busy(mp_readings *readings)
{
    double sorted[MP_MOST_READINGS], allocated = 0, kept = 0;
    memcpy(sorted, readings->work, sizeof sorted);
    qsort(sorted, MP_MOST_READINGS, sizeof *sorted, compare_work);
    unsigned count = 0;
    for (unsigned i = 0; i < MP_MOST_READINGS; i++)
        count += readings->busy[i] = readings->work[i] > sorted[MP_FEWEST_READINGS] / 50;
    for (size_t i = 0; i < readings->processes.count; i++) {
        const mp_process_log *log = &readings->processes.items[i];
        for (unsigned at = log->watched.first + 1; log->testable && at <= log->watched.last; at++) {
            const mp_process_reading *now = mp_process_log_at(log, at);
            kept += readings->busy[at] ? now->blocks - now[-1].blocks : 0;
            allocated += readings->busy[at] ? now->new_blocks : 0;
        }
    }
    unsigned first = 0;
    while (first < MP_MOST_READINGS && !readings->busy[first])
        first++;
    unsigned middle = first;
    for (unsigned seen = 0; middle < MP_MOST_READINGS && seen < count / 2; middle++)
        seen += readings->busy[middle];
    if (middle < MP_MOST_READINGS / 7 ||
        (count < (MP_MOST_READINGS - first) * 2 / 3 && allocated < 1.1 * kept))
        memset(readings->busy + first, true, MP_MOST_READINGS - first);
}

/* The last reading of the imports that come before the program's work, or 0. */
static unsigned end_of_imports(const mp_readings *readings, size_t end)
{
    unsigned last = 0, latest = 0, importing = 0, working = 0;
    for (unsigned i = 0; i < end; i++) {
        if (readings->work[i] > readings->imports[i]) {
            working++;
            last = latest;
        } else if (readings->imports[i] > readings->work[i] && ++importing > 10 * working &&
                   2 * importing > i) {
            latest = i;
        }
    }
    return last;
}

/* The first reading at which all processes have stopped or begun to shut down, if any is. */
static size_t end_of_processes(const mp_readings *readings)
{
    size_t end = 0;
    for (size_t i = 0; i < readings->processes.count; i++) {
        const mp_process_log *log = &readings->processes.items[i];
        end = MP_HIGHER(end, log->born + log->readings.count);
    }
    return end;
}

/* A process waits for a scan before it shuts down, which in a short run would read as idling. */
static size_t before_last_wait(const mp_readings *readings, size_t end)
{
    enum { USUAL_WAIT_NS = 300000000 };
    uint64_t longest = 0;
    for (size_t i = 0; i < readings->processes.count; i++)
        longest = MP_HIGHER(
            longest,
            mp_replay_process(readings->pass->replay, i)->gauges[MP_GAUGE_LONGEST_WAIT_NS]);
    size_t last = end;
    while (last > 1 && readings->work[last - 1] == 0 &&
           readings->times[end - 1] - readings->times[last - 2] <= longest + USUAL_WAIT_NS)
        last--;
    return last;
}

bool mp_watched_read(mp_readings *readings, mp_pass *pass)
{
    if (!mp_readings_take(readings, pass, pass->start, pass->end))
        return false;
    /* If imports and shutdown leave the program's own work under half of the readings, read again.
     */
    size_t last = before_last_wait(readings, end_of_processes(readings));
    size_t first = end_of_imports(readings, last);
    if (first && last - first < MP_MOST_READINGS / 2) {
        uint64_t start = readings->times[first - 1];
        uint64_t end = last < MP_MOST_READINGS ? readings->times[last] : readings->end;
        mp_readings_free(readings);
        mp_readings_rewind(pass);
        if (!mp_readings_take(readings, pass, start, end))
            return false;
    }
    choose_lasting(readings);
    choose_busy(readings);
    return true;
}
