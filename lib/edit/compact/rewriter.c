#include "lib/edit/compact/rewriter.h"

#include "libfmt/payloads.h"

#include <errno.h>
#include <string.h>

static bool has_memory(mp_rewriter *to, bool has)
{
    if (!has)
        mp_output_fail(&to->output, MP_NOMEM, ENOMEM);
    return mp_rewriter_status(to) == MP_OK;
}

void mp_rewriter_open(mp_rewriter *to, mp_sources *sources, uint32_t serial, uint64_t shift,
                      mp_codec codec, const mp_sink *sink)
{
    *to = (mp_rewriter){.sources = sources, .serial = serial, .shift = shift};
    mp_writer_options options = {.codec = codec, .writer = "mprun " MP_VERSION};
    mp_output_open(&to->output, &options, sink);
    mp_output_begin_segment(&to->output, &options, 0);
    has_memory(to, (to->encoder = calloc(1, sizeof *to->encoder)));
}

void mp_rewriter_close(mp_rewriter *to)
{
    mp_output_close(&to->output);
    for (size_t i = 0; i < to->streams.count; i++) {
        free(to->streams.items[i]->missing.items);
        free(to->streams.items[i]);
    }
    free(to->streams.items);
    mp_map_clear(NULL, &to->by_id);
    free(to->encoder);
    free(to->wanted.items);
    free(to->payload.items);
    free(to->scratch.items);
    mp_decompressor_clear(NULL, &to->decompressor);
    mp_events_clear(NULL, &to->decoded);
    *to = (mp_rewriter){0};
}

mp_rewritten *mp_rewriter_stream(const mp_rewriter *to, uint64_t id)
{
    size_t at = mp_map_find(&to->by_id, id);
    return at == MP_NOWHERE ? NULL : to->streams.items[at];
}

static uint64_t round_down(const mp_rewritten *stream, uint64_t time)
{
    const mp_stream_header *header = &stream->source->header;
    return time - (time - header->origin) % header->tick;
}

static void advance(mp_rewritten *stream, const mp_record *written)
{
    stream->next.number++;
    stream->next.first_event += written->event_count;
    stream->next.first_time = stream->next.last_time = written->last_time;
    stream->earliest = MP_HIGHER(stream->earliest, written->last_time);
}

static void put(mp_rewriter *to, mp_rewritten *stream, uint8_t type, const uint8_t *raw,
                size_t size)
{
    mp_record record = stream->next;
    record.type = type;
    mp_output_put(&to->output, record, raw, size);
    advance(stream, &record);
}

static void put_definitions(mp_rewriter *to, mp_rewritten *stream)
{
    to->payload.count = 0;
    if (!has_memory(to, mp_sources_gather(to->sources, stream->source, to->serial, &to->wanted,
                                          &stream->missing, &to->payload)))
        return;
    for (mp_cursor runs = mp_cursor_over(to->payload.items, to->payload.count); mp_left(&runs);) {
        const uint8_t *start = runs.next;
        while (mp_left(&runs) && runs.next - start < MP_LONGEST_RUN) {
            mp_get_u8(&runs);
            mp_get_uvar(&runs);
            mp_get_blob(&runs);
        }
        put(to, stream, MP_RECORD_DEFINITIONS, start, (size_t)(runs.next - start));
    }
}

static void want(mp_rewriter *to, uint8_t table, uint64_t id)
{
    uint64_t key = mp_map_key(table, (uint32_t)id);
    if (id && id <= UINT32_MAX &&
        !(to->wanted.count && to->wanted.items[to->wanted.count - 1] == key))
        has_memory(to, MP_PUSH(NULL, to->wanted, key));
}

static void note_event(mp_rewriter *to, mp_rewritten *stream, const mp_event *event)
{
    if (event->type == MP_EVENT_FORK)
        stream->tokens_passed = MP_HIGHER(stream->tokens_passed, event->value + 1);
    want(to, MP_TABLE_STACK, event->stack);
    want(to, MP_TABLE_STRING, event->text);
    want(to, MP_TABLE_MODULE, event->type == MP_EVENT_MODULE ? event->value : 0);
}

static void put_encoded(mp_rewriter *to)
{
    mp_rewritten *stream = to->encoding;
    to->encoding = NULL;
    if (!stream)
        return;
    put_definitions(to, stream);
    if (!has_memory(to, MP_RESERVE(NULL, to->payload, MP_EVENTS_PAYLOAD_MAX)))
        return;
    mp_record record = stream->next;
    record.type = MP_RECORD_EVENTS;
    record.event_count = to->encoder->count;
    record.first_time = to->encoder->first_time;
    record.last_time = to->encoder->last_time;
    mp_output_put(&to->output, record, to->payload.items,
                  mp_event_encoder_finish(to->encoder, to->payload.items));
    advance(stream, &record);
}

