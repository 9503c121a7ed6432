#include "libfmt/read/catalog.h"

#include <stdlib.h>

/* An extent may grow to this many records, or to this part of its first record's number. So a seek
 * passes few headers, and the extents of a stream grow only with the logarithm of its length. */
enum { EXTENT_RECORDS = 32, EXTENT_SHARE = 32 };

mp_catalog_entry *mp_catalog_find(const mp_reader *reader, uint64_t id)
{
    size_t position = mp_map_find(&reader->stream_of_id, id);
    return position == MP_NOWHERE ? NULL : reader->streams.items[position];
}

mp_catalog_entry *mp_catalog_stream(mp_reader *reader, uint64_t id)
{
    mp_catalog_entry *stream = mp_catalog_find(reader, id);
    if (stream)
        return stream;
    stream = mp_arena_take(reader->allocator, &reader->arena, sizeof *stream);
    if (!stream)
        return NULL;
    *stream = (mp_catalog_entry){.facts.header.id = id};
    bool added =
        MP_PUSH(reader->allocator, reader->streams, stream) &&
        mp_map_add(reader->allocator, &reader->stream_of_id, id, reader->streams.count - 1);
    return added ? stream : NULL;
}

static bool extends(const mp_record_extent *extent, const mp_record *record)
{
    uint64_t limit = MP_HIGHER(extent->first.number / EXTENT_SHARE, EXTENT_RECORDS);
    return mp_continues(extent->end, mp_position_of(record)) &&
           extent->folded == (record->flags & MP_RECORD_FOLDED) &&
           !((extent->types | mp_type_bit(record->type)) & mp_type_bit(MP_RECORD_END)) &&
           extent->end.number - extent->first.number < limit;
}

mp_status mp_catalog_add(mp_reader *reader, mp_catalog_entry *stream, const mp_input *input,
                         uint64_t segment, uint64_t offset, const mp_record *record, bool adjacent)
{
    if (!adjacent || !extends(&stream->extents.items[stream->extents.count - 1], record)) {
        mp_record_extent fresh = {.input = input->index,
                                  .segment = segment,
                                  .offset = offset,
                                  .first = mp_position_of(record),
                                  .hint_number = record->number,
                                  .hint_offset = offset,
                                  .folded = record->flags & MP_RECORD_FOLDED};
        if (!MP_PUSH(reader->allocator, stream->extents, fresh))
            return mp_fail_memory(reader);
    }
    mp_record_extent *extent = &stream->extents.items[stream->extents.count - 1];
    extent->end = mp_position_after(record);
    extent->end_offset = offset + mp_record_size(record);
    extent->types |= mp_type_bit(record->type);
    stream->needs_plan = true;
    return MP_OK;
}

void mp_catalog_remove(mp_input *input)
{
    for (size_t i = 0; i < input->streams.count; i++) {
        mp_catalog_entry *stream = input->streams.items[i];
        size_t kept = 0;
        for (size_t j = 0; j < stream->extents.count; j++)
            if (stream->extents.items[j].input != input->index)
                stream->extents.items[kept++] = stream->extents.items[j];
        stream->extents.count = kept;
        stream->needs_plan = true;
    }
    input->streams.count = input->file_records.count = 0;
    input->stored_losses.count = input->found_losses.count = 0;
}

static int by_place(const void *left, const void *right)
{
    const mp_record_extent *a = left, *b = right;
    return a->input != b->input ? MP_ORDER(a->input, b->input) : MP_ORDER(a->offset, b->offset);
}

static int by_first_number(const void *left, const void *right)
{
    return MP_ORDER(((const mp_record_claim *)left)->from, ((const mp_record_claim *)right)->from);
}

typedef struct {
    uint64_t segment, first_number, end_event, events, records, last_time;
} folded_set;

