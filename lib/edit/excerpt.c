/* The capture is replayed up to the start of the range. Each process that still matters then is
 * rebuilt in a prelude, one tick before the range so that no real event can fall inside it. One
 * that has rotated keeps its first stream for the prelude, since that ranks before its children. */
#include "lib/edit/excerpt.h"

#include "lib/base/hash.h"
#include "lib/edit/copier.h"
#include "lib/edit/standing_totals.h"
#include "lib/heap/coverage.h"
#include "lib/heap/replay/holdings.h"
#include "lib/heap/resident/unseen.h"
#include "libfmt/missing.h"

#include <stdlib.h>

typedef struct {
    mp_copier copier;
    mp_reader *reader;
    mp_replay *replay;
    mp_unseen *unseen;
    mp_excerpt_range range;
    uint64_t first_id, lowest_id; /* the second, of the streams that are written */
    bool *selected;
    mp_map written; /* from an old stream id to the stream's index, in `extra` */
    mp_map forks;   /* of the fork events copied, by stream id and token */
    size_t stream;  /* the one being written */
    uint64_t prelude_time;
    mp_scans scans; /* before its prelude */
    mp_picture picture;
    mp_standing_totals standing;
} cutter;

static uint64_t first_id_for(const mp_reader *reader, const mp_excerpt_range *range)
{
    uint64_t digest = mp_digest_next(mp_digest_next(0, range->from), range->to);
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
        const mp_stream *stream = mp_reader_stream(reader, i);
        if (!range->wanted || range->wanted[i])
            digest = mp_digest_next(mp_digest_next(digest, stream->header.id), stream->events);
    }
    /* Ids rise with rank, since they break ties in it. */
    return digest >> 1 | 1;
}

static void remember(cutter *cut, mp_map *table, uint64_t key)
{
    if (!mp_map_put(table, (mp_map_slot){key, 1, (uint32_t)cut->stream}))
        cut->copier.status = MP_NOMEM;
}

static uint64_t first_stream_id(const cutter *cut, size_t process)
{
    return cut->first_id + mp_replay_process(cut->replay, process)->first_stream;
}

static uint64_t round_to_tick(const mp_stream_header *header, uint64_t time)
{
    return time - (time - header->origin) % header->tick;
}

static mp_stream_header header_for(const cutter *cut, bool early)
{
    const mp_stream *stream = mp_reader_stream(cut->reader, cut->stream);
    size_t index = mp_replay_process_of(cut->replay, cut->stream);
    const mp_process *process = mp_replay_process(cut->replay, index);
    mp_stream_header header = stream->header;
    header.id = cut->first_id + cut->stream;
    header.flags |= MP_STREAM_EXCERPT;
    if (early)
        header.start = stream->first_time;
    mp_copier_fit_times(&header, stream->first_time);
    if (early)
        header.start = cut->range.from - 1;

    size_t parent = mp_holdings_parent(cut->replay, index);
    const mp_map_slot *linked = mp_map_get(&cut->written, header.linked_stream);
    if (parent != SIZE_MAX && process->first_stream == cut->stream) {
        header.link = MP_LINK_FORK;
        header.linked_stream = first_stream_id(cut, parent);
        header.fork_token = header.id;
    } else if (early && process->first_stream != cut->stream) {
        header.linked_stream = first_stream_id(cut, index);
    } else if (linked && !early) {
        header.linked_stream = cut->first_id + linked->extra;
    } else {
        header.link = MP_LINK_NONE;
        header.linked_stream = header.fork_token = 0;
        header.flags |= process->blind || (early && cut->range.only_new) ? MP_STREAM_LATE_START : 0;
    }
    return header;
}

static void add_to_prelude(cutter *cut, size_t stream, mp_event event)
{
    event.time = cut->prelude_time;
    mp_copier_event(&cut->copier, stream, event);
}

static mp_status add_holding(void *context, uint32_t site, const mp_event *holding)
{
    cutter *cut = context;
    mp_event event = *holding;
    if (event.type == MP_EVENT_FORK)
        event.value = first_stream_id(cut, (size_t)event.value);
    size_t stream = site ? mp_replay_ledger(cut->replay)->sites.items[site].stream : cut->stream;
    add_to_prelude(cut, stream, event);
    return cut->copier.status;
}

static void add_state(cutter *cut, size_t index)
{
    const mp_process *process = mp_replay_process(cut->replay, index);
    const mp_thread *thread;
    for (size_t i = 0; (thread = mp_replay_thread(cut->replay, i)); i++)
        if (thread->process == index && thread->name && !thread->ended)
            add_to_prelude(cut, thread->name_stream,
                           (mp_event){.type = MP_EVENT_THREAD,
                                      .kind = MP_THREAD_NAME,
                                      .tid = thread->tid,
                                      .text = thread->name});
    for (unsigned kind = 1; kind < MP_GAUGES; kind++)
        if (process->gauges[kind])
            add_to_prelude(cut, cut->stream,
                           (mp_event){.type = MP_EVENT_GAUGE,
                                      .kind = (uint8_t)kind,
                                      .size = process->gauges[kind]});
}

