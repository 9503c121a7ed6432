#include "libfmt/read/auditor.h"

#include "lib/base/hash.h"
#include "libfmt/decode/index.h"
#include "libfmt/read/ahead.h"
#include "libfmt/read/catalog.h"
#include "libfmt/read/payload.h"

/* A walk passes at most this many headers of others between two records of an extent. */
enum { MOST_RECORDS_BETWEEN = 64 };

/* The classes of verdict are numbered in order of weight. */
static void worsen(mp_input *input, mp_error error)
{
    if (error.status > input->report.verdict.status)
        input->report.verdict = error;
}

static void note_landmark(mp_auditor *auditor, mp_landmark_kind kind, uint64_t offset,
                          uint64_t length)
{
    mp_landmarks *landmarks = &auditor->input->landmarks;
    mp_landmark landmark = {offset, length, kind};
    auditor->other_landmarks += kind != MP_LANDMARK_PARITY;
    if (landmarks->count < MP_MOST_PARITY_LANDMARKS &&
        auditor->other_landmarks <= MP_MOST_OTHER_LANDMARKS &&
        !MP_PUSH(auditor->reader->allocator, *landmarks, landmark))
        auditor->out_of_memory = true;
}

static void note_damage(mp_auditor *auditor, mp_rule rule, uint64_t offset, uint64_t length)
{
    mp_input *input = auditor->input;
    mp_evidence *evidence = &input->evidence;
    if (!length)
        note_landmark(auditor, MP_LANDMARK_BREAK, offset, 0);
    worsen(input, mp_rule_error(rule, offset));
    if (!length && auditor->segment.damaged)
        return;
    if (evidence->damage_count < MP_DAMAGE_LISTED)
        evidence->damage[evidence->damage_count] = (mp_damage){offset, length, rule};
    if (!evidence->damage_count++)
        evidence->good_bytes = offset;
    input->report.unreadable_bytes += length;
    auditor->segment.damaged = true;
    auditor->breaks += length > 0;
}

static bool keeps_records(const mp_auditor *auditor)
{
    return !auditor->input->stops_at_damage || !auditor->input->evidence.damage_count;
}

static void begin_segment(mp_auditor *auditor, uint64_t offset)
{
    auditor->segment = (mp_segment_audit){.serial = ++auditor->reader->serial, .start = offset};
    auditor->input->evidence.segments++;
}

static mp_status end_segment(mp_auditor *auditor, uint64_t offset)
{
    const mp_segment_audit *segment = &auditor->segment;
    mp_input *input = auditor->input;
    if (input->bare_records)
        return MP_OK;
    if (!segment->after_seal)
        worsen(input, mp_rule_error(MP_RULE_FILE_SEAL, offset));

    mp_missing loss = {.witness = segment->lowest_kept_id};
    uint64_t streams = segment->counted_streams;
    if (segment->left_out)
        streams = MP_HIGHER(streams, segment->totals.streams);
    if (streams > segment->kept_streams)
        loss.count = (uint32_t)(streams - segment->kept_streams);
    bool unsure = !segment->kept_streams || !segment->has_file || segment->after_exec;
    if (!loss.count && (segment->has_seal || !unsure))
        return MP_OK;
    const mp_missing *last = &auditor->last_loss;
    bool known =
        input->found_losses.count && last->count == loss.count && last->witness == loss.witness;
    auditor->last_loss = loss;
    return known || MP_PUSH(auditor->reader->allocator, input->found_losses, loss)
               ? MP_OK
               : mp_fail_memory(auditor->reader);
}

void mp_auditor_begin(mp_auditor *auditor, mp_reader *reader, mp_input *input, mp_check check)
{
    mp_catalog_remove(input);
    input->check = check;
    input->landmarks.count = 0;
    input->content_records = 0;
    input->report = (mp_input_report){
        .name = input->report.name, .size = input->file.size, .rewrites = input->report.rewrites};
    input->evidence = (mp_evidence){.wrapper = input->file.wrapper,
                                    .wrapper_status = input->file.wrapper_status,
                                    .foreign = input->file.foreign,
                                    .good_bytes = input->file.size};
    *auditor = (mp_auditor){.reader = reader, .input = input, .serial = ++reader->serial};
    begin_segment(auditor, 0);
    if (input->file.foreign)
        note_damage(auditor, MP_RULE_FILE_KIND, 0, input->file.size);
    else if (!input->file.size && !input->bare_records && input->following != MP_FOLLOWED)
        worsen(input, mp_rule_error(MP_RULE_FILE_EMPTY, 0));
}

