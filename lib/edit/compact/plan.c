/* Replays what is to be compacted, and notes where in it the moments could be. */
#include "lib/edit/compact/plan.h"

#include "lib/base/hash.h"
#include "lib/edit/compact/feed.h"

#include <string.h>

enum { MOST_INTERVALS = 256, FEWEST_INTERVALS = 128, BYTES_PER_INTERVAL = 16 << 10 };

typedef struct {
    mp_plan *plan;
    mp_feed feed;
    uint64_t interval_end;
    mp_highest highest[MP_PEAK_KINDS]; /* in this interval */
    mp_event numbered[MP_LONGEST_FEED_RUN];
} planner;

static void check(planner *p, bool has_memory)
{
    if (!has_memory && p->feed.status == MP_OK)
        p->feed.status = MP_NOMEM;
}

static void close_interval(planner *p)
{
    mp_plan *plan = p->plan;
    for (int kind = 0; kind < MP_PEAK_KINDS; kind++) {
        const mp_highest *highest = &p->highest[kind];
        if (highest->bytes > plan->peaks[kind].bytes)
            plan->peaks[kind] = *highest;
        if (highest->bytes && kind >= MP_PEAK_WITH_UNSEEN)
            check(p, MP_PUSH(NULL, plan->candidates, highest->at));
    }
    memset(p->highest, 0, sizeof p->highest);
    mp_kept_moment end = {p->feed.position,
                          MP_LOWER(p->interval_end, plan->input.until) - plan->tick, SIZE_MAX,
                          .ends_interval = true};
    check(p, MP_PUSH(NULL, plan->candidates, end));
}

static void note_rise(planner *p, int kind, uint64_t bytes, mp_kept_moment at)
{
    if (bytes > p->highest[kind].bytes)
        p->highest[kind] = (mp_highest){at, bytes};
}

/* The replay gets each event's index for its time, so its peak names the very event. */
static void take_blocks(planner *p, mp_batch run, uint64_t position)
{
    mp_replay *replay = p->plan->replay;
    const mp_level *levels = mp_replay_ledger(replay)->levels;
    const uint64_t before[] = {levels[MP_MEMORY_HEAP].live, levels[MP_MEMORY_POOL].live};
    for (size_t i = 0; i < run.count; i++) {
        p->numbered[i] = run.events[i];
        p->numbered[i].time = i;
    }
    mp_replay_restart_peaks(replay);
    p->feed.status = mp_replay_apply(replay, run.stream, p->numbered, run.count);
    for (int memory = MP_MEMORY_HEAP; memory <= MP_MEMORY_POOL; memory++) {
        const mp_level *level = &levels[memory];
        if (level->peak <= before[memory])
            continue;
        mp_kept_moment at = {.position = position + level->peak_time + 1,
                             .time = run.events[level->peak_time].time,
                             .stream = run.stream};
        note_rise(p, memory, level->peak - level->unseen, at);
        if (memory == MP_MEMORY_HEAP)
            note_rise(p, MP_PEAK_WITH_UNSEEN, level->peak, at);
    }
}

static void read_levels(const mp_replay *replay, uint64_t bytes[MP_PEAK_KINDS])
{
    const mp_level *levels = mp_replay_ledger(replay)->levels;
    for (int memory = 0; memory < MP_MEMORY_KINDS; memory++)
        bytes[memory] = levels[memory].live - levels[memory].unseen;
    bytes[MP_PEAK_WITH_UNSEEN] = levels[MP_MEMORY_HEAP].live;
    bytes[MP_PEAK_OF_RSS] = mp_replay_journal(replay)->rss;
}

static uint64_t fork_key(uint64_t stream_id, uint64_t token)
{
    return mp_digest_next(stream_id, token);
}

mp_planned_fork *mp_plan_fork(const mp_plan *plan, uint64_t stream_id, uint64_t token)
{
    const mp_map_slot *slot = mp_map_get(&plan->fork_index, fork_key(stream_id, token));
    return slot ? &plan->forks.items[slot->extra] : NULL;
}

static void note_scan(planner *p, mp_planned_stream *stream, const mp_event *event,
                      mp_kept_moment pin)
{
    const mp_scans *scans = &p->plan->survey.processes[pin.stream].scans;
    if (scans->ended > stream->scans.count)
        check(p, MP_PUSH(NULL, stream->scans, ((mp_moment_pair){stream->open_scan, pin})));
    if (!scans->open)
        stream->open_scan = (mp_kept_moment){0};
    else if (event->tid == scans->scanner && event->kind != MP_SCAN_END)
        stream->open_scan = pin;
}

