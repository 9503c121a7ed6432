/* Joins streams into processes, and follows each from its fork to its end. */
#include "lib/heap/replay/state.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_PAGE_SIZE = 4096 };

static int compare_forks(const void *left, const void *right)
{
    const mp_fork_link *a = left, *b = right;
    if (a->stream_id != b->stream_id)
        return MP_ORDER(a->stream_id, b->stream_id);
    return a->token != b->token ? MP_ORDER(a->token, b->token) : MP_ORDER(a->child, b->child);
}

/* Whether `stream` can take over the process of `earlier`, which must have ended by then. */
static bool continues(const mp_replay *replay, const mp_stream *stream, size_t earlier)
{
    return stream->header.link == MP_LINK_ROTATION && !replay->streams[earlier].rotates &&
           mp_reader_stream(replay->reader, earlier)->ending.time <= stream->first_time;
}

static void add_process(mp_replay *replay, size_t index, const mp_stream_header *header)
{
    const bool *counted = replay->options.counted;
    mp_lineage *process = &replay->processes[replay->process_count];
    process->index = (uint32_t)replay->process_count++;
    process->root = process;
    process->needed = 1;
    bool odd_pages = !header->page_size || header->page_size & (header->page_size - 1);
    process->page_size = odd_pages ? DEFAULT_PAGE_SIZE : header->page_size;
    process->facts.first_stream = process->facts.stream = index;
    process->facts.first_image = process->index;
    process->facts.counted = !counted || counted[index];
    process->facts.culled = header->minimum_lifetime;
    if (header->flags & MP_STREAM_EXCERPT)
        process->facts.prelude_until = mp_reader_stream(replay->reader, index)->first_time;
    /* A fork event clears this again. */
    process->facts.blind = (header->link != MP_LINK_NONE && header->link != MP_LINK_EXEC) ||
                           header->flags & MP_STREAM_LATE_START;
    replay->streams[index].process = process->index;
}

static bool link_stream(mp_replay *replay, size_t index)
{
    mp_map *by_id = &replay->stream_of_id;
    const mp_stream *stream = mp_reader_stream(replay->reader, index);
    const mp_stream_header *header = &stream->header;
    const mp_map_slot *linked = mp_map_get(by_id, header->linked_stream);
    if (linked && continues(replay, stream, linked->extra)) {
        replay->streams[linked->extra].rotates = true;
        replay->streams[index].process = replay->streams[linked->extra].process;
    } else {
        add_process(replay, index, header);
    }
    mp_lineage_of(replay, index)->facts.ending = stream->ending;
    if (linked && header->link == MP_LINK_EXEC) {
        mp_process *old = &mp_lineage_of(replay, linked->extra)->facts;
        old->ending = (mp_ending){MP_END_EXEC, 0, old->ending.time};
    }
    if (linked && header->link >= MP_LINK_EXEC &&
        header->pid == mp_reader_stream(replay->reader, linked->extra)->header.pid)
        mp_lineage_of(replay, index)->facts.first_image =
            mp_lineage_of(replay, linked->extra)->facts.first_image;
    if (header->link == MP_LINK_FORK) {
        mp_fork_link *link = MP_APPEND(replay->forks);
        if (!link)
            return false;
        *link = (mp_fork_link){header->linked_stream, header->fork_token, index};
    }
    return mp_map_put(by_id, (mp_map_slot){header->id, 1, (uint32_t)index});
}

static void update_ending(mp_replay *replay, size_t index)
{
    mp_ending *ending = &mp_lineage_of(replay, index)->facts.ending;
    mp_ending now = mp_reader_stream(replay->reader, index)->ending;
    if (replay->streams[index].rotates)
        return;
    /* The program that an exec began may have shown it before the stream's own end did. */
    *ending = ending->reason == MP_END_EXEC && now.reason != MP_END_EXEC
                  ? (mp_ending){MP_END_EXEC, 0, now.time}
                  : now;
}

/* Whether the replay would have gone otherwise, had it known the stream's link from the start.
 * Streams from `first_new` on have just come. */
static bool is_linked_too_late(const mp_replay *replay, size_t index, size_t first_new)
{
    const mp_stream *stream = mp_reader_stream(replay->reader, index);
    const mp_stream_header *header = &stream->header;
    const mp_map_slot *linked = mp_map_get(&replay->stream_of_id, header->linked_stream);
    if (!linked)
        return false;
    if (index < first_new)
        return linked->extra >= first_new ||
               (linked->extra < index && continues(replay, stream, linked->extra));
    if (header->link == MP_LINK_FORK)
        return header->fork_token < replay->streams[linked->extra].tokens_passed;
    const mp_process *earlier = &mp_lineage_of(replay, linked->extra)->facts;
    return earlier->state == MP_PROCESS_ENDED &&
           (header->link == MP_LINK_ROTATION ||
            (header->link == MP_LINK_EXEC && earlier->ending.reason != MP_END_EXEC));
}

