#include "libfmt/read/streams.h"

#include "lib/base/hash.h"
#include "libfmt/read/catalog.h"
#include "libfmt/read/walk.h"

#include <stdlib.h>

static mp_status read_facts(mp_reader *reader, const mp_place *place, const mp_stream *earlier,
                            mp_stream *facts)
{
    /* Each decoding takes memory for good, and an open stream is summarised at every refresh. */
    if (place->record.type == MP_RECORD_STREAM && earlier->open && earlier->has_header) {
        facts->has_header = true;
        facts->header = earlier->header;
        return MP_OK;
    }
    mp_payload payload;
    mp_status status = mp_fetch_payload(reader, place, NULL, &payload);
    if (status != MP_OK)
        return status;
    if (place->record.type == MP_RECORD_END) {
        facts->ending = payload.ending;
        return MP_OK;
    }
    facts->has_header = true;
    status =
        mp_decode_stream_header(payload.raw, reader->allocator, &reader->arena, &facts->header);
    return status == MP_OK ? MP_OK : mp_fail_memory(reader);
}

static mp_status summarise(mp_reader *reader, mp_catalog_entry *stream)
{
    mp_stream facts = {.header = mp_empty_stream_header(), .ending.reason = MP_END_CUT};
    mp_walk walk = {.stream = stream, .types = mp_type_bit(MP_RECORD_STREAM)};
    mp_kept_record step;
    mp_status status;
    for (bool first = true; (status = mp_walk_next(reader, &walk, &step)) == MP_OK; first = false) {
        const mp_record *record = &step.place.record;
        if (first)
            facts.first_time = facts.header.start = facts.header.origin = record->first_time;
        facts.gaps += step.after_gap;
        facts.lost_events += step.lost_events;
        if (record->type == MP_RECORD_END || (record->type == MP_RECORD_STREAM && walk.types)) {
            walk.types = 0;
            status = read_facts(reader, &step.place, &stream->facts, &facts);
            if (status != MP_OK)
                return status;
        }
    }
    if (status != MP_END)
        return status;
    stream->exists = walk.has_record;
    stream->summarised_plan = stream->plan;
    if (stream->exists) {
        facts.header.id = stream->facts.header.id;
        facts.ending.time = walk.next.time;
        facts.events = walk.next.event - facts.lost_events;
        facts.folded = walk.passed_folded;
        facts.input = stream->extents.items[0].input;
        for (size_t i = 0; !walk.ended && i < stream->extents.count; i++)
            facts.open |= reader->inputs.items[stream->extents.items[i].input]->report.growing;
        if (facts.open)
            facts.ending = (mp_ending){MP_END_STOP, 0, MP_MAX_TIME};
        stream->facts = facts;
    } else { /* all that it was known by has proved bad, or is gone */
        stream->facts.open = false;
        stream->facts.events = stream->facts.gaps = stream->facts.lost_events = 0;
        stream->facts.ending = (mp_ending){MP_END_CUT, 0, stream->facts.first_time};
    }
    return MP_OK;
}

static bool count_losses(mp_reader *reader, mp_map *seen, const mp_missing *losses, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t key = mp_digest_next(losses[i].count, losses[i].witness);
        if (mp_map_find(seen, key) != MP_NOWHERE)
            continue;
        if (!mp_map_add(reader->allocator, seen, key, 0))
            return false;
        reader->misses_streams = true;
        reader->missing_streams += losses[i].count;
    }
    return true;
}

static mp_status count_missing_streams(mp_reader *reader)
{
    reader->misses_streams = false;
    reader->missing_streams = 0;
    mp_map seen = {0};
    bool done = true;
    for (size_t i = 0; done && i < reader->inputs.count; i++) {
        const mp_input *input = reader->inputs.items[i];
        done =
            count_losses(reader, &seen, input->stored_losses.items, input->stored_losses.count) &&
            count_losses(reader, &seen, input->found_losses.items, input->found_losses.count);
    }
    mp_map_clear(reader->allocator, &seen);
    return done ? MP_OK : mp_fail_memory(reader);
}

mp_status mp_streams_refresh(mp_reader *reader)
{
    while (reader->summaries_are_stale) {
        reader->summaries_are_stale = false;
        mp_status status = MP_OK;
        for (size_t i = 0; status == MP_OK && i < reader->streams.count; i++) {
            mp_catalog_entry *stream = reader->streams.items[i];
            if (stream->needs_plan || stream->summarised_plan != stream->plan)
                status = summarise(reader, stream);
        }
        if (status == MP_OK)
            status = count_missing_streams(reader);
        reader->summaries_are_stale |= status != MP_OK;
        if (status != MP_OK && status != MP_AGAIN)
            return status;
    }
    return MP_OK;
}

static int by_rank(const void *left, const void *right)
{
    const mp_stream_header *a = &(*(mp_catalog_entry *const *)left)->facts.header;
    const mp_stream_header *b = &(*(mp_catalog_entry *const *)right)->facts.header;
    return a->start != b->start ? MP_ORDER(a->start, b->start) : MP_ORDER(a->id, b->id);
}

mp_status mp_streams_rank(mp_reader *reader, bool anew)
{
    mp_status status = mp_streams_refresh(reader);
    if (status != MP_OK)
        return status;
    if (!MP_RESERVE(reader->allocator, reader->ranked, reader->streams.count))
        return mp_fail_memory(reader);
    if (anew)
        reader->origin = reader->ranked.count = 0;
    size_t kept = reader->ranked.count;
    for (size_t i = 0; i < reader->streams.count; i++) {
        mp_catalog_entry *stream = reader->streams.items[i];
        if (stream->is_ranked && !anew)
            continue;
        stream->is_ranked = stream->exists;
        if (!stream->exists)
            continue;
        if (!reader->ranked.count || stream->facts.header.origin < reader->origin)
            reader->origin = stream->facts.header.origin;
        stream->ranked_start = stream->facts.header.start;
        reader->ranked.items[reader->ranked.count++] = stream;
    }
    if (reader->ranked.count > kept)
        qsort(reader->ranked.items + kept, reader->ranked.count - kept, sizeof(mp_catalog_entry *),
              by_rank);
    reader->ranks_are_stale &= !anew;
    return MP_OK;
}

size_t mp_reader_stream_count(const mp_reader *reader)
{
    return reader->ranked.count;
}

const mp_stream *mp_reader_stream(const mp_reader *reader, size_t index)
{
    return index < reader->ranked.count ? &reader->ranked.items[index]->facts : NULL;
}

uint64_t mp_reader_origin(const mp_reader *reader)
{
    return reader->origin;
}

bool mp_reader_misses_streams(const mp_reader *reader, uint64_t *count)
{
    if (count)
        *count = reader->missing_streams;
    return reader->misses_streams;
}

bool mp_reader_has_stream(const mp_reader *reader, uint64_t id)
{
    const mp_catalog_entry *stream = mp_catalog_find(reader, id);
    return stream && stream->extents.count;
}

bool mp_reader_has_own_end(const mp_reader *reader, uint64_t id)
{
    const mp_catalog_entry *stream = mp_catalog_find(reader, id);
    for (size_t i = 0; stream && i < stream->extents.count; i++) {
        const mp_record_extent *extent = &stream->extents.items[i];
        if (!extent->folded && extent->types & mp_type_bit(MP_RECORD_END))
            return true;
    }
    return false;
}
