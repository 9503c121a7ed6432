/* Takes events from the reader and hands each to the part that knows it. */
#include "lib/heap/replay/state.h"

#include <stdlib.h>

enum { SPARE_STREAMS = 64 };

mp_status mp_replay_new(mp_reader *reader, const mp_replay_options *options, mp_replay **result)
{
    mp_replay *replay = *result = calloc(1, sizeof *replay);
    if (!replay)
        return MP_NOMEM;
    size_t count = mp_reader_stream_count(reader);
    replay->reader = reader;
    replay->notes_tag = 1;
    if (options)
        replay->options = *options;
    /* Processes point at each other, so they cannot move. Doubling makes new starts rare. */
    size_t room = replay->stream_room = 2 * count + SPARE_STREAMS + replay->options.spare_streams;
    replay->streams = calloc(room + 1, sizeof *replay->streams);
    replay->processes = calloc(room + 1, sizeof *replay->processes);
    replay->ledger.shares = calloc(room + 1, sizeof *replay->ledger.shares);
    replay->ledger.late_starts = calloc(room + 1, sizeof *replay->ledger.late_starts);
    mp_status status = MP_NOMEM;
    if (replay->streams && replay->processes && replay->ledger.shares &&
        replay->ledger.late_starts) {
        replay->stream_count = count;
        status = mp_processes_link(replay, 0);
    }
    if (status == MP_OK)
        status = mp_reader_select(reader, 0, UINT64_MAX, replay->options.read);
    if (status != MP_OK) {
        mp_replay_free(replay);
        *result = NULL;
    }
    return status;
}

void mp_replay_free(mp_replay *replay)
{
    if (!replay)
        return;
    for (size_t i = 0; i < replay->stream_count; i++)
        mp_sites_forget(&replay->streams[i]);
    for (size_t i = 0; i < replay->process_count; i++) {
        mp_lineage *process = &replay->processes[i];
        mp_history_end(replay, process);
        mp_sharing_free(process);
        mp_results_forget(process);
        mp_mappings_end(replay, process);
        free(process->living.items);
        mp_territory_free(&process->territory);
    }
    mp_map_clear(NULL, &replay->thread_index);
    mp_map_clear(NULL, &replay->stream_of_id);
    mp_ledger_free(&replay->ledger);
    free(replay->ledger.shares);
    free(replay->ledger.late_starts);
    free(replay->journal.gaps.first.items);
    free(replay->journal.remarks.first.items);
    free(replay->journal.missed_blocks.first.items);
    free(replay->journal.missed_processes.first.items);
    free(replay->journal.marks.first.items);
    free(replay->streams);
    free(replay->processes);
    free(replay->forks.items);
    free(replay->threads.items);
    free(replay->details.items);
    free(replay->partly_freed.items);
    free(replay);
}

static mp_status apply(mp_replay *replay, size_t stream, const mp_event *event)
{
    switch (event->type) {
    case MP_EVENT_START:
        mp_process_start(replay, stream);
        return MP_OK;
    case MP_EVENT_END:
        mp_history_end(replay, mp_lineage_of(replay, stream));
        return mp_process_end(replay, stream);
    case MP_EVENT_FORK:
        return mp_process_fork(replay, stream, event);
    case MP_EVENT_MAP:
    case MP_EVENT_HELD_MAP:
        return mp_mappings_map(replay, stream, event);
    case MP_EVENT_UNMAP:
        return mp_mappings_unmap(replay, stream, event);
    case MP_EVENT_TOTAL:
        return mp_history_total(replay, stream, event);
    case MP_EVENT_TERRITORY:
        return mp_history_territory(replay, stream, event);
    case MP_EVENT_CULLED:
        return mp_blocks_cull(replay, stream, event);
    case MP_EVENT_SEARCH:
    case MP_EVENT_UNREACHED:
        return mp_results_take(replay, stream, event);
    default:
        return mp_journal_event(replay, stream, event);
    }
}

mp_status mp_replay_apply(mp_replay *replay, size_t stream, const mp_event *events, size_t count)
{
    const mp_replay_options *options = &replay->options;
    mp_status status = MP_OK;
    for (size_t i = 0, done; i < count && status == MP_OK; i += done) {
        if (mp_is_block_event(&events[i])) {
            status = mp_blocks_replay(replay, stream, events + i, count - i, &done);
            continue;
        }
        done = 1;
        status = apply(replay, stream, &events[i]);
        if (status == MP_OK && options->observe)
            status = options->observe(options->context, stream, &events[i]);
    }
    return status;
}

