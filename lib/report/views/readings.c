#include "lib/report/views/readings.h"

#include "lib/base/hash.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LAST_WATCHED = MP_MOST_READINGS - MP_READINGS_MARGIN };

static uint64_t time_of(const mp_readings *readings, unsigned reading)
{
    enum { FRACTIONS = 64, PARTS = MP_MOST_READINGS * FRACTIONS };
    uint64_t tick = readings->pass->tick, ticks = (readings->end - readings->start) / tick;
    uint64_t part = (uint64_t)reading * FRACTIONS;
    if (reading % MP_READINGS_MARGIN)
        part -= mp_hash(&(uint8_t){(uint8_t)reading}, 1) % FRACTIONS;
    return readings->start + (ticks / PARTS * part + ticks % PARTS * part / PARTS) * tick;
}

static void read_processes(mp_readings *readings, unsigned reading)
{
    const mp_pass *pass = readings->pass;
    for (size_t i = 0; i < readings->processes.count; i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        mp_process_log *log = &readings->processes.items[i];
        if (!process->counted || process->shut_down ||
            (process->state != MP_PROCESS_RUNNING && process->state != MP_PROCESS_ROTATING))
            continue;
        if (!log->readings.count)
            log->born = reading;
        mp_late_start start = pass->ledger->late_starts[i];
        MP_REPORT_ADD(
            pass->report, log->readings,
            (mp_process_reading){.older_frees = (double)start.older_frees[pass->query->memory],
                                 .highest_rss = (double)start.highest_rss});
    }
}

static void find_head(mp_readings *readings, uint32_t index)
{
    const mp_site *site = &readings->pass->ledger->sites.items[index];
    const uint32_t identity[] = {site->process, site->tag, site->tid, site->suppression,
                                 site->startup};
    uint64_t key = mp_hash(identity, sizeof identity);
    const mp_map_slot *known = mp_map_get(&readings->heads, key);
    mp_site_log *log = &readings->sites.items[index];
    log->head = known ? known->value : index;
    if (known) {
        log->next = readings->sites.items[log->head].next;
        readings->sites.items[log->head].next = index;
    } else if (!mp_map_put(&readings->heads, (mp_map_slot){key, index, 0})) {
        readings->pass->report->failed = true;
    }
}

static void log_change(mp_readings *readings, uint32_t *latest, unsigned reading, mp_amount live)
{
    if (*latest && readings->changes.items[*latest - 1].reading == reading) {
        readings->changes.items[*latest - 1].live = live;
        return;
    }
    MP_REPORT_ADD(readings->pass->report, readings->changes,
                  (mp_site_change){live, reading, *latest});
    *latest = (uint32_t)readings->changes.count;
}

static void read_site(mp_readings *readings, uint32_t index, unsigned reading)
{
    const mp_pass *pass = readings->pass;
    const mp_site *site = &pass->ledger->sites.items[index];
    mp_site_log *log = &readings->sites.items[index];
    mp_amount allocated = mp_site_sum(pass->ledger, site, MP_SUM_ALLOCATED);
    mp_amount live = mp_site_sum(pass->ledger, site, MP_SUM_LIVE);
    uint64_t new_bytes = allocated.bytes - log->allocated_bytes;
    double new_blocks = (double)(allocated.blocks - log->allocated_blocks) / MP_ONE_BLOCK;
    (site->startup ? readings->imports : readings->work)[reading] += new_blocks;
    log->allocated_bytes = allocated.bytes;
    log->allocated_blocks = allocated.blocks;
    if (site->memory != pass->query->memory)
        return;

    mp_process_log *process = &readings->processes.items[site->process];
    if (!site->startup && process->readings.count &&
        process->born + process->readings.count > reading) {
        mp_process_reading *sums = &process->readings.items[reading - process->born];
        sums->live += (double)live.bytes;
        sums->blocks += (double)live.blocks / MP_ONE_BLOCK;
        sums->allocated += (double)new_bytes;
        sums->new_blocks += new_blocks;
    }
    mp_amount known = mp_readings_live(readings, index, reading);
    if (live.bytes == known.bytes && live.blocks == known.blocks)
        return;
    if (!log->head)
        find_head(readings, index);
    if (!known.blocks && !known.bytes)
        log->born = reading;
    mp_amount total = mp_readings_total(readings, log->head, reading);
    mp_amount_subtract(&total, known);
    mp_amount_add(&total, live);
    log_change(readings, &log->latest, reading, live);
    log_change(readings, &readings->sites.items[log->head].latest_total, reading, total);
}