mp_status mp_processes_link(mp_replay *replay, size_t first)
{
    for (size_t i = 0; i < first; i++)
        update_ending(replay, i);
    for (size_t i = first; i < replay->stream_count; i++) {
        replay->streams[i].process = SIZE_MAX;
        if (first && is_linked_too_late(replay, i, first))
            return MP_END;
        if ((!replay->options.read || replay->options.read[i]) && !link_stream(replay, i))
            return MP_NOMEM;
    }
    for (size_t i = 0; i < first; i++)
        if (is_linked_too_late(replay, i, first))
            return MP_END;
    if (first < replay->stream_count)
        MP_SORT(replay->forks, compare_forks);
    return MP_OK;
}

void mp_process_start(mp_replay *replay, size_t stream)
{
    mp_process *process = &mp_lineage_of(replay, stream)->facts;
    process->state = MP_PROCESS_RUNNING;
    process->stream = stream;
    process->in_range = replay->in_range;
}

static mp_status adopt(mp_replay *replay, mp_lineage *parent, mp_lineage *child)
{
    mp_lineage *root = parent->root;
    if (!MP_APPEND(root->living))
        return MP_NOMEM;
    size_t at = root->living.count - 1;
    uint32_t *living = root->living.items;
    for (; at && replay->processes[living[at - 1]].facts.ending.time < child->facts.ending.time;
         at--)
        living[at] = living[at - 1];
    living[at] = child->index;

    uint32_t flags = mp_reader_stream(replay->reader, child->facts.stream)->header.flags;
    child->facts.state = MP_PROCESS_FORKED;
    child->facts.blind = parent->facts.blind || flags & MP_STREAM_LATE_START;
    child->facts.lost_events = parent->facts.lost_events;
    child->parent = parent;
    child->root = root;
    child->fork_epoch = parent->epoch;
    parent->needed++;
    mp_mappings_fork(parent, child);
    mp_status status = mp_sharing_fork(replay, parent, child);
    parent->epoch++;
    return status;
}

mp_status mp_process_fork(mp_replay *replay, size_t stream, const mp_event *fork)
{
    uint64_t token = fork->value, *passed = &replay->streams[stream].tokens_passed;
    *passed = MP_HIGHER(*passed, token + 1);
    mp_fork_link key = {mp_reader_stream(replay->reader, stream)->header.id, token, 0};
    size_t low = 0;
    for (size_t high = replay->forks.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_forks(&replay->forks.items[middle], &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    mp_status status = MP_OK;
    for (; status == MP_OK && low < replay->forks.count; low++) {
        const mp_fork_link *link = &replay->forks.items[low];
        if (link->stream_id != key.stream_id || link->token != token)
            break;
        mp_lineage *child = mp_lineage_of(replay, link->child);
        if (child->facts.state == MP_PROCESS_FUTURE)
            status = adopt(replay, mp_lineage_of(replay, stream), child);
        else if (replay->latest_before_refresh && fork->time <= replay->latest_before_refresh)
            status = MP_END;
    }
    return status;
}

static void leave_family(mp_lineage *process)
{
    mp_lineage *root = process->root;
    if (root == process)
        return;
    size_t at = root->living.count - 1;
    while (root->living.items[at] != process->index)
        at--;
    root->living.count--;
    memmove(&root->living.items[at], &root->living.items[at + 1],
            (root->living.count - at) * sizeof *root->living.items);
}

mp_status mp_process_end(mp_replay *replay, size_t stream)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    mp_sites_forget(&replay->streams[stream]);
    mp_results_abandon(process);
    if (replay->streams[stream].rotates) {
        process->facts.state = MP_PROCESS_ROTATING;
        return MP_OK;
    }
    mp_end_reason reason = process->facts.ending.reason;
    if (reason == MP_END_SIZE_CAP || reason == MP_END_WRITE_ERROR || reason == MP_END_ROTATION)
        mp_journal_doubt(replay, process);
    process->facts.state = MP_PROCESS_ENDED;
    mp_rss_end_process(replay, process);
    mp_results_forget(process);
    leave_family(process);
    mp_mappings_end(replay, process);
    return mp_sharing_end(replay, process);
}
