/* The highest RSS of each process and of all together, with and without the profiler's own memory.
 *
 * Only a scan measures the profiler's part, which hardly ever falls. So each reading of RSS waits
 * for the next scan, and is then lessened by what that found. */
#include "lib/heap/replay/state.h"

static void raise_mark(mp_rss_mark *mark, uint64_t rss)
{
    mark->waiting = MP_HIGHER(mark->waiting, rss);
}

static mp_program_rss settled(const mp_rss_mark *mark, uint64_t profiler)
{
    profiler = MP_LOWER(profiler, mark->waiting);
    return mark->waiting - profiler > mark->peak.bytes
               ? (mp_program_rss){mark->waiting - profiler, profiler}
               : mark->peak;
}

static void settle(mp_rss_mark *mark, uint64_t profiler)
{
    *mark = (mp_rss_mark){settled(mark, profiler), 0};
}

static void set_rss(mp_replay *replay, mp_lineage *process, uint64_t rss)
{
    mp_journal *journal = &replay->journal;
    mp_process *facts = &process->facts;
    if (facts->counted)
        journal->rss += rss - facts->gauges[MP_GAUGE_RSS];
    facts->gauges[MP_GAUGE_RSS] = rss;
    facts->peak_rss = MP_HIGHER(facts->peak_rss, rss);
    journal->rss_high = MP_HIGHER(journal->rss_high, journal->rss);
    journal->rss_peak = MP_HIGHER(journal->rss_peak, journal->rss);
    raise_mark(&process->rss_mark, rss);
    raise_mark(&replay->rss_mark, journal->rss);
}

/* The kernel's mark belongs to the range only if it rose there. */
static void set_high_water(mp_replay *replay, mp_lineage *process, uint64_t rss, uint64_t time)
{
    mp_process *facts = &process->facts;
    uint64_t before = facts->gauges[MP_GAUGE_RSS_PEAK], peak_before = facts->peak_rss;
    bool whole_life =
        !facts->blind && time > facts->prelude_until &&
        mp_reader_stream(replay->reader, facts->first_stream)->first_time >= replay->options.from;
    if (before ? rss > before : whole_life) {
        facts->peak_rss = MP_HIGHER(facts->peak_rss, rss);
        raise_mark(&process->rss_mark, rss);
        /* It was reached since the reading before, and a chart must not lack it. */
        if (facts->counted && rss > peak_before)
            replay->journal.rss_high = MP_HIGHER(replay->journal.rss_high, rss);
    }
}

static void mark_late_start(mp_late_start *start, const mp_event *gauge, bool in_range)
{
    bool anonymous = gauge->kind == MP_GAUGE_RSS_ANON;
    if (!anonymous && (gauge->kind != MP_GAUGE_RSS || start->rss_is_anonymous))
        return;
    if (!in_range || !start->first_rss || anonymous != start->rss_is_anonymous)
        start->first_rss = start->highest_rss = gauge->size;
    start->rss_is_anonymous = anonymous;
    start->highest_rss = MP_HIGHER(start->highest_rss, gauge->size);
}

void mp_rss_take_gauge(mp_replay *replay, mp_lineage *process, const mp_event *event)
{
    uint64_t *gauges = process->facts.gauges;
    if (process->facts.blind && process->facts.counted)
        mark_late_start(&replay->ledger.late_starts[process->index], event, replay->in_range);
    if (event->kind == MP_GAUGE_RSS)
        set_rss(replay, process, event->size);
    else if (event->kind == MP_GAUGE_RSS_PEAK)
        set_high_water(replay, process, event->size, event->time);
    else if (event->kind == MP_GAUGE_PROFILER && process->facts.counted)
        replay->profiler_rss += event->size - gauges[MP_GAUGE_PROFILER];
    if (event->kind < MP_GAUGES)
        gauges[event->kind] = event->size;
}

void mp_rss_end_scan(mp_replay *replay, mp_lineage *process)
{
    settle(&process->rss_mark, process->facts.gauges[MP_GAUGE_PROFILER]);
    settle(&replay->rss_mark, replay->profiler_rss);
}

void mp_rss_end_process(mp_replay *replay, mp_lineage *process)
{
    uint64_t profiler = process->facts.gauges[MP_GAUGE_PROFILER];
    if (profiler && process->facts.counted) {
        settle(&replay->rss_mark, replay->profiler_rss);
        replay->profiler_rss -= profiler;
    }
    set_rss(replay, process, 0);
}

void mp_rss_begin_range(mp_replay *replay)
{
    mp_journal *journal = &replay->journal;
    journal->rss_peak = journal->rss_high = journal->rss;
    replay->rss_mark = (mp_rss_mark){.waiting = journal->rss};
    for (size_t i = 0; i < replay->process_count; i++) {
        mp_lineage *process = &replay->processes[i];
        process->facts.peak_rss = process->facts.gauges[MP_GAUGE_RSS];
        process->rss_mark = (mp_rss_mark){.waiting = process->facts.peak_rss};
    }
}

mp_program_rss mp_replay_program_rss(const mp_replay *replay)
{
    mp_program_rss peak = settled(&replay->rss_mark, replay->profiler_rss);
    for (size_t i = 0; i < replay->process_count; i++) {
        const mp_lineage *process = &replay->processes[i];
        mp_program_rss own = settled(&process->rss_mark, process->facts.gauges[MP_GAUGE_PROFILER]);
        if (process->facts.counted && own.bytes > peak.bytes)
            peak = own;
    }
    return peak;
}
