#include "lib/diagnose/contents.h"

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "libfmt/evidence.h"

#include <inttypes.h>
#include <string.h>

static void add_loss(mp_contents *found, mp_listed_loss lost)
{
    if (found->loss_count < LOSSES_LISTED)
        found->losses[found->loss_count] = lost;
    found->loss_count++;
    found->lost_events += MP_LOWER(lost.events, UINT64_MAX - found->lost_events);
    found->has_gap_in_records |= lost.kind == MP_GAP_DAMAGE || lost.kind == MP_GAP_CUT;
    found->has_gap_from_writer |= lost.kind > MP_GAP_CUT;
}

static mp_status find_gap_events(mp_reader *reader, mp_contents *found)
{
    mp_batch batch;
    mp_status status;
    while ((status = mp_reader_next(reader, &batch)) == MP_OK) {
        for (const mp_event *event = batch.events; event < batch.events + batch.count; event++) {
            if (event->type == MP_EVENT_GAP && event->kind == MP_GAP_COMPACTED)
                found->compacted_until =
                    MP_HIGHER(found->compacted_until, event->time + event->size);
            else if (event->type == MP_EVENT_GAP)
                add_loss(found,
                         (mp_listed_loss){batch.stream, event->kind ? event->kind : MP_GAP_DROPPED,
                                          event->time, event->size, event->value, true});
        }
    }
    return status == MP_END ? mp_reader_select(reader, 0, UINT64_MAX, NULL) : status;
}

static bool any_input_is_incomplete(const mp_reader *reader)
{
    for (size_t i = 0; i < mp_reader_input_count(reader); i++) {
        if (!mp_reader_input(reader, i)->lossless)
            return true;
    }
    return false;
}

mp_status mp_contents_survey(mp_reader *reader, bool decode, mp_phase_listener *phase,
                             mp_contents *found)
{
    *found = (mp_contents){0};
    found->misses_streams = mp_reader_misses_streams(reader, &found->missing_streams);
    mp_status status = MP_OK;
    if (decode && any_input_is_incomplete(reader)) {
        phase("finding the gaps", NULL);
        status = find_gap_events(reader, found);
        phase(NULL, NULL);
    }

    uint64_t first = UINT64_MAX, last = 0;
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++) {
        const mp_stream *stream = mp_reader_stream(reader, i);
        const mp_ending *ending = &stream->ending;
        bool continues = stream->header.link >= MP_LINK_EXEC &&
                         mp_reader_has_stream(reader, stream->header.linked_stream);
        found->processes += !continues;
        found->events += stream->events;
        first = MP_LOWER(first, stream->first_time);
        last = MP_HIGHER(last, ending->time);
        if (!decode && stream->gaps)
            add_loss(found, (mp_listed_loss){i, MP_GAP_DAMAGE, .events = stream->lost_events});
        if (!decode && ending->reason == MP_END_CUT)
            add_loss(found, (mp_listed_loss){i, MP_GAP_CUT, .time = ending->time});
        if (ending->reason == MP_END_SIZE_CAP || ending->reason == MP_END_WRITE_ERROR)
            add_loss(found, (mp_listed_loss){i, .time = ending->time});
    }
    found->nanoseconds = last > first ? last - first : 0;
    return status;
}

bool mp_contents_lack_something(const mp_contents *found)
{
    return found->loss_count || found->misses_streams;
}

mp_phrase mp_contents_time(const mp_reader *reader, uint64_t time)
{
    mp_phrase out;
    size_t length =
        mp_time_seconds(out.text, time, mp_reader_origin(reader), mp_time_decimals(reader));
    memcpy(out.text + length, " s", sizeof " s");
    return out;
}

mp_phrase mp_contents_process(const mp_reader *reader, size_t stream)
{
    mp_phrase out;
    const mp_stream *facts = mp_reader_stream(reader, stream);
    if (facts->header.pid)
        snprintf(out.text, sizeof out.text, "process %" PRIu32, facts->header.pid);
    else
        snprintf(out.text, sizeof out.text, "stream %zu", stream + 1);
    return out;
}

mp_phrase mp_contents_events(uint64_t count)
{
    mp_phrase out;
    snprintf(out.text, sizeof out.text, "%s event%s", mp_text_count(count).text,
             mp_text_plural(count));
    return out;
}