/* Teardown is the last run of steps in which a process mostly frees or does next to nothing, from
 * the first of them that frees. Gives the index of the last reading before it. */
static size_t before_teardown(const mp_process_log *log)
{
    const mp_process_reading *at = log->readings.items;
    size_t count = log->readings.count, last = count - 1;
    double peak = 0, usual = 0;
    for (size_t i = count / 4; i < count; i++) {
        peak = fmax(peak, at[i].live);
        usual += at[i].new_blocks / (double)count;
    }
    for (size_t i = count - 1; i > count / 2; i--) {
        double fall = at[i - 1].live - at[i].live;
        if (fall > at[i].allocated / 2 && fall > peak / 1000)
            last = i - 1;
        else if (at[i].new_blocks > usual / 10)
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

/* Together, processes are watched until half of them have stopped: a master outlives its workers.
 */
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
 * only loads for a while and then waits has no traffic: it keeps nearly all that it allocates. */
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
    if (count < (MP_MOST_READINGS - first) * 2 / 3 && allocated < 1.1 * kept)
        memset(readings->busy + first, true, MP_MOST_READINGS - first);
}

static bool read_between(mp_readings *readings, mp_pass *pass, uint64_t start, uint64_t end)
{
    mp_report *report = pass->report;
    *readings = (mp_readings){.pass = pass, .start = start, .end = end};
    report->failed |= !MP_EXTEND(readings->processes, mp_replay_process_count(pass->replay));
    for (unsigned reading = 0; reading < MP_MOST_READINGS; reading++) {
        uint64_t time = readings->times[reading] = time_of(readings, reading);
        if (!mp_pass_run(pass, time < pass->subject->to ? time + 1 : pass->subject->to))
            return false;
        report->failed |= !MP_EXTEND(readings->sites, pass->ledger->sites.count);
        read_processes(readings, reading);
        for (uint32_t i = 1; i < readings->sites.count && !report->failed; i++)
            read_site(readings, i, reading);
        if (reading % MP_READINGS_MARGIN == 0)
            mp_replay_begin_generation(pass->replay, time);
    }
    return mp_pass_run_all(pass) && !report->failed;
}

/* The last reading of the imports with which the program begins, or 0. */
static unsigned end_of_imports(const mp_readings *readings, size_t end)
{
    unsigned last = 0, importing = 0, working = 0;
    for (unsigned i = 0; i < end; i++) {
        working += readings->work[i] > readings->imports[i];
        if (readings->imports[i] > readings->work[i] && ++importing > 10 * working)
            last = i;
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

void mp_readings_rewind(mp_pass *pass)
{
    mp_pass_free_replay(pass);
    mp_pass_begin_replay(pass);
    mp_budgets_begin(pass);
    pass->finished = false;
}

bool mp_readings_take(mp_readings *readings, mp_pass *pass)
{
    if (!read_between(readings, pass, pass->start, pass->end))
        return false;
    /* Imports and shutdown can leave the program's own work too few readings. */
    size_t last = end_of_processes(readings), first = end_of_imports(readings, last);
    if (first && last - first < MP_MOST_READINGS / 2) {
        uint64_t start = readings->times[first - 1];
        uint64_t end = last < MP_MOST_READINGS ? readings->times[last] : pass->end;
        mp_readings_free(readings);
        mp_readings_rewind(pass);
        if (!read_between(readings, pass, start, end))
            return false;
    }
    choose_lasting(readings);
    choose_busy(readings);
    return true;
}

void mp_readings_free(mp_readings *readings)
{
    for (size_t i = 0; i < readings->processes.count; i++)
        free(readings->processes.items[i].readings.items);
    free(readings->processes.items);
    free(readings->sites.items);
    free(readings->changes.items);
    mp_map_clear(NULL, &readings->heads);
}

static mp_amount logged_at(const mp_readings *readings, uint32_t latest, unsigned reading)
{
    for (uint32_t at = latest; at;) {
        const mp_site_change *change = &readings->changes.items[at - 1];
        if (change->reading <= reading)
            return change->live;
        at = change->earlier;
    }
    return (mp_amount){0};
}

mp_amount mp_readings_live(const mp_readings *readings, uint32_t site, unsigned reading)
{
    return logged_at(readings, readings->sites.items[site].latest, reading);
}

mp_amount mp_readings_total(const mp_readings *readings, uint32_t head, unsigned reading)
{
    return logged_at(readings, readings->sites.items[head].latest_total, reading);
}

const mp_process_log *mp_readings_process_of(const mp_readings *readings, uint32_t site)
{
    return &readings->processes.items[readings->pass->ledger->sites.items[site].process];
}

double mp_readings_value(const mp_readings *readings, mp_amount amount)
{
    return readings->pass->query->by_count ? (double)amount.blocks / MP_ONE_BLOCK
                                           : (double)amount.bytes;
}

static double variance_of(const mp_readings *readings, mp_amount amount)
{
    double unit = amount.bytes ? mp_readings_value(readings, amount) / (double)amount.bytes : 0;
    return amount.variance * unit * unit;
}

void mp_readings_add(const mp_readings *readings, uint32_t head, mp_series *sum)
{
    unsigned last = mp_readings_process_of(readings, head)->watched.last, end = MP_MOST_READINGS;
    for (uint32_t at = readings->sites.items[head].latest_total; at;) {
        const mp_site_change *change = &readings->changes.items[at - 1];
        at = change->earlier;
        if (change->reading > last)
            continue;
        double value = mp_readings_value(readings, change->live);
        double variance = variance_of(readings, change->live);
        for (; end > change->reading; end--) {
            sum->values[end - 1] += value;
            sum->variances[end - 1] += variance;
        }
    }
}

size_t mp_readings_scales(const mp_readings *readings, mp_watched watched, mp_timescale scales[2])
{
    scales[0].count = scales[1].count = 0;
    for (unsigned i = watched.first; i <= watched.last; i++) {
        scales[0].readings[scales[0].count++] = i;
        if (readings->busy[i])
            scales[1].readings[scales[1].count++] = i;
    }
    return scales[1].count < scales[0].count && scales[1].count >= MP_FEWEST_READINGS ? 2 : 1;
}

/* Its only survivor has taken the place of others. Such buffers of many workers have all ages. */
static bool is_one_buffer(const mp_readings *readings, uint32_t head, unsigned reading)
{
    unsigned surviving = 0;
    for (uint32_t site = head; site; site = readings->sites.items[site].next)
        surviving += mp_readings_live(readings, site, reading).blocks != 0;
    return surviving == 1 && readings->sites.items[head].next;
}

void mp_readings_add_survivors(const mp_readings *readings, uint32_t head,
                               const mp_timescale *scale, mp_survivors *sum)
{
    unsigned marks[MP_EIGHTHS + 1], last = mp_readings_process_of(readings, head)->watched.last;
    for (size_t i = 0; i <= MP_EIGHTHS; i++)
        marks[i] = MP_LOWER(scale->readings[(scale->count - 1) * i / MP_EIGHTHS], last);
    if (is_one_buffer(readings, head, marks[MP_EIGHTHS]))
        return;
    for (uint32_t site = head; site; site = readings->sites.items[site].next) {
        mp_amount left = mp_readings_live(readings, site, marks[MP_EIGHTHS]);
        double kept = mp_readings_value(readings, left), earlier = 0;
        if (left.bytes && !left.blocks)
            continue; /* memory that no hook saw has no age */
        unsigned born = readings->sites.items[site].born;
        if (born > marks[1] && born <= marks[4]) {
            sum->old_before +=
                mp_readings_value(readings, mp_readings_live(readings, site, marks[6]));
            sum->old_after += kept;
        }
        if (born > marks[1] && born <= marks[6] && kept > 0) {
            sum->variance += variance_of(readings, left);
            sum->generations |= 1U << (born - 1) / MP_READINGS_MARGIN;
        }
        for (size_t i = 0; i <= MP_EIGHTHS && earlier < kept; i++) {
            if (marks[i] < born)
                continue;
            double held = mp_readings_value(readings, mp_readings_live(readings, site, marks[i]));
            held = fmax(fmin(held, kept), earlier);
            if (i)
                sum->from_eighth[i - 1] += held - earlier;
            earlier = held;
        }
    }
}
