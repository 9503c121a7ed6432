#include "lib/report/views/readings.h"

#include "lib/base/hash.h"

#include <math.h>
#include <stdlib.h>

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
        if (!process->counted || process->shut_down || process->is_ending ||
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

bool mp_readings_take(mp_readings *readings, mp_pass *pass, uint64_t start, uint64_t end)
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

void mp_readings_rewind(mp_pass *pass)
{
    mp_pass_free_replay(pass);
    mp_pass_begin_replay(pass);
    pass->finished = false;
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
    sum->span = (int)(scale->count * 5 / MP_EIGHTHS / MP_READINGS_MARGIN) - 1;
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