static bool is_better(const folded_set *a, const folded_set *b)
{
    if (a->end_event != b->end_event)
        return a->end_event > b->end_event;
    if (a->events != b->events)
        return a->events > b->events;
    return a->records != b->records ? a->records > b->records : a->last_time > b->last_time;
}

/* The segment whose folded records are used, or 0. The extents are in order of place. */
static uint64_t choose_folded(const mp_record_extent *extents, size_t count)
{
    uint64_t own_end = 0;
    for (size_t i = 0; i < count; i++)
        if (!extents[i].folded)
            own_end = MP_HIGHER(own_end, extents[i].end.number);
    folded_set best = {0};
    for (const mp_record_extent *extent = extents; extent < extents + count;) {
        folded_set set = {.segment = extent->segment, .first_number = UINT64_MAX};
        for (; extent < extents + count && extent->segment == set.segment; extent++) {
            if (!extent->folded)
                continue;
            set.first_number = MP_LOWER(set.first_number, extent->first.number);
            set.end_event = MP_HIGHER(set.end_event, extent->end.event);
            set.events += extent->end.event - extent->first.event;
            set.records += extent->end.number - extent->first.number;
            set.last_time = MP_HIGHER(set.last_time, extent->end.time);
        }
        if (set.first_number >= own_end && is_better(&set, &best))
            best = set;
    }
    return best.segment;
}

/* A heap of offers, with the one from the earliest place on top. */
static void heap_push(mp_record_claim *heap, size_t *count, mp_record_claim offer)
{
    size_t at = (*count)++;
    for (; at && heap[(at - 1) / 2].extent > offer.extent; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = offer;
}

static void heap_pop(mp_record_claim *heap, size_t *count)
{
    mp_record_claim last = heap[--*count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < *count; at = child) {
        child += child + 1 < *count && heap[child + 1].extent < heap[child].extent;
        if (heap[child].extent > last.extent)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
}

/* Gives each number to the earliest offer that holds it. The heap grows in the front of the array,
 * over offers that have been taken. */
static bool settle(mp_reader *reader, mp_catalog_entry *stream, mp_record_claim *offers,
                   size_t count)
{
    uint64_t number = 0;
    for (size_t taken = 0, held = 0; taken < count || held;) {
        if (!held)
            number = offers[taken].from;
        while (taken < count && offers[taken].from <= number)
            heap_push(offers, &held, offers[taken++]);
        mp_record_claim claim = {offers[0].extent, number, offers[0].to};
        if (taken < count)
            claim.to = MP_LOWER(claim.to, offers[taken].from);
        size_t claims = stream->claims.count;
        if (claims && stream->claims.items[claims - 1].extent == claim.extent)
            stream->claims.items[claims - 1].to = claim.to;
        else if (!MP_PUSH(reader->allocator, stream->claims, claim))
            return false;
        number = claim.to;
        while (held && offers[0].to <= number)
            heap_pop(offers, &held);
    }
    return true;
}

mp_status mp_catalog_plan(mp_reader *reader, mp_catalog_entry *stream)
{
    if (!stream->needs_plan)
        return MP_OK;
    stream->needs_plan = false;
    stream->plan++;
    stream->claims.count = 0;
    if (!stream->extents.count)
        return MP_OK;
    MP_SORT(stream->extents, by_place);
    uint64_t folded_segment = choose_folded(stream->extents.items, stream->extents.count);

    MP_VECTOR(mp_record_claim) offers = {0};
    bool done = true;
    for (size_t i = 0; done && i < stream->extents.count; i++) {
        const mp_record_extent *extent = &stream->extents.items[i];
        mp_record_claim offer = {i, extent->first.number, extent->end.number};
        if (!extent->folded || extent->segment == folded_segment)
            done = MP_PUSH(reader->allocator, offers, offer);
    }
    MP_SORT(offers, by_first_number);
    done = done && settle(reader, stream, offers.items, offers.count);
    mp_release(reader->allocator, offers.items);
    return done ? MP_OK : mp_fail_memory(reader);
}
