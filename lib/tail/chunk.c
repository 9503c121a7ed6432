#include "lib/tail/chunk.h"

#include "lib/base/hash.h"
#include "libfmt/payloads.h"

#include <string.h>

/* A chunk has at most two batches of definitions, the events and a few headers. */
_Static_assert(MP_EVENTS_PAYLOAD_MAX + 2 * MP_LOG_BATCH + MP_MAX_STREAM_HEADER +
                       8 * MP_INDEX_RECORD_MAX <
                   MP_CHUNK_SIZE,
               "a chunk fits its slot");

/* Second copies are gathered in large records, which compress better, until the file has grown by
 * this much more. */
enum { LONGEST_GATHERING = 512 << 10 };

typedef struct {
    mp_drain *drain;
    mp_drain_state *state;
    mp_compressor compressor;
    uint8_t *start, *end;
    size_t log_batch;
} builder;

static builder begin_chunk(mp_drain *drain, uint8_t *out)
{
    mp_drain_state *state = &drain->state;
    state->chunk_offset = state->segment.totals.length;
    state->fallback_totals = state->segment.totals;
    state->fallback_position = state->position;
    builder b = {drain, state, {0}, out, out, MP_LOG_BATCH};
    if (drain->constants.codec == MP_STORED_LZ4)
        b.compressor = mp_lz4_compressor(&drain->scratch->lz4);
    else if (drain->constants.codec == MP_STORED_ZSTD)
        b.compressor = mp_zstd_compressor(&drain->scratch->zstd, false);
    return b;
}

static void finish_chunk(const builder *b)
{
    b->state->chunk_size = (uint32_t)(b->end - b->start);
}

static void put_record(builder *b, mp_record record, const uint8_t *raw, size_t size)
{
    mp_stream_position *position = &b->state->position;
    record.flags = b->drain->recovering ? MP_RECORD_FOLDED : 0;
    record.stream = b->drain->constants.stream_id;
    record.number = position->number++;
    record.first_event = position->event;
    position->event += record.event_count;
    if (!record.event_count)
        record.first_time = record.last_time = position->time;
    b->end = mp_put_record(b->end, &record, raw, size, &b->compressor);
    if (!b->drain->recovering)
        b->end = mp_segment_count(&b->state->segment, b->end, &record, &b->compressor);
}

static void put_stream_header(builder *b)
{
    const mp_tail_constants *constants = &b->drain->constants;
    uint8_t *raw = b->drain->scratch->buffer;
    memcpy(raw, b->drain->tail->header, constants->header_size);
    if (mp_hash(raw, constants->header_size) == constants->header_hash)
        put_record(b, (mp_record){.type = MP_RECORD_STREAM}, raw, constants->header_size);
}

static void repeat_stream_header(builder *b)
{
    if (!(b->state->flags & MP_STATE_HEADER_REPEATED))
        put_stream_header(b);
    b->state->flags |= MP_STATE_HEADER_REPEATED;
}

static void put_definitions(builder *b, mp_party party, uint64_t *position, uint64_t end)
{
    mp_drain_scratch *scratch = b->drain->scratch;
    size_t size = mp_log_encode(b->drain->tail, party, position, end, b->log_batch, &scratch->log,
                                scratch->buffer);
    if (size)
        put_record(b, (mp_record){.type = MP_RECORD_DEFINITIONS}, scratch->buffer, size);
}

/* One batch of first copies. True if more are left. The keeper's log comes first: a busy host
 * always has a few more, and would keep it and the events waiting. */
static bool put_new_definitions(builder *b)
{
    bool wrote = false;
    for (mp_party party = MP_PARTIES; party--;) {
        mp_log_progress *log = &b->state->logs[party];
        uint64_t head = atomic_load(&b->drain->tail->log_heads[party]);
        if (head <= log->written)
            continue;
        if (wrote)
            return true;
        put_definitions(b, party, &log->written, head);
        wrote = true;
        if (log->written != head)
            return true;
    }
    return false;
}

static bool lacks_second_copies(const mp_drain_state *state)
{
    for (mp_party party = 0; party < MP_PARTIES; party++)
        if (state->logs[party].repeated < state->logs[party].written)
            return true;
    return false;
}

static bool is_batch(const mp_log_progress *log, uint64_t end)
{
    return end >= log->repeated + MP_LOG_BATCH;
}

/* One batch of the second copies that are due, or of all. True if more may be left. */
static bool put_second_copies(builder *b, bool all)
{
    uint64_t length = b->state->segment.totals.length;
    if (length >= b->state->header_due_length)
        repeat_stream_header(b);
    for (mp_party party = 0; party < MP_PARTIES; party++) {
        mp_log_progress *log = &b->state->logs[party];
        bool makes_a_batch = !is_batch(log, log->due) && is_batch(log, log->written);
        if (log->repeated >= log->due || makes_a_batch || all) {
            log->due = log->written;
            log->due_length = all ? 0 : length + MP_SECOND_COPY_DISTANCE;
        }
        uint64_t wait = is_batch(log, log->due) || all ? 0 : LONGEST_GATHERING;
        if (log->repeated < log->due && length >= log->due_length + wait) {
            put_definitions(b, party, &log->repeated, log->due);
            return !all || lacks_second_copies(b->state);
        }
    }
    return false;
}