static void add_scan_event(void *cut, size_t stream, mp_event event)
{
    add_to_prelude(cut, stream, event);
}

/* All the scans before the range become one. */
static void follow_scans(cutter *cut, size_t stream, const mp_event *event)
{
    mp_picture next;
    mp_scans_step step = mp_scans_take(&cut->scans, stream, event);
    if (step == MP_SCANS_ENDED && mp_scans_apply(&cut->scans, event->time, &cut->picture, &next)) {
        mp_picture_free(&cut->picture);
        cut->picture = next;
    } else if (step == MP_SCANS_ENDED || step == MP_SCANS_NOMEM) {
        cut->copier.status = MP_NOMEM;
    }
}

/* Carries an event from before the range if it still matters. */
static void carry(cutter *cut, size_t stream, const mp_event *event)
{
    follow_scans(cut, stream, event);
    const mp_process *process =
        mp_replay_process(cut->replay, mp_replay_process_of(cut->replay, stream));
    bool is_in_history = cut->prelude_time < process->compacted_until;
    if (is_in_history && !mp_standing_totals_take(&cut->standing, event))
        cut->copier.status = MP_NOMEM;
    mp_event copy = *event;
    switch (event->type) {
    case MP_EVENT_GAP:
        if (event->kind == MP_GAP_COMPACTED && !is_in_history)
            return;
        copy.size = event->size > cut->prelude_time - event->time
                        ? event->size - (cut->prelude_time - event->time)
                        : 0;
        break;
    case MP_EVENT_NOTE:
    case MP_EVENT_MODULE:
        break;
    default:
        return;
    }
    add_to_prelude(cut, stream, copy);
}

static void copy_event(cutter *cut, size_t stream, const mp_event *event)
{
    if (event->time < cut->range.from || event->type == MP_EVENT_START ||
        event->type == MP_EVENT_END)
        return;
    if (event->type == MP_EVENT_FORK)
        remember(cut, &cut->forks,
                 mp_digest_next(mp_reader_stream(cut->reader, stream)->header.id, event->value));
    mp_copier_event(&cut->copier, stream, *event);
}

static void each_selected(cutter *cut, uint64_t from, uint64_t to,
                          void (*use)(cutter *, size_t, const mp_event *))
{
    mp_batch batch;
    mp_status status = mp_reader_select(cut->reader, from, to, cut->selected);
    while (status == MP_OK && cut->copier.status == MP_OK &&
           (status = mp_reader_next(cut->reader, &batch)) == MP_OK)
        for (size_t i = 0; i < batch.count; i++)
            use(cut, batch.stream, &batch.events[i]);
    if (status != MP_END && cut->copier.status == MP_OK)
        cut->copier.status = status;
}

/* Without these, the pages of blocks that were freed earlier would pass for unseen memory. */
static void add_territory(cutter *cut, size_t process)
{
    if (mp_holdings_parent(cut->replay, process) != SIZE_MAX)
        return;
    mp_territory *territory = mp_replay_territory(cut->replay, process);
    mp_territory_join(territory);
    for (size_t i = 0; i < territory->ranges.count; i++)
        add_to_prelude(cut, cut->stream, mp_territory_event(territory->ranges.items[i]));
}

static void write_prelude(cutter *cut, size_t process)
{
    mp_status status =
        cut->range.only_new
            ? MP_OK
            : mp_holdings_rebuild(cut->replay, process, cut->prelude_time, add_holding, cut);
    if (cut->copier.status == MP_OK)
        cut->copier.status = status;
    /* After the blocks, so that the gaps cast their doubt on them. */
    size_t last = mp_replay_process(cut->replay, process)->stream;
    for (size_t i = 0; i <= last; i++)
        cut->selected[i] = mp_replay_process_of(cut->replay, i) == process;
    each_selected(cut, 0, cut->range.from, carry);
    mp_standing_totals_give(&cut->standing, cut->stream, add_scan_event, cut);
    if (!cut->range.only_new) {
        add_territory(cut, process);
        mp_unseen_rebuild(cut->unseen, process, add_scan_event, cut);
    }
    /* After the claims, or a reader would guess lines for what the gauges show. */
    add_state(cut, process);
    mp_scans_rebuild(&cut->scans, &cut->picture, cut->stream, add_scan_event, cut);
    mp_scans_free(&cut->scans);
    mp_picture_free(&cut->picture);
    for (size_t i = 0; i <= last; i++)
        cut->selected[i] = false;
}