/* Rules 16 to 20. */
static mp_rule check_sequence(mp_auditor *auditor, const mp_record *record)
{
    const mp_catalog_entry *stream = mp_catalog_find(auditor->reader, record->stream);
    mp_stream_audit seen = {0};
    if (stream && stream->audit.segment == auditor->segment.serial)
        seen = stream->audit;
    else if (auditor->input->bare_records)
        return MP_RULE_NONE;

    bool gap = record->type == MP_RECORD_GAP;
    bool jumps = record->number > seen.next.number && !gap;
    bool repeats = record->number < seen.next.number;
    mp_evidence *evidence = &auditor->input->evidence;
    evidence->records_missing |= jumps && (seen.next.number ? seen.breaks : 0) == auditor->breaks;
    evidence->records_repeated |= repeats;
    if (seen.closed)
        return MP_RULE_STREAM_CLOSED;
    if (jumps || repeats)
        return auditor->input->bare_records ? MP_RULE_NONE : MP_RULE_STREAM_NUMBER;
    if (!record->number && record->type != MP_RECORD_STREAM && !gap)
        return MP_RULE_STREAM_HEADER;
    if (gap ? record->first_event < seen.next.event : record->first_event != seen.next.event)
        return MP_RULE_STREAM_EVENTS;
    return record->first_time < seen.next.time ? MP_RULE_STREAM_TIME : MP_RULE_NONE;
}

/* Rules 30 to 34. */
static mp_rule check_seal(const mp_auditor *auditor, uint64_t offset, const mp_segment_totals *seal)
{
    const mp_segment_audit *segment = &auditor->segment;
    if (seal->length != offset - segment->start)
        return MP_RULE_SEAL_LENGTH;
    if (seal->records != segment->totals.records || seal->streams != segment->totals.streams ||
        (segment->streams_in_file_record && seal->streams != segment->streams_in_file_record))
        return MP_RULE_SEAL_COUNT;
    if (auditor->input->check > MP_CHECK_INDEX && seal->digest != segment->totals.digest)
        return MP_RULE_SEAL_DIGEST;
    if (seal->index_offset != segment->totals.index_offset)
        return MP_RULE_SEAL_INDEX;
    return segment->open_streams ? MP_RULE_SEAL_STREAMS : MP_RULE_NONE;
}

static void note_writer(mp_evidence *evidence, const mp_file_fields *file)
{
    if (!evidence->writer[0] && file->writer.next)
        memcpy(evidence->writer, file->writer.next,
               MP_LOWER(mp_left(&file->writer), sizeof evidence->writer - 1));
}

static mp_status take_file_record(mp_auditor *auditor, const mp_scanned *found,
                                  const mp_payload *payload)
{
    mp_segment_audit *segment = &auditor->segment;
    mp_input *input = auditor->input;
    const mp_allocator *allocator = auditor->reader->allocator;
    uint8_t type = found->record.type;
    mp_rule broken = MP_RULE_NONE;
    bool stored = true;
    if (type == MP_RECORD_FILE) {
        note_writer(&input->evidence, &payload->file);
        input->evidence.file_id = payload->file.id;
        segment->has_file = true;
        segment->streams_in_file_record = payload->file.streams;
        segment->counted_streams = MP_HIGHER(segment->counted_streams, payload->file.streams);
    } else if (type == MP_RECORD_SEAL) {
        broken = check_seal(auditor, found->offset, &payload->seal);
        if (payload->seal.length > found->offset - segment->start)
            input->evidence.bytes_short = payload->seal.length - (found->offset - segment->start);
        segment->has_seal = true;
        segment->counted_streams = MP_HIGHER(segment->counted_streams, payload->seal.streams);
    } else if (type == MP_RECORD_INDEX) {
        if (input->check == MP_CHECK_ALL &&
            (payload->previous_index != segment->totals.index_offset ||
             payload->index_digest != segment->index_digest || payload->index_out_of_range))
            broken = MP_RULE_INDEX_ENTRIES;
        segment->totals.index_offset = found->offset - segment->start;
    } else if (type == MP_RECORD_MISSING || (type != MP_RECORD_PARITY && keeps_records(auditor))) {
        mp_file_record place = {found->offset, found->record.payload_hash, type};
        auditor->records_loss |= type == MP_RECORD_MISSING;
        stored = MP_PUSH(allocator, input->file_records, place) &&
                 (type != MP_RECORD_MISSING ||
                  MP_PUSH(allocator, input->stored_losses, payload->missing));
    }
    if (broken)
        note_damage(auditor, broken, found->offset, 0);
    if (type == MP_RECORD_SEAL || type == MP_RECORD_PARITY)
        note_landmark(auditor, type == MP_RECORD_SEAL ? MP_LANDMARK_SEAL : MP_LANDMARK_PARITY,
                      found->offset, found->length);
    else
        input->content_records++;
    return stored ? MP_OK : mp_fail_memory(auditor->reader);
}