mp_rewritten *mp_rewriter_begin(mp_rewriter *to, mp_recorded *source, mp_stream_header header)
{
    put_encoded(to);
    mp_rewritten *stream = calloc(1, sizeof *stream);
    if (!stream || !MP_PUSH(NULL, to->streams, stream)) {
        free(stream);
        has_memory(to, false);
        return NULL;
    }
    /* The program before an exec may have been summed with others that ended. */
    if (header.link != MP_LINK_FORK && !mp_rewriter_stream(to, header.linked_stream))
        header.link = MP_LINK_NONE;
    header.linked_stream = header.link == MP_LINK_NONE ? 0 : header.linked_stream + to->shift;
    stream->source = source;
    stream->earliest = source->first_time ? source->first_time : round_down(stream, header.start);
    stream->next = (mp_record){.stream = header.id + to->shift,
                               .first_time = stream->earliest,
                               .last_time = stream->earliest};
    if (!has_memory(to, mp_map_add(NULL, &to->by_id, header.id, to->streams.count - 1) &&
                            MP_RESERVE(NULL, to->payload, mp_stream_header_bound(&header))))
        return NULL;
    to->output.segment.totals.streams++;
    uint8_t *end = mp_put_stream_header(to->payload.items, &header);
    /* Twice, so that one damaged byte does not cost the stream its identity. */
    for (int copy = 0; copy < 2; copy++)
        put(to, stream, MP_RECORD_STREAM, to->payload.items, (size_t)(end - to->payload.items));
    return stream;
}

void mp_rewriter_event(mp_rewriter *to, mp_rewritten *stream, mp_event event)
{
    if (mp_rewriter_status(to) != MP_OK)
        return;
    if (to->encoding != stream || mp_event_encoder_full(to->encoder)) {
        put_encoded(to);
        mp_event_encoder_begin(to->encoder, stream->source->header.tick, MP_MAX_EVENTS);
    }
    to->encoding = stream;
    if (event.time > stream->earliest)
        stream->earliest = round_down(stream, event.time);
    event.time = stream->earliest;
    note_event(to, stream, &event);
    mp_event_encoder_add(to->encoder, &event);
}

static bool decode(mp_rewriter *to, const mp_record *record, const uint8_t *bytes)
{
    mp_cursor raw;
    mp_rule broken = MP_RULE_NONE;
    mp_status status = mp_decompress(NULL, &to->decompressor, record, bytes + MP_HEADER_SIZE, &raw);
    if (status == MP_OK)
        status = mp_events_decode(NULL, &to->scratch, record, raw, &to->decoded, &broken);
    return has_memory(to, status != MP_NOMEM) && status == MP_OK && broken == MP_RULE_NONE;
}

static void copy_whole(mp_rewriter *to, mp_rewritten *stream, mp_record record,
                       const uint8_t *bytes)
{
    /* Shapes are numbered in order of first use. */
    for (size_t i = 0, seen = 0; i < to->decoded.count; i++)
        if (to->decoded.shape_of.items[i] == seen)
            note_event(to, stream, &to->decoded.shapes.items[seen++]);
    put_definitions(to, stream);
    if (!has_memory(to, MP_RESERVE(NULL, to->payload, MP_HEADER_SIZE + record.stored_size)))
        return;
    record.stream = stream->next.stream;
    record.number = stream->next.number;
    record.first_event = stream->next.first_event;
    mp_record_encode(&record, to->payload.items);
    memcpy(to->payload.items + MP_HEADER_SIZE, bytes + MP_HEADER_SIZE, record.stored_size);
    mp_output_copy(&to->output, &record, to->payload.items);
    advance(stream, &record);
}

void mp_rewriter_copy(mp_rewriter *to, mp_rewritten *stream, const mp_record *record,
                      const uint8_t *bytes, uint64_t from)
{
    put_encoded(to);
    if (!decode(to, record, bytes)) {
        mp_rewriter_event(
            to, stream,
            (mp_event){.value = record->event_count, .type = MP_EVENT_GAP, .kind = MP_GAP_TAIL});
    } else if (record->first_time >= MP_HIGHER(from, stream->earliest)) {
        copy_whole(to, stream, *record, bytes);
    } else {
        mp_events_skip(&to->decoded, from);
        for (mp_event event; mp_events_take(&to->decoded, UINT64_MAX, &event, 1);)
            mp_rewriter_event(to, stream, event);
    }
    put_encoded(to);
}

void mp_rewriter_catch_up(mp_rewriter *to, mp_rewritten *stream)
{
    put_encoded(to);
    if (!stream->ended && has_memory(to, mp_sources_retry(to->sources, stream->source, to->serial,
                                                          &stream->missing, &to->wanted)))
        put_definitions(to, stream);
}

void mp_rewriter_end(mp_rewriter *to, mp_rewritten *stream, mp_ending ending)
{
    mp_rewriter_catch_up(to, stream);
    stream->ended = true;
    if (ending.reason == MP_END_CUT) {
        put(to, stream, MP_RECORD_CUT, NULL, 0);
        return;
    }
    uint8_t payload[MP_PAYLOAD_OVERHEAD];
    stream->next.first_time = stream->next.last_time = MP_HIGHER(ending.time, stream->earliest);
    put(to, stream, MP_RECORD_END, payload,
        (size_t)(mp_put_ending(payload, ending.reason, ending.code) - payload));
}

void mp_rewriter_flush(mp_rewriter *to)
{
    put_encoded(to);
    mp_output_send_pending(&to->output);
}

void mp_rewriter_seal(mp_rewriter *to)
{
    for (size_t i = 0; i < to->streams.count; i++)
        if (!to->streams.items[i]->ended)
            mp_rewriter_end(to, to->streams.items[i], (mp_ending){.reason = MP_END_CUT});
    mp_output_seal(&to->output);
}