static mp_status apply_batch(mp_replay *replay, mp_batch batch)
{
    replay->took_late_events |= batch.events->time < replay->latest_before_refresh;
    replay->latest = MP_HIGHER(replay->latest, batch.events[batch.count - 1].time);
    return mp_replay_apply(replay, batch.stream, batch.events, batch.count);
}

/* Only the events that are not about blocks are built. */
mp_status mp_replay_apply_loan(mp_replay *replay, size_t stream, mp_loan loan)
{
    mp_status status = MP_OK;
    replay->took_late_events |= loan.events->time < replay->latest_before_refresh;
    while (status == MP_OK && mp_events_left(loan.events) && loan.events->time < loan.before) {
        mp_event event;
        if (mp_is_block_event(mp_events_shape(loan.events, loan.events->next)))
            status = mp_blocks_replay_loan(replay, stream, loan);
        else if (mp_events_take(loan.events, loan.before, &event, 1))
            status =
                apply_batch(replay, (mp_batch){.stream = stream, .events = &event, .count = 1});
    }
    return status;
}

static mp_status advance(mp_replay *replay, uint64_t until)
{
    /* Whoever has run the replay this far may have used the reader since. */
    if (until <= replay->reached)
        return MP_OK;
    mp_batch batch;
    mp_loan loan;
    mp_status status;
    while ((status = mp_reader_lend_before(replay->reader, until, &batch, &loan)) == MP_OK) {
        status = loan.events ? mp_replay_apply_loan(replay, batch.stream, loan)
                             : apply_batch(replay, batch);
        if (status != MP_OK)
            return status;
    }
    replay->reached = until;
    return status == MP_END ? MP_OK : status;
}

mp_status mp_replay_refresh(mp_replay *replay, const bool *counted)
{
    size_t known = replay->stream_count, count = mp_reader_stream_count(replay->reader);
    if (replay->options.read)
        return MP_MISUSE;
    if (count > replay->stream_room)
        return MP_END;
    replay->options.counted = counted;
    replay->stream_count = count;
    replay->latest_before_refresh = replay->latest;
    replay->reached = 0;
    return mp_processes_link(replay, known);
}

bool mp_replay_took_late_events(const mp_replay *replay)
{
    return replay->took_late_events;
}

mp_status mp_replay_run(mp_replay *replay, uint64_t until)
{
    uint64_t from = replay->options.from;
    if (!replay->in_range && until >= from) {
        mp_status status = advance(replay, from);
        if (status != MP_OK)
            return status;
        replay->in_range = true;
        replay->notes_tag++;
        mp_ledger_begin_range(&replay->ledger, replay->process_count, from);
        mp_journal_begin_range(replay);
    }
    replay->until = until;
    return advance(replay, until);
}

void mp_replay_begin_interval(mp_replay *replay)
{
    mp_ledger_begin_interval(&replay->ledger);
    replay->notes_tag++;
    replay->journal.rss_high = replay->journal.rss;
}

void mp_replay_restart_peaks(mp_replay *replay)
{
    for (mp_level *level = replay->ledger.levels; level < replay->ledger.levels + MP_MEMORY_KINDS;
         level++)
        level->peak = level->recent = level->live;
}

void mp_replay_begin_generation(mp_replay *replay, uint64_t time)
{
    mp_ledger_begin_generation(&replay->ledger, time);
    mp_blocks_forget_sites(replay);
}

const mp_ledger *mp_replay_ledger(const mp_replay *replay)
{
    return &replay->ledger;
}

mp_territory *mp_replay_territory(mp_replay *replay, size_t process)
{
    return &replay->processes[process].root->territory;
}

uint64_t mp_replay_restart_heap_high(mp_replay *replay, size_t process)
{
    mp_share *share = &replay->ledger.shares[process][MP_MEMORY_HEAP];
    uint64_t high = MP_HIGHER(share->high, share->recent);
    share->high = share->recent = share->live;
    return high;
}

const mp_journal *mp_replay_journal(const mp_replay *replay)
{
    return &replay->journal;
}

size_t mp_replay_process_count(const mp_replay *replay)
{
    return replay->process_count;
}

size_t mp_replay_process_of(const mp_replay *replay, size_t stream)
{
    return replay->streams[stream].process;
}

const mp_process *mp_replay_process(const mp_replay *replay, size_t index)
{
    return &replay->processes[index].facts;
}

mp_site *mp_replay_site(mp_replay *replay, size_t index)
{
    return &replay->ledger.sites.items[index];
}