static mp_catalog_entry *enter_stream(mp_auditor *auditor, uint64_t id)
{
    mp_catalog_entry *stream = mp_catalog_stream(auditor->reader, id);
    if (!stream || stream->audit.segment == auditor->segment.serial)
        return stream;
    if (stream->audit.audit != auditor->serial) {
        if (!MP_PUSH(auditor->reader->allocator, auditor->input->streams, stream))
            return NULL;
        auditor->input->report.streams++;
    }
    stream->audit = (mp_stream_audit){.audit = auditor->serial, .segment = auditor->segment.serial};
    auditor->segment.totals.streams++;
    auditor->segment.open_streams++;
    return stream;
}

static void count_events(mp_auditor *auditor, const mp_record *record)
{
    mp_input_report *report = &auditor->input->report;
    mp_evidence *evidence = &auditor->input->evidence;
    if (!auditor->has_time || record->first_time < report->first_time)
        report->first_time = record->first_time;
    auditor->has_time = true;
    report->last_time = MP_HIGHER(report->last_time, record->last_time);
    report->events += record->event_count;
    if (!evidence->damage_count)
        evidence->good_events = report->events;
}

static mp_status take_stream_record(mp_auditor *auditor, const mp_scanned *found,
                                    const mp_payload *payload)
{
    const mp_record *record = &found->record;
    mp_segment_audit *segment = &auditor->segment;
    mp_catalog_entry *stream = enter_stream(auditor, record->stream);
    if (!stream)
        return mp_fail_memory(auditor->reader);
    mp_stream_audit *seen = &stream->audit;
    bool adjacent = seen->kept && seen->breaks_when_kept == auditor->breaks &&
                    segment->totals.records - seen->records <= MOST_RECORDS_BETWEEN;
    if (record->number >= seen->next.number)
        seen->next = mp_position_after(record);
    seen->breaks = auditor->breaks;
    if (!seen->closed && (record->type == MP_RECORD_END || record->type == MP_RECORD_CUT)) {
        seen->closed = true;
        segment->open_streams--;
    }
    mp_end_reason reason = payload->ending.reason;
    auditor->records_loss |= mp_type_marks_loss(record->type) || reason == MP_END_SIZE_CAP ||
                             reason == MP_END_WRITE_ERROR;
    if (mp_type_marks_loss(record->type))
        return MP_OK;

    count_events(auditor, record);
    segment->after_exec = reason == MP_END_EXEC;
    segment->left_out = !keeps_records(auditor);
    if (segment->left_out)
        return MP_OK;
    if (!seen->kept && (!segment->kept_streams++ || record->stream < segment->lowest_kept_id))
        segment->lowest_kept_id = record->stream;
    seen->kept = true;
    seen->records = segment->totals.records;
    seen->breaks_when_kept = auditor->breaks;
    return mp_catalog_add(auditor->reader, stream, auditor->input, segment->serial, found->offset,
                          record, adjacent);
}

