/* Copies all that a reader holds into one segment (format.md, 8.5). */
#include "libfmt/continue.h"
#include "libfmt/payloads.h"
#include "libfmt/read/walk.h"
#include "libfmt/write/writer_state.h"

#include <stdlib.h>

/* A record of the file that is to be written: one of an input's, or a new MISSING. */
typedef struct {
    uint64_t payload_hash; /* as it will be stored */
    uint8_t type;
    mp_input *input;
    const mp_file_record *listed;
    const mp_missing *loss;
} extra;

typedef struct {
    mp_reader *reader;
    bool recodes;
    MP_VECTOR(extra) extras;
    uint8_t missing_record[MP_HEADER_SIZE + MP_PAYLOAD_OVERHEAD];
    mp_output *output;
} merger;

static mp_status output_status(merger *merge)
{
    mp_error error = merge->output->error;
    return error.status == MP_OK ? MP_OK : mp_fail(merge->reader, NULL, error);
}

/* Gives a record's bytes as they will be written, and makes its header agree. */
static mp_status fetch(merger *merge, mp_place *place, size_t ahead, const uint8_t **bytes)
{
    mp_record *record = &place->record;
    mp_status status = mp_fetch_stored(merge->reader, place, ahead, bytes);
    if (status != MP_OK || !merge->recodes || record->codec == merge->output->compressor.codec ||
        mp_type_is_unknown(record->type) || record->type == MP_RECORD_MISSING)
        return status;
    mp_cursor raw;
    status = mp_decompress(merge->reader->allocator, &merge->reader->decompressor, record,
                           *bytes + MP_HEADER_SIZE, &raw);
    if (status != MP_OK)
        return status == MP_NOMEM
                   ? mp_fail_memory(merge->reader)
                   : mp_doubt(merge->reader, place->input, place->offset, MP_CHECK_ALL);
    mp_record recoded = *record;
    const uint8_t *framed = mp_output_frame(merge->output, &recoded, raw.next, mp_left(&raw));
    if (framed) { /* otherwise it cannot be stored in that codec, and stays as it is */
        *record = recoded;
        *bytes = framed;
    }
    return output_status(merge);
}

static mp_status copy_stream(merger *merge, mp_catalog_entry *stream)
{
    mp_walk walk = {.stream = stream, .types = ~0u, .ahead = MP_READ_AHEAD};
    mp_kept_record step;
    mp_status status;
    while ((status = mp_walk_next(merge->reader, &walk, &step)) == MP_OK) {
        const mp_record *record = &step.place.record;
        if (step.after_gap) {
            mp_record gap = {.type = MP_RECORD_GAP,
                             .stream = record->stream,
                             .number = record->number - 1,
                             .first_event = record->first_event,
                             .first_time = step.gap_start,
                             .last_time = record->first_time};
            mp_output_put(merge->output, gap, NULL, 0);
        }
        const uint8_t *bytes;
        status = fetch(merge, &step.place, MP_HEADER_SIZE, &bytes);
        if (status != MP_OK)
            return status;
        mp_output_copy(merge->output, record, bytes);
        if (output_status(merge) != MP_OK)
            return merge->output->error.status;
    }
    if (status == MP_END && !walk.ended) {
        mp_record cut = {.type = MP_RECORD_CUT,
                         .stream = stream->facts.header.id,
                         .number = (uint32_t)walk.next.number,
                         .first_event = walk.next.event,
                         .first_time = walk.next.time,
                         .last_time = walk.next.time};
        mp_output_put(merge->output, cut, NULL, 0);
    }
    return status == MP_END ? output_status(merge) : status;
}

static mp_status fetch_extra(merger *merge, const extra *wanted, mp_record *record,
                             const uint8_t **bytes)
{
    if (wanted->loss) {
        uint8_t payload[MP_PAYLOAD_OVERHEAD];
        uint8_t *end = mp_put_missing(payload, wanted->loss->count, wanted->loss->witness);
        *record = (mp_record){.type = MP_RECORD_MISSING};
        *bytes = merge->missing_record;
        mp_put_record(merge->missing_record, record, payload, (size_t)(end - payload), NULL);
        return MP_OK;
    }
    mp_place place;
    mp_status status = mp_fetch_file_record(merge->reader, wanted->input, wanted->listed, &place);
    if (status == MP_OK)
        status = fetch(merge, &place, 0, bytes);
    *record = place.record;
    return status;
}

