/* A writer's life, its streams and their events. */
#include "libfmt/event_types.h"
#include "libfmt/payloads.h"
#include "libfmt/rules.h"
#include "libfmt/write/writer_state.h"

#include <errno.h>
#include <string.h>

enum { DEFAULT_TICK = 1000000 };

mp_status mp_writer_create(const mp_writer_options *options, const mp_sink *sink,
                           mp_writer **writer)
{
    *writer = NULL;
    if (!mp_output_accepts(options, sink))
        return MP_MISUSE;
    mp_writer *fresh = *writer = mp_zeroed(&options->allocator, sizeof *fresh);
    if (!fresh)
        return MP_NOMEM;
    mp_output_open(&fresh->output, options, sink);
    fresh->allocator = &fresh->output.allocator;
    fresh->record_events = options->record_events ? options->record_events : MP_MAX_EVENTS;
    return mp_writer_status(fresh);
}

mp_status mp_writer_new(const mp_writer_options *options, const mp_sink *sink, mp_writer **writer)
{
    const mp_writer_options chosen = options ? *options : (mp_writer_options){0};
    mp_status status = mp_writer_create(&chosen, sink, writer);
    if (status == MP_OK) {
        mp_output_begin_segment(&(*writer)->output, &chosen, 0);
        status = mp_writer_status(*writer);
    }
    if (status != MP_OK) {
        mp_writer_free(*writer);
        *writer = NULL;
    }
    return status;
}

void mp_writer_free(mp_writer *writer)
{
    if (!writer)
        return;
    const mp_allocator allocator = *writer->allocator;
    mp_output_close(&writer->output);
    mp_map_clear(&allocator, &writer->stream_ids);
    for (int table = MP_TABLE_STRING; table <= MP_TABLE_STACK; table++)
        mp_release(&allocator, writer->runs[table].entries.items);
    mp_release(&allocator, writer->payload.items);
    mp_release(&allocator, writer->definitions.items);
    mp_release(&allocator, writer->copies.items);
    mp_release(&allocator, writer->copy_bytes.items);
    mp_release(&allocator, writer->encoder);
    mp_release(&allocator, writer);
}

mp_error mp_writer_error(const mp_writer *writer)
{
    return mp_writer_status(writer) != MP_OK ? writer->output.error : writer->error;
}

/* Writes what is buffered of the stream, definitions first. */
static void put_buffered(mp_writer *writer)
{
    mp_writer_put_definitions(writer);
    mp_event_encoder *encoder = writer->encoder;
    writer->payload.count = 0;
    if (!encoder || !encoder->count ||
        !mp_writer_room(writer, &writer->payload, MP_EVENTS_PAYLOAD_MAX))
        return;
    mp_record record = writer->next;
    record.type = MP_RECORD_EVENTS;
    record.event_count = encoder->count;
    record.first_time = encoder->first_time;
    record.last_time = encoder->last_time;
    mp_writer_put_next(writer, record, writer->payload.items,
                       mp_event_encoder_finish(encoder, writer->payload.items));
    mp_event_encoder_begin(encoder, writer->tick, writer->record_events);
    mp_writer_put_copies(writer, false);
}

static uint64_t round_down(const mp_writer *writer, uint64_t time)
{
    return time - (time - writer->origin) % writer->tick;
}

static mp_status check_header(const mp_writer *writer, const mp_stream_header *header)
{
    if (!header->id || mp_map_find(&writer->stream_ids, header->id) != MP_NOWHERE ||
        writer->streams_are_counted || header->origin > header->start ||
        header->start > MP_MAX_TIME || (unsigned)header->link > MP_LINK_WINDOW ||
        !mp_is_unused(header->reserved))
        return MP_MISUSE;
    bool fits = mp_text_fits(header->host) && mp_text_fits(header->boot_id) &&
                mp_text_fits(header->executable) && mp_text_fits(header->source) &&
                header->argument_count <= MP_MAX_PAYLOAD / 2;
    for (size_t i = 0; fits && i < header->argument_count; i++)
        fits = mp_text_fits(header->arguments[i]);
    /* The bound is at most twice the size. */
    return fits && mp_stream_header_bound(header) <= 3 * MP_MAX_PAYLOAD ? MP_OK : MP_LIMIT;
}