static mp_status take_record(mp_auditor *auditor, const mp_scanned *found)
{
    const mp_record *record = &found->record;
    mp_segment_audit *segment = &auditor->segment;
    mp_input *input = auditor->input;
    auditor->fingerprint = mp_digest_next(auditor->fingerprint, record->header_hash);
    auditor->last_offset = found->offset;
    auditor->last_hash = record->header_hash;
    if (!mp_header_fits_type(record)) {
        note_damage(auditor, MP_RULE_RECORD_FIELDS, found->offset, found->length);
        return MP_OK;
    }
    mp_rule misplaced = MP_RULE_NONE;
    if ((record->type == MP_RECORD_FILE) != segment->after_signature)
        misplaced = MP_RULE_FILE_HEADER;
    else if (record->stream)
        misplaced = check_sequence(auditor, record);

    mp_payload payload = {0};
    mp_events *events = &auditor->reader->checked_events;
    mp_status status = MP_OK;
    if (found->payload &&
        mp_check_that_decodes(record->type) <= MP_HIGHER(input->check, MP_CHECK_HASHES)) {
        if (!mp_ahead_take(auditor->reader, input, found->offset, record, found->payload, events))
            status = mp_check_payload(auditor->reader, record, found->payload, events, &payload);
        auditor->records_loss |= record->type == MP_RECORD_EVENTS && events->has_gap;
    }
    if (status != MP_OK)
        return status;
    if (payload.broken) {
        worsen(input, mp_rule_error(misplaced, found->offset));
        note_damage(auditor, payload.broken, found->offset, found->length);
        return MP_OK;
    }
    if (misplaced)
        note_damage(auditor, misplaced, found->offset, 0);

    status = (record->stream ? take_stream_record : take_file_record)(auditor, found, &payload);
    input->report.records++;
    input->content_records += record->stream != 0;
    mp_totals_count(&segment->totals, record);
    segment->after_seal = record->type == MP_RECORD_SEAL;
    segment->index_digest =
        record->type == MP_RECORD_INDEX ? 0 : mp_index_digest_next(segment->index_digest, record);
    return status;
}

static void take_refusal(mp_auditor *auditor, const mp_scanned *found)
{
    note_damage(auditor, found->rule, found->offset, auditor->input->file.size - found->offset);
    if (found->record.type == MP_RECORD_FILE && found->payload && !found->record.codec) {
        mp_file_fields file;
        mp_decode_file(mp_cursor_over(found->payload, found->record.stored_size), &file);
        note_writer(&auditor->input->evidence, &file);
    }
}

mp_status mp_auditor_take(mp_auditor *auditor, const mp_scanned *found)
{
    mp_input *input = auditor->input;
    mp_status status = MP_OK;
    if (found->sound)
        input->evidence.version = found->record.version;
    bool unsigned_start = !found->offset && found->kind != MP_FOUND_SIGNATURE && !found->blank &&
                          !input->bare_records;
    if (found->kind == MP_FOUND_SIGNATURE) {
        if (found->offset) {
            status = end_segment(auditor, found->offset);
            begin_segment(auditor, found->offset);
        }
        auditor->breaks += found->offset > 0;
    } else if (found->kind == MP_FOUND_REFUSAL) {
        take_refusal(auditor, found);
    } else if (found->kind == MP_FOUND_RECORD) {
        if (unsigned_start)
            note_damage(auditor, MP_RULE_FILE_SIGNATURE, 0, 0);
        status = take_record(auditor, found);
    } else {
        bool no_header = !found->sound && found->length == input->file.size;
        mp_rule rule = no_header ? MP_RULE_FILE_KIND : MP_RULE_FILE_SIGNATURE;
        note_damage(auditor, unsigned_start ? rule : found->rule, found->offset, found->length);
        note_landmark(auditor, MP_LANDMARK_HOLE, found->offset, found->length);
    }
    auditor->segment.after_signature = found->kind == MP_FOUND_SIGNATURE;
    if (auditor->segment.after_signature)
        note_landmark(auditor, MP_LANDMARK_SIGNATURE, found->offset, found->length);
    return auditor->out_of_memory ? mp_fail_memory(auditor->reader) : status;
}

mp_status mp_auditor_finish(mp_auditor *auditor)
{
    mp_input *input = auditor->input;
    mp_status status = end_segment(auditor, input->file.size);
    mp_error wrapper = mp_rule_error(MP_RULE_FILE_WRAPPER, input->file.size);
    wrapper.status = input->file.wrapper_status;
    worsen(input, wrapper);
    input->report.complete =
        input->report.verdict.status == MP_OK && !auditor->records_loss && !input->gave_gap;
    return status;
}