/* True if more are left. */
static bool put_events(builder *b, const mp_drain_goal *goal, uint32_t max_events)
{
    mp_drain_scratch *scratch = b->drain->scratch;
    mp_event_encoder *encoder = &scratch->encoder;
    mp_event_encoder_begin(encoder, b->drain->constants.tick, max_events);
    mp_gather *gather = &scratch->gather;
    gather->tail = b->drain->tail;
    gather->constants = &b->drain->constants;
    gather->state = b->state;
    gather->encoder = encoder;
    gather->cutoff = goal->everything ? UINT64_MAX : goal->now.stamp;
    gather->ending = goal->end;
    bool more = mp_gather_events(gather);
    if (encoder->count) {
        size_t size = mp_event_encoder_finish(encoder, scratch->buffer);
        mp_record record = {.type = MP_RECORD_EVENTS,
                            .event_count = encoder->count,
                            .first_time = encoder->first_time,
                            .last_time = encoder->last_time};
        put_record(b, record, scratch->buffer, size);
    }
    return more;
}

static void put_ending(builder *b, mp_end_reason reason, uint32_t code, bool seal)
{
    uint8_t raw[MP_PAYLOAD_OVERHEAD];
    size_t size = (size_t)(mp_put_ending(raw, reason, code) - raw);
    if (b->state->position.number)
        put_record(b, (mp_record){.type = MP_RECORD_END}, raw, size);
    if (seal)
        b->end = mp_segment_seal(&b->state->segment, b->end, &b->compressor);
    b->state->flags |= MP_STATE_ENDED | (seal ? MP_STATE_SEALED : 0);
    b->state->end_reason = reason;
    b->state->end_code = code;
}

void mp_chunk_first(mp_drain *drain, uint8_t *out, const mp_segment *segment)
{
    mp_drain_state *state = &drain->state;
    if (segment)
        state->segment = *segment;
    builder b = begin_chunk(drain, out);
    if (!segment) {
        uint8_t raw[2 * MP_PAYLOAD_OVERHEAD];
        uint8_t *end = mp_put_file(raw, "libmpcapture " MP_VERSION, drain->constants.file_id, 0);
        b.end = mp_segment_begin(&state->segment, out, raw, (size_t)(end - raw), MP_INDEX_RECORDS);
    }
    state->segment.totals.streams++;
    put_stream_header(&b);
    state->header_due_length = state->segment.totals.length + MP_SECOND_COPY_DISTANCE;
    finish_chunk(&b);
}

bool mp_chunk_next(mp_drain *drain, uint8_t *out, const mp_drain_goal *goal, uint32_t max_events)
{
    builder b = begin_chunk(drain, out);
    b.state->synchronised = goal->now;
    if (max_events < MP_MAX_EVENTS)
        b.log_batch = MP_LOG_SMALL_BATCH;

    /* An entry stamped before the goal's instant has its definitions in the logs by now. */
    bool behind = put_new_definitions(&b) || put_events(&b, goal, max_events);
    bool ending = goal->end && !behind;
    bool more = put_second_copies(&b, ending || goal->free_logs) || behind;
    if (ending && !more) {
        uint64_t time = mp_tick_time(&drain->constants, goal->ending.time);
        if (time > b.state->position.time)
            b.state->position.time = time;
        repeat_stream_header(&b);
        put_ending(&b, goal->ending.reason, goal->ending.code, goal->seal);
    }
    finish_chunk(&b);
    return more;
}

void mp_chunk_of_records(mp_drain *drain, uint8_t *out, const uint8_t *records, size_t size)
{
    builder b = begin_chunk(drain, out);
    mp_record record;
    for (const uint8_t *end = records + size;
         records < end && mp_record_decode(records, &record);) {
        size_t whole = MP_HEADER_SIZE + record.stored_size;
        b.end = mp_segment_count(&b.state->segment, mempcpy(b.end, records, whole), &record,
                                 &b.compressor);
        records += whole;
    }
    finish_chunk(&b);
}

void mp_chunk_instead(mp_drain *drain, uint8_t *out, mp_end_reason reason, uint32_t code)
{
    mp_drain_state *state = &drain->state;
    state->segment.totals = state->fallback_totals;
    state->segment.index_records = 0;
    state->release_count = 0;
    state->position = state->fallback_position;
    builder b = begin_chunk(drain, out);
    put_ending(&b, reason, code, true);
    finish_chunk(&b);
}