static mp_status list_extra(merger *merge, extra found)
{
    if (found.loss || merge->recodes) {
        mp_record record;
        const uint8_t *bytes;
        mp_status status = fetch_extra(merge, &found, &record, &bytes);
        if (status != MP_OK)
            return status;
        found.payload_hash = record.payload_hash;
    }
    return MP_PUSH(merge->reader->allocator, merge->extras, found) ? MP_OK
                                                                   : mp_fail_memory(merge->reader);
}

static int by_type_and_hash(const void *left, const void *right)
{
    const extra *a = left, *b = right;
    return a->type != b->type ? a->type - b->type : MP_ORDER(a->payload_hash, b->payload_hash);
}

static mp_status copy_extras(merger *merge)
{
    mp_status status = MP_OK;
    for (size_t i = 0; i < merge->reader->inputs.count; i++) {
        mp_input *input = merge->reader->inputs.items[i];
        for (size_t j = 0; status == MP_OK && j < input->file_records.count; j++) {
            const mp_file_record *listed = &input->file_records.items[j];
            status =
                list_extra(merge, (extra){listed->payload_hash, listed->type, input, listed, NULL});
        }
        for (size_t j = 0; status == MP_OK && j < input->found_losses.count; j++)
            status = list_extra(
                merge, (extra){.type = MP_RECORD_MISSING, .loss = &input->found_losses.items[j]});
    }
    MP_SORT(merge->extras, by_type_and_hash);
    for (size_t i = 0; status == MP_OK && i < merge->extras.count; i++) {
        const extra *wanted = &merge->extras.items[i];
        if (i && by_type_and_hash(wanted - 1, wanted) == 0)
            continue;
        mp_record record;
        const uint8_t *bytes;
        status = fetch_extra(merge, wanted, &record, &bytes);
        if (status == MP_OK) {
            mp_output_copy(merge->output, &record, bytes);
            status = output_status(merge);
        }
    }
    return status;
}

static mp_status copy_all(merger *merge, const mp_writer_options *options)
{
    mp_reader *reader = merge->reader;
    mp_progress_begin(reader, mp_total_size(reader));
    mp_output_begin_segment(merge->output, options, (uint32_t)reader->ranked.count);
    merge->output->segment.totals.streams = (uint32_t)reader->ranked.count;
    mp_status status = output_status(merge);
    for (size_t i = 0; status == MP_OK && i < reader->ranked.count; i++)
        status = copy_stream(merge, reader->ranked.items[i]);
    return status == MP_OK ? copy_extras(merge) : status;
}

mp_status mp_merge_unsealed(mp_reader *reader, const mp_writer_options *options,
                            const mp_sink *sink, mp_writer **writer)
{
    mp_writer_options chosen = options ? *options : (mp_writer_options){0};
    chosen.allocator = *reader->allocator;
    *writer = NULL;
    if (!mp_output_accepts(&chosen, sink))
        return mp_fail_misuse(reader);
    /* The FILE record counts the streams, so nothing may prove bad once it is written. */
    merger merge = {.reader = reader, .recodes = chosen.codec != MP_CODEC_DEFAULT};
    mp_status status = mp_reader_check(reader, merge.recodes ? MP_CHECK_ALL : MP_CHECK_HASHES);
    if (status != MP_OK)
        return status;
    if (mp_writer_create(&chosen, sink, writer) == MP_OK) {
        (*writer)->streams_are_counted = true;
        merge.output = &(*writer)->output;
        status = copy_all(&merge, &chosen);
    } else {
        status = mp_fail_memory(reader);
    }
    mp_release(reader->allocator, merge.extras.items);
    if (status != MP_OK) {
        mp_writer_free(*writer);
        *writer = NULL;
    }
    return status;
}

mp_status mp_merge(mp_reader *reader, const mp_writer_options *options, const mp_sink *sink)
{
    mp_writer *writer;
    mp_status status = mp_merge_unsealed(reader, options, sink, &writer);
    if (status == MP_OK && mp_writer_finish(writer) != MP_OK)
        status = mp_fail(reader, NULL, mp_writer_error(writer));
    mp_writer_free(writer);
    return status;
}