mp_status mp_writer_begin_stream(mp_writer *writer, const mp_stream_header *header)
{
    mp_status status = mp_writer_require(writer, false);
    if (status != MP_OK)
        return status;
    status = check_header(writer, header);
    if (status != MP_OK)
        return mp_writer_refuse(writer, status);
    mp_stream_header stored = *header;
    stored.tick = header->tick ? header->tick : DEFAULT_TICK;
    writer->payload.count = 0;
    uint8_t *out = mp_writer_room(writer, &writer->payload, mp_stream_header_bound(&stored));
    if (!out)
        return mp_writer_status(writer);
    mp_fill_to(&writer->payload, mp_put_stream_header(out, &stored));
    if (writer->payload.count > MP_MAX_PAYLOAD)
        return mp_writer_refuse(writer, MP_LIMIT);

    if (!mp_map_add(writer->allocator, &writer->stream_ids, header->id, 0))
        mp_output_fail(&writer->output, MP_NOMEM, ENOMEM);
    writer->origin = stored.origin;
    writer->tick = stored.tick;
    uint64_t time = writer->event_time = round_down(writer, stored.start);
    writer->next = (mp_record){.stream = header->id, .first_time = time, .last_time = time};
    writer->output.segment.totals.streams++;
    if (writer->encoder)
        mp_event_encoder_begin(writer->encoder, writer->tick, writer->record_events);
    mp_writer_put_twice(writer, MP_RECORD_STREAM, &writer->payload);
    return mp_writer_status(writer);
}

mp_status mp_writer_end_stream(mp_writer *writer, const mp_ending *ending)
{
    mp_status status = mp_writer_require(writer, true);
    if (status != MP_OK)
        return status;
    bool known = (unsigned)ending->reason <= MP_END_WRITE_ERROR || ending->reason == MP_END_CUT;
    if (!known || ending->time > MP_MAX_TIME)
        return mp_writer_refuse(writer, MP_MISUSE);
    put_buffered(writer);
    mp_writer_put_copies(writer, true);
    if (ending->reason == MP_END_CUT) {
        mp_writer_put(writer, MP_RECORD_CUT, NULL, 0);
    } else {
        uint8_t payload[MP_PAYLOAD_OVERHEAD];
        uint8_t *end = mp_put_ending(payload, ending->reason, ending->code);
        if (ending->time > writer->event_time)
            writer->next.first_time = writer->next.last_time = round_down(writer, ending->time);
        mp_writer_put(writer, MP_RECORD_END, payload, (size_t)(end - payload));
    }
    writer->next.stream = 0;
    return mp_writer_status(writer);
}

static bool are_storable(const mp_writer *writer, const mp_event *events, size_t count)
{
    uint64_t time = writer->event_time;
    for (size_t i = 0; i < count; i++) {
        if (events[i].time < time || events[i].time > MP_MAX_TIME ||
            mp_event_type_mask(events[i].type) < 0 || events[i].reserved)
            return false;
        if (events[i].time - time >= writer->tick)
            time = round_down(writer, events[i].time);
    }
    return true;
}

static mp_event only_listed_numbers(mp_event event)
{
    int mask = mp_event_type_mask(event.type);
    event.address = mask & MP_HAS_ADDRESS ? event.address : 0;
    event.size = mask & MP_HAS_SIZE ? event.size : 0;
    event.weight = mask & MP_HAS_WEIGHT ? event.weight : 0;
    event.value = mask & MP_HAS_VALUE ? event.value : 0;
    event.stack = mask & MP_HAS_STACK ? event.stack : 0;
    event.text = mask & MP_HAS_TEXT ? event.text : 0;
    return event;
}

mp_status mp_writer_events(mp_writer *writer, const mp_event *events, size_t count)
{
    mp_status status = mp_writer_require(writer, true);
    if (status != MP_OK || !count)
        return status;
    if (!are_storable(writer, events, count))
        return mp_writer_refuse(writer, MP_MISUSE);
    if (!writer->encoder) {
        writer->encoder = mp_resize(writer->allocator, NULL, sizeof *writer->encoder);
        if (!writer->encoder) {
            mp_output_fail(&writer->output, MP_NOMEM, ENOMEM);
            return MP_NOMEM;
        }
        mp_event_encoder_begin(writer->encoder, writer->tick, writer->record_events);
    }
    for (size_t i = 0; i < count && mp_writer_status(writer) == MP_OK; i++) {
        mp_event event = only_listed_numbers(events[i]);
        if (event.time - writer->event_time >= writer->tick)
            writer->event_time = round_down(writer, event.time);
        event.time = writer->event_time;
        mp_event_encoder_add(writer->encoder, &event);
        if (mp_event_encoder_full(writer->encoder))
            put_buffered(writer);
    }
    return mp_writer_status(writer);
}

mp_status mp_writer_flush(mp_writer *writer)
{
    if (writer->next.stream)
        put_buffered(writer);
    mp_output_send_pending(&writer->output);
    return mp_writer_status(writer);
}

mp_status mp_writer_finish(mp_writer *writer)
{
    mp_status status = mp_writer_require(writer, false);
    if (status != MP_OK)
        return status;
    writer->finished = true;
    mp_output_seal(&writer->output);
    return mp_writer_status(writer);
}