static void note_pin(planner *p, const mp_event *event, mp_kept_moment pin)
{
    mp_plan *plan = p->plan;
    mp_planned_stream *stream = &plan->streams[pin.stream];
    if (event->type == MP_EVENT_START) {
        stream->has_begun = true;
    } else if (event->type == MP_EVENT_END) {
        stream->end = pin;
    } else if (event->type == MP_EVENT_SCAN) {
        note_scan(p, stream, event, pin);
    } else if (event->type == MP_EVENT_FORK) {
        mp_map_slot entry = {fork_key(stream->source->header.id, event->value), 1,
                             (uint32_t)plan->forks.count};
        check(p,
              MP_PUSH(NULL, plan->forks, ((mp_planned_fork){.at = pin, .token = event->value})) &&
                  mp_map_put(&plan->fork_index, entry));
    } else if (event->type == MP_EVENT_SEARCH && event->kind == MP_SEARCH_END) {
        stream->search = (mp_moment_pair){stream->open_search, pin};
        stream->open_search = (mp_kept_moment){0};
    } else if (event->type == MP_EVENT_SEARCH) {
        stream->open_search = pin;
        stream->open_search.keeps_blocks = event->kind == MP_SEARCH_BEGIN;
    } else if (event->type == MP_EVENT_MARK && event->kind == MP_MARK_SHUTDOWN) {
        stream->shutdown = stream->shutdown.time ? stream->shutdown : pin;
    } else if (event->type == MP_EVENT_MARK && event->kind != MP_MARK_TITLE) {
        pin.keeps_blocks = false;
        check(p, MP_PUSH(NULL, plan->marks, pin));
    }
}

static void take_other(planner *p, size_t stream, const mp_event *event, uint64_t position)
{
    mp_plan *plan = p->plan;
    uint64_t before[MP_PEAK_KINDS], after[MP_PEAK_KINDS];
    read_levels(plan->replay, before);
    p->feed.status = mp_replay_apply(plan->replay, stream, event, 1);
    if (p->feed.status == MP_OK)
        p->feed.status = mp_unseen_take(plan->unseen, stream, event);
    check(p, mp_survey_take(&plan->survey, stream, event));
    if (p->feed.status != MP_OK)
        return;
    const mp_unseen_process *unseen = &plan->unseen->processes.items[stream];
    plan->has_unseen |= unseen->claims.count || unseen->guessed;
    read_levels(plan->replay, after);
    for (int kind = 0; kind < MP_PEAK_KINDS; kind++)
        if (after[kind] > before[kind])
            note_rise(p, kind, after[kind],
                      (mp_kept_moment){.position = position + 1, event->time, stream});
    note_pin(
        p, event,
        (mp_kept_moment){position, event->time, stream, .is_pinned = true, .keeps_blocks = true});
}

static mp_status replay_all(mp_plan *plan)
{
    planner *p = calloc(1, sizeof *p);
    if (!p)
        return MP_NOMEM;
    p->plan = plan;
    p->feed = (mp_feed){.reader = plan->input.reader, .until = plan->input.until};
    while (mp_feed_fill(&p->feed)) {
        uint64_t time = p->feed.batch.events->time, position = p->feed.position;
        if (time >= p->interval_end && p->interval_end)
            close_interval(p);
        if (time >= p->interval_end)
            p->interval_end = time - (time - plan->origin) % plan->interval + plan->interval;
        mp_batch run = mp_feed_take(&p->feed, UINT64_MAX, p->interval_end);
        if (mp_feed_is_block(run.events))
            take_blocks(p, run, position);
        else
            take_other(p, run.stream, run.events, position);
    }
    p->interval_end = plan->input.until;
    close_interval(p);
    mp_status status = p->feed.status;
    free(p);
    return status;
}

static void choose_interval(mp_plan *plan)
{
    const mp_stream *first = mp_reader_stream(plan->input.reader, 0);
    uint64_t most = MP_HIGHER(plan->input.budget / BYTES_PER_INTERVAL, FEWEST_INTERVALS);
    plan->origin = mp_reader_origin(plan->input.reader);
    plan->interval = plan->tick = first->header.tick;
    while ((plan->input.until - first->first_time) / plan->interval >
           MP_LOWER(most, MOST_INTERVALS))
        plan->interval *= 2;
}

mp_status mp_plan_read(mp_plan *plan, const mp_compaction_input *input)
{
    size_t count = mp_reader_stream_count(input->reader);
    *plan = (mp_plan){.input = *input, .streams = calloc(count + 1, sizeof *plan->streams)};
    if (!plan->streams)
        return MP_NOMEM;
    plan->stream_count = count;
    for (size_t i = 0; i < count; i++) {
        const mp_stream *stream = mp_reader_stream(input->reader, i);
        plan->streams[i].source = mp_sources_find(input->sources, stream->header.id - input->shift);
        if (!plan->streams[i].source || !stream->has_header)
            return MP_CORRUPT;
    }
    if (!count || input->until <= mp_reader_stream(input->reader, 0)->first_time)
        return MP_MISUSE;
    choose_interval(plan);
    mp_status status =
        mp_replay_new(input->reader, &(mp_replay_options){.territory = true}, &plan->replay);
    if (status == MP_OK)
        status = mp_replay_run(plan->replay, 0);
    if (status == MP_OK && (!(plan->unseen = mp_unseen_new(
                                  plan->replay, &(mp_unseen_options){.adds_to_heap = true})) ||
                            !mp_survey_begin(&plan->survey, input->reader, plan->replay, 0)))
        status = MP_NOMEM;
    return status == MP_OK ? replay_all(plan) : status;
}

void mp_plan_free(mp_plan *plan)
{
    for (size_t i = 0; i < plan->stream_count; i++)
        free(plan->streams[i].scans.items);
    free(plan->streams);
    mp_survey_free(&plan->survey);
    mp_unseen_free(plan->unseen);
    mp_replay_free(plan->replay);
    mp_map_clear(NULL, &plan->fork_index);
    free(plan->forks.items);
    free(plan->marks.items);
    free(plan->candidates.items);
    free(plan->moments.items);
}