static mp_ending ending_for(const cutter *cut, const mp_stream_header *header, bool early)
{
    const mp_stream *stream = mp_reader_stream(cut->reader, cut->stream);
    mp_ending ending = stream->ending;
    if (ending.time >= cut->range.to) {
        /* On the next tick, so that no process ends before another's last events. */
        uint64_t stop = cut->range.to > header->start ? cut->range.to : header->start;
        if (header->tick - 1 < ending.time - cut->range.to && stop == cut->range.to)
            ending.time = stop + header->tick - 1;
        else if (stop != cut->range.to && stop < ending.time)
            ending.time = stop;
        return (mp_ending){MP_END_STOP, 0, ending.time};
    }
    if (early && ending.time < cut->range.from)
        ending.time = cut->prelude_time;
    if (ending.reason == MP_END_CUT)
        ending.reason = MP_END_UNKNOWN;
    return ending;
}

/* An early stream is one that began before the range. */
static void write_stream(cutter *cut, bool early)
{
    mp_stream_header header = header_for(cut, early);
    cut->copier.status = mp_writer_begin_stream(cut->copier.writer, &header);
    cut->prelude_time = round_to_tick(&header, header.start);
    if (!cut->written.count)
        cut->lowest_id = header.id;
    size_t process = mp_replay_process_of(cut->replay, cut->stream);
    if (early && mp_replay_process(cut->replay, process)->first_stream == cut->stream)
        write_prelude(cut, process);
    cut->selected[cut->stream] = true;
    each_selected(cut, cut->range.from, cut->range.to, copy_event);
    cut->selected[cut->stream] = false;
    mp_copier_end_stream(&cut->copier, ending_for(cut, &header, early));
    remember(cut, &cut->written, mp_reader_stream(cut->reader, cut->stream)->header.id);
}

/* A stream holds memory from its fork or rotation on, even if it begins after the range. */
static bool inherits_in_range(const cutter *cut, const mp_stream_header *header)
{
    if (header->link == MP_LINK_FORK)
        return mp_map_get(&cut->forks, mp_digest_next(header->linked_stream, header->fork_token)) !=
               NULL;
    const mp_map_slot *linked = mp_map_get(&cut->written, header->linked_stream);
    return header->link == MP_LINK_ROTATION && linked &&
           mp_reader_stream(cut->reader, linked->extra)->ending.time < cut->range.to;
}

static void consider_stream(cutter *cut)
{
    const mp_stream *stream = mp_reader_stream(cut->reader, cut->stream);
    size_t index = mp_replay_process_of(cut->replay, cut->stream);
    if (index == SIZE_MAX)
        return;
    const mp_process *process = mp_replay_process(cut->replay, index);
    bool current = (process->stream == cut->stream || process->first_stream == cut->stream) &&
                   mp_holdings_needed(cut->replay, index);
    if (stream->first_time < cut->range.from) {
        if (current)
            write_stream(cut, true);
        return;
    }
    if (stream->first_time < cut->range.to || current || inherits_in_range(cut, &stream->header))
        write_stream(cut, false);
}

static mp_status observe(void *context, size_t stream, const mp_event *event)
{
    return mp_unseen_take(((cutter *)context)->unseen, stream, event);
}

mp_status mp_excerpt(mp_reader *reader, const mp_excerpt_range *range, mp_writer *writer,
                     size_t *streams)
{
    size_t count = mp_reader_stream_count(reader);
    cutter cut = {.copier = {.reader = reader, .writer = writer},
                  .reader = reader,
                  .range = *range,
                  .first_id = first_id_for(reader, range),
                  .selected = calloc(count + 1, sizeof(bool))};
    mp_replay_options options = {.read = range->wanted,
                                 .by_thread = true,
                                 .details = true,
                                 .territory = true,
                                 .context = &cut,
                                 .observe = observe};
    mp_status *status = &cut.copier.status;
    *status = cut.selected ? mp_replay_new(reader, &options, &cut.replay) : MP_NOMEM;
    if (*status == MP_OK && !(cut.unseen = mp_unseen_new(cut.replay, &(mp_unseen_options){0})))
        *status = MP_NOMEM;
    if (*status == MP_OK)
        *status = mp_replay_run(cut.replay, range->from);
    for (; cut.stream < count && *status == MP_OK && range->from < range->to; cut.stream++)
        consider_stream(&cut);
    *streams = cut.written.count;
    uint64_t missing;
    if (*status == MP_OK && mp_reader_misses_streams(reader, &missing))
        *status = mp_writer_missing(writer, (uint32_t)MP_LOWER(missing, UINT32_MAX), cut.lowest_id);
    if (*status == MP_OK)
        *status = mp_coverage_pass_on(reader, range->wanted, false, writer);
    mp_unseen_free(cut.unseen);
    mp_replay_free(cut.replay);
    mp_map_clear(NULL, &cut.written);
    mp_map_clear(NULL, &cut.forks);
    free(cut.selected);
    return mp_copier_finish(&cut.copier);
}
