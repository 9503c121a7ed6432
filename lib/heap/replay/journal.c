/* The events that move no memory: gaps, notes, marks, failures, gauges and thread names. */
#include "lib/heap/replay/state.h"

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
    mp_results_abandon(process);
    for (; process; process = process->parent) {
        for (uint32_t index = process->sites; index;) {
            mp_site *site = &replay->ledger.sites.items[index];
            mp_ledger_doubt(&replay->ledger, site);
            index = site->next;
        }
    }
}

static mp_status gap(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    const mp_stream *about = mp_reader_stream(replay->reader, stream);
    if (event->kind == MP_GAP_COMPACTED) {
        process->facts.compacted_until = event->time + event->size;
        return MP_OK;
    }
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

/* A note of an unknown kind may be about anything. */
static mp_incidents *notes_of_kind(mp_journal *journal, uint8_t kind)
{
    if (kind == MP_NOTE_REMARK)
        return &journal->remarks;
    return kind == MP_NOTE_BLOCKS ? &journal->missed_blocks : &journal->missed_processes;
}

/* A daemon also answers for what it inherited from parents that have ended. */
static void settle_leaks(mp_replay *replay, size_t stream)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    process->facts.shut_down = true;
    do {
        for (uint32_t index = process->sites; index;) {
            mp_site *site = &replay->ledger.sites.items[index];
            mp_ledger_settle(&replay->ledger, site);
            index = site->next;
        }
        process = process->parent;
    } while (process && process->facts.state == MP_PROCESS_ENDED);
}

static mp_status thread(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_status status = MP_OK;
    mp_thread_state *state = mp_thread_for(replay, stream, event->tid, &status);
    if (!state)
        return status;
    state->facts.ended = event->kind == MP_THREAD_END;
    /* A thread's creator may name it before its first event, which has the kernel's name for it. */
    bool is_outranked = event->kind == MP_THREAD_START && state->named;
    state->named = !state->facts.ended && (state->named || event->kind == MP_THREAD_NAME);
    if (event->text && !is_outranked) {
        state->facts.name = event->text;
        state->facts.name_stream = (uint32_t)stream;
    }
    return MP_OK;
}

static mp_status mark(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_process *process = &mp_lineage_of(replay, stream)->facts;
    if (event->kind == MP_MARK_SHUTDOWN) {
        settle_leaks(replay, stream);
    } else if (event->kind == MP_MARK_TITLE) {
        process->title = event->text;
        process->title_stream = (uint32_t)stream;
    } else if (process->counted && replay->in_range) {
        return record(&replay->journal.marks, stream, event);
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
        mp_rss_take_gauge(replay, mp_lineage_of(replay, stream), event);
        return MP_OK;
    case MP_EVENT_SCAN:
        if (event->kind == MP_SCAN_END)
            mp_rss_end_scan(replay, mp_lineage_of(replay, stream));
        return MP_OK;
    case MP_EVENT_THREAD:
        return thread(replay, stream, event);
    case MP_EVENT_NOTE:
        return counted ? record(notes_of_kind(journal, event->kind), stream, event) : MP_OK;
    case MP_EVENT_MARK:
        return mark(replay, stream, event);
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
    mp_rss_begin_range(replay);
    for (size_t i = 0; i < replay->process_count; i++) {
        mp_process *process = &replay->processes[i].facts;
        process->in_range =
            process->state == MP_PROCESS_RUNNING || process->state == MP_PROCESS_ROTATING;
    }
}
