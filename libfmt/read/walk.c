#include "libfmt/read/walk.h"

#include "libfmt/read/catalog.h"

/* Reads the header of one of the extent's records. */
static mp_status find_record(mp_reader *reader, const mp_walk *walk, mp_record_extent *extent,
                             uint64_t number, mp_place *place)
{
    bool hinted = extent->hint_number <= number;
    uint64_t expected = hinted ? extent->hint_number : extent->first.number;
    *place = (mp_place){.input = reader->inputs.items[extent->input],
                        .offset = hinted ? extent->hint_offset : extent->offset};
    const mp_record *record = &place->record;
    for (; place->offset < extent->end_offset; place->offset += mp_record_size(record)) {
        size_t ahead = (size_t)MP_LOWER(walk->ahead, extent->end_offset - place->offset);
        mp_status status = mp_fetch_header(reader, place, ahead);
        if (status != MP_OK)
            return status;
        if (record->stream != walk->stream->facts.header.id || mp_type_marks_loss(record->type))
            continue;
        mp_position end = mp_position_after(record);
        if (record->number != expected++ || !(mp_type_bit(record->type) & extent->types) ||
            record->first_time < extent->first.time || end.time > extent->end.time ||
            end.event > extent->end.event || extent->folded != (record->flags & MP_RECORD_FOLDED))
            break;
        if (record->number == number) {
            extent->hint_number = number + 1;
            extent->hint_offset = place->offset + mp_record_size(record);
            return MP_OK;
        }
    }
    return mp_doubt(reader, place->input, place->offset, MP_CHECK_HASHES);
}

/* Whether the rest of a claim is sure to be kept, and holds nothing that the walk is after. */
static bool can_pass(const mp_walk *walk, const mp_record_claim *claim,
                     const mp_record_extent *extent, bool inside)
{
    if (!walk->has_record || claim->to != extent->end.number ||
        extent->types & mp_type_bit(MP_RECORD_END))
        return false;
    if (extent->types & walk->types && extent->end.time >= walk->from)
        return false;
    return inside || (claim->from == extent->first.number && walk->candidate <= claim->from &&
                      mp_continues(walk->next, extent->first));
}

static bool is_kept(const mp_walk *walk, const mp_record *record)
{
    if (!record->number && record->type != MP_RECORD_STREAM)
        return false;
    if (record->number == walk->next.number)
        return mp_continues(walk->next, mp_position_of(record));
    return record->first_event >= walk->next.event && record->first_time >= walk->next.time;
}

mp_status mp_walk_next(mp_reader *reader, mp_walk *walk, mp_kept_record *step)
{
    mp_catalog_entry *stream = walk->stream;
    mp_status status = mp_catalog_plan(reader, stream);
    if (status != MP_OK)
        return status;
    bool same_plan = walk->plan == stream->plan;
    if (!same_plan) {
        walk->plan = stream->plan;
        walk->claim = 0;
        walk->candidate = walk->next.number;
    }
    while (!walk->ended && walk->claim < stream->claims.count) {
        const mp_record_claim *claim = &stream->claims.items[walk->claim];
        mp_record_extent *extent = &stream->extents.items[claim->extent];
        if (walk->candidate >= claim->to) {
            walk->claim++;
            continue;
        }
        bool inside =
            same_plan && walk->next.number > claim->from && walk->next.number == walk->candidate;
        if (can_pass(walk, claim, extent, inside)) {
            walk->next = extent->end;
            walk->candidate = claim->to;
            walk->passed_folded |= extent->folded;
            continue;
        }
        uint64_t number = MP_HIGHER(walk->candidate, claim->from);
        status = find_record(reader, walk, extent, number, &step->place);
        if (status != MP_OK)
            return status;
        const mp_record *record = &step->place.record;
        bool kept = is_kept(walk, record);
        if (inside && !kept) /* the audit found them in sequence */
            return mp_doubt(reader, step->place.input, step->place.offset, MP_CHECK_HASHES);
        walk->candidate = number + 1;
        if (!kept)
            continue;
        step->after_gap = number > walk->next.number;
        step->gap_start = walk->has_record ? walk->next.time : record->first_time;
        step->lost_events = record->first_event - walk->next.event;
        walk->next = mp_position_after(record);
        walk->has_record = true;
        walk->ended = record->type == MP_RECORD_END;
        walk->passed_folded |= extent->folded;
        return MP_OK;
    }
    return MP_END;
}
