/* The events that move no memory: gaps, notes, marks, failures, gauges and thread names. */
#include "libreport/replay/state.h"

static mp_status record(mp_incidents *incidents, size_t stream, const mp_event *event)
{
    if (incidents->count++ >= MP_INCIDENTS_LISTED)
        return MP_OK;
    mp_incident *incident = MP_APPEND(incidents->first);
    if (!incident)
        return MP_NOMEM;
    *incident = (mp_incident){stream, *event};
    return MP_OK;
}

void mp_journal_doubt(mp_replay *replay, mp_lineage *process)
{
    process->facts.lost_events = true;
    for (; process; process = process->parent) {
        for (uint32_t index = process->sites; index;) {
            mp_site *site = &replay->ledger.sites.items[index];
            if (site->doubtful < site->live.bytes)
                site->doubtful = site->live.bytes;
            index = site->next;
        }
    }
}

static mp_status gap(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    const mp_stream *about = mp_reader_stream(replay->reader, stream);
    /* The reader counts what damage took, so its 0 is exact: only definitions are gone. */
    bool took_nothing = event->kind == MP_GAP_DAMAGE && !event->value && about->gaps &&
                        !(about->header.flags & MP_STREAM_EXCERPT);
    if (!took_nothing)
        mp_journal_doubt(replay, process);
    if (!process->facts.counted)
        return MP_OK;
    replay->journal.lost_events += event->value;
    replay->journal.lacks_events |= !took_nothing && event->kind != MP_GAP_CUT;
    return record(&replay->journal.gaps, stream, event);
}

void mp_journal_set_rss(mp_replay *replay, mp_lineage *process, uint64_t rss)
{
    mp_journal *journal = &replay->journal;
    mp_process *facts = &process->facts;
    if (facts->counted)
        journal->rss += rss - facts->gauges[MP_GAUGE_RSS];
    facts->gauges[MP_GAUGE_RSS] = rss;
    if (rss > facts->peak_rss)
        facts->peak_rss = rss;
    if (journal->rss > journal->rss_high)
        journal->rss_high = journal->rss;
    if (journal->rss > journal->rss_peak)
        journal->rss_peak = journal->rss;
}

static void gauge(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    mp_process *facts = &process->facts;
    if (event->kind == MP_GAUGE_RSS) {
        mp_journal_set_rss(replay, process, event->size);
        return;
    }
    if (event->kind >= MP_GAUGES)
        return;
    /* The kernel's mark belongs to the range only if it rose there. */
    uint64_t before = facts->gauges[event->kind];
    bool whole_life =
        !facts->blind &&
        mp_reader_stream(replay->reader, facts->first_stream)->first_time >= replay->options.from;
    if (event->kind == MP_GAUGE_RSS_PEAK && (before ? event->size > before : whole_life) &&
        event->size > facts->peak_rss)
        facts->peak_rss = event->size;
    facts->gauges[event->kind] = event->size;
}

static mp_status thread(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_status status = MP_OK;
    mp_thread_state *state = mp_thread_for(replay, stream, event->tid, &status);
    if (!state)
        return status;
    state->facts.ended = event->kind == MP_THREAD_END;
    if (event->text) {
        state->facts.name = event->text;
        state->facts.name_stream = (uint32_t)stream;
    }
    return MP_OK;
}

mp_status mp_journal_event(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_journal *journal = &replay->journal;
    bool counted = mp_lineage_of(replay, stream)->facts.counted;
    switch (event->type) {
    case MP_EVENT_GAP:
        return gap(replay, stream, event);
    case MP_EVENT_GAUGE:
        gauge(replay, stream, event);
        return MP_OK;
    case MP_EVENT_THREAD:
        return thread(replay, stream, event);
    case MP_EVENT_NOTE:
        return counted ? record(&journal->notes, stream, event) : MP_OK;
    case MP_EVENT_MARK:
        return counted && replay->in_range ? record(&journal->marks, stream, event) : MP_OK;
    case MP_EVENT_FAILED:
        if (counted && replay->in_range &&
            (!journal->failures++ || event->size > journal->largest_failure.event.size))
            journal->largest_failure = (mp_incident){stream, *event};
        return MP_OK;
    default:
        return MP_OK;
    }
}

void mp_journal_begin_range(mp_replay *replay)
{
    mp_journal *journal = &replay->journal;
    journal->rss_peak = journal->rss_high = journal->rss;
    for (size_t i = 0; i < replay->process_count; i++) {
        mp_process *process = &replay->processes[i].facts;
        process->peak_rss = process->gauges[MP_GAUGE_RSS];
        process->in_range =
            process->state == MP_PROCESS_RUNNING || process->state == MP_PROCESS_ROTATING;
    }
}
