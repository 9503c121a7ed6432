#include "libfmt/read/audit.h"

#include "libfmt/decode/index.h"
#include "libfmt/read/auditor.h"
#include "libfmt/read/catalog.h"
#include "libfmt/read/healing.h"
#include "libfmt/read/payload.h"

#include <errno.h>

typedef MP_VECTOR(uint64_t) offsets;

/* Whether the bytes may yet become a signature or a record. */
static bool is_being_written(const mp_input *input, const mp_scanned *found)
{
    return input->following == MP_FOLLOWED && found->kind == MP_FOUND_UNREADABLE &&
           (found->rule == MP_RULE_RECORD_COMPLETE || found->rule == MP_RULE_FILE_ZEROS) &&
           (found->offset || found->blank);
}

/* Keeps the state from before the end of a followed input is judged. */
static mp_status pause_audit(mp_auditor *auditor)
{
    mp_input *input = auditor->input;
    input->report.growing = input->following == MP_FOLLOWED &&
                            (!auditor->segment.after_seal || auditor->offset < input->file.size);
    if (input->paused) {
        auditor->found_losses = input->found_losses.count;
        *input->paused = *auditor;
    }
    return input->report.growing ? MP_OK : mp_auditor_finish(auditor);
}

static mp_status scan_from(mp_auditor *auditor, uint64_t offset)
{
    mp_reader *reader = auditor->reader;
    mp_input *input = auditor->input;
    auditor->can_resume = true;
    size_t ahead = MP_READ_AHEAD;
    while (offset < input->file.size && !mp_refuses(input->report.verdict.status)) {
        mp_scanned found;
        mp_status status = mp_scan(reader, input, offset, ahead, &found);
        if (status == MP_OK && is_being_written(input, &found))
            break;
        if (status == MP_OK)
            status = mp_auditor_take(auditor, &found);
        if (status != MP_OK)
            return status;
        offset += found.length;
        /* Among large records, what is read ahead would only have to be moved to make room. */
        bool is_large = found.kind == MP_FOUND_RECORD && found.length >= MP_READ_AHEAD / 4;
        ahead = is_large ? MP_HEADER_SIZE : MP_READ_AHEAD;
        mp_progress_add(reader, found.length);
        if (auditor->may_skim && found.kind == MP_FOUND_UNREADABLE && offset < input->file.size)
            input->check = MP_CHECK_HASHES;
        /* How far damage at the end reaches depends on the bytes that come next. */
        auditor->can_resume = found.kind != MP_FOUND_UNREADABLE || offset < input->file.size;
    }
    auditor->offset = offset;
    return pause_audit(auditor);
}

/* From here on, MP_CORRUPT means that the indexes cannot be trusted. */
static mp_status read_exactly(mp_auditor *auditor, uint64_t offset, uint8_t type, mp_scanned *found,
                              mp_payload *payload)
{
    mp_status status = mp_scan_in_place(auditor->reader, auditor->input, offset, 0, found);
    if (status != MP_OK)
        return status;
    if (found->kind != MP_FOUND_RECORD || found->record.type != type ||
        !mp_header_fits_type(&found->record))
        return MP_CORRUPT;
    status = mp_check_payload(auditor->reader, &found->record, found->payload,
                              &auditor->reader->checked_events, payload);
    return status == MP_OK && (payload->broken || payload->index_out_of_range) ? MP_CORRUPT
                                                                               : status;
}

/* Lists the indexes, last first. */
static mp_status find_indexes(mp_auditor *auditor, offsets *indexes)
{
    if (auditor->input->file.size < MP_SEAL_RECORD_SIZE)
        return MP_CORRUPT;
    uint64_t offset = auditor->input->file.size - MP_SEAL_RECORD_SIZE;
    mp_scanned found;
    mp_payload payload;
    mp_status status = read_exactly(auditor, offset, MP_RECORD_SEAL, &found, &payload);
    if (status != MP_OK)
        return status;
    if (payload.seal.length != offset || !payload.seal.index_offset)
        return MP_CORRUPT;
    for (uint64_t index = payload.seal.index_offset; index; index = payload.previous_index) {
        status = index < offset ? read_exactly(auditor, index, MP_RECORD_INDEX, &found, &payload)
                                : MP_CORRUPT;
        if (status != MP_OK)
            return status;
        if (!MP_PUSH(auditor->reader->allocator, *indexes, index))
            return mp_fail_memory(auditor->reader);
        offset = index;
    }
    return MP_OK;
}

/* The few records whose payloads the audit needs are read, and the folded ones, which might else be
 * set aside unread. For the rest, the entry stands in. */
static mp_status take_entry(mp_auditor *auditor, const mp_record *entry, uint64_t offset)
{
    mp_scanned found = {.kind = MP_FOUND_RECORD,
                        .offset = offset,
                        .length = mp_record_size(entry),
                        .sound = true,
                        .record = *entry};
    uint8_t type = entry->type;
    if (mp_header_refusal(entry) || type == MP_RECORD_INDEX)
        return MP_CORRUPT;
    if (type == MP_RECORD_FILE || type == MP_RECORD_END || type == MP_RECORD_SEAL ||
        type == MP_RECORD_MISSING || entry->flags & MP_RECORD_FOLDED) {
        mp_payload payload;
        mp_status status = read_exactly(auditor, offset, type, &found, &payload);
        if (status != MP_OK)
            return status;
        if (mp_index_digest_next(0, entry) != mp_index_digest_next(0, &found.record))
            return MP_CORRUPT;
    }
    return mp_auditor_take(auditor, &found);
}

/* Takes the records from `offset` up to and with the index, and moves `offset` past them. */
static mp_status take_index(mp_auditor *auditor, uint64_t index, mp_buffer *copy, uint64_t *offset)
{
    mp_scanned found;
    mp_payload payload;
    mp_status status = read_exactly(auditor, index, MP_RECORD_INDEX, &found, &payload);
    if (status != MP_OK)
        return status;
    size_t size = mp_left(&payload.raw);
    if (!MP_RESERVE(auditor->reader->allocator, *copy, size + 1) || !copy->items)
        return mp_fail_memory(auditor->reader);
    memcpy(copy->items, payload.raw.next, size);
    mp_index_decoder decoder = mp_index_decoder_over(mp_cursor_over(copy->items, size));
    while (status == MP_OK && mp_next_index_entry(&decoder)) {
        status = *offset < index ? take_entry(auditor, &decoder.entry, *offset) : MP_CORRUPT;
        *offset += mp_record_size(&decoder.entry);
        if (status == MP_OK && auditor->input->evidence.damage_count)
            status = MP_CORRUPT;
    }
    if (status != MP_OK || *offset != index)
        return status == MP_OK ? MP_CORRUPT : status;
    *offset += found.length;
    found.payload = NULL;
    return mp_auditor_take(auditor, &found);
}

static mp_status audit_by_index(mp_auditor *auditor)
{
    offsets indexes = {0};
    mp_buffer copy = {0};
    mp_scanned found;
    mp_status status = find_indexes(auditor, &indexes);
    if (status == MP_OK)
        status = mp_scan_in_place(auditor->reader, auditor->input, 0, 0, &found);
    if (status == MP_OK)
        status = found.kind == MP_FOUND_SIGNATURE ? mp_auditor_take(auditor, &found) : MP_CORRUPT;
    uint64_t offset = MP_SIGNATURE_SIZE;
    while (status == MP_OK && indexes.count)
        status = take_index(auditor, indexes.items[--indexes.count], &copy, &offset);
    mp_release(auditor->reader->allocator, indexes.items);
    mp_release(auditor->reader->allocator, copy.items);
    if (status == MP_OK)
        status = scan_from(auditor, offset);
    return status == MP_OK && auditor->input->report.verdict.status != MP_OK ? MP_CORRUPT : status;
}

static void forget_reads(mp_reader *reader)
{
    reader->window.file = NULL; /* what is checked again is read again */
    reader->summaries_are_stale = reader->ranks_are_stale = reader->symbols_are_stale = true;
}

void mp_audit_discard(mp_reader *reader, mp_input *input, mp_error verdict)
{
    forget_reads(reader);
    mp_catalog_remove(input);
    input->report.verdict = input->report.after_healing = verdict;
    input->report.complete = input->report.growing = false;
    input->report.healed = input->report.lossless = false;
    if (input->paused)
        *input->paused = (mp_auditor){0};
}

static mp_status conclude_audit(const mp_auditor *auditor, mp_status status, bool must_match)
{
    mp_reader *reader = auditor->reader;
    mp_input *input = auditor->input;
    if (status == MP_OK && mp_refuses(input->report.verdict.status))
        status = mp_fail(reader, input, input->report.verdict);
    if (status == MP_OK && must_match && auditor->fingerprint != input->fingerprint)
        status = mp_fail_errno(reader, input, ESTALE, 0);
    input->fingerprint = auditor->fingerprint;
    mp_healing_report(input);
    if (status != MP_OK)
        mp_audit_discard(reader, input, reader->error);
    return status;
}

static mp_status audit_once(mp_reader *reader, mp_input *input, mp_check check, bool may_skim)
{
    bool has_fingerprint = input->check > MP_CHECK_INDEX;
    forget_reads(reader);
    mp_auditor auditor;
    mp_status status = MP_CORRUPT;
    if (check == MP_CHECK_INDEX && !input->file.foreign && !input->following) {
        mp_auditor_begin(&auditor, reader, input, check);
        status = audit_by_index(&auditor);
    }
    if (status == MP_CORRUPT) {
        mp_auditor_begin(&auditor, reader, input, MP_HIGHER(check, MP_CHECK_HASHES));
        auditor.may_skim = may_skim;
        status = scan_from(&auditor, 0);
    }
    return conclude_audit(&auditor, status, has_fingerprint);
}

/* Patches the input and audits it again, for as long as that helps. It ends with this check. */
static mp_status heal(mp_reader *reader, mp_input *input, mp_check check, bool with_copies)
{
    mp_status status = MP_OK;
    for (bool changed = true;
         status == MP_OK && changed && mp_healing_is_called_for(reader, input);) {
        status = mp_healing_step(reader, input, with_copies, &changed);
        if (status != MP_OK) {
            mp_audit_discard(reader, input, reader->error);
        } else if (changed) {
            input->check = MP_CHECK_INDEX; /* which has no fingerprint to match */
            mp_progress_begin(reader, input->file.size);
            status = audit_once(reader, input, MP_HIGHER(check, MP_CHECK_HASHES), true);
        }
    }
    return status == MP_OK && input->check < check ? audit_once(reader, input, check, false)
                                                   : status;
}

mp_status mp_audit_input(mp_reader *reader, mp_input *input, mp_check check)
{
    bool may_heal = !reader->never_heals && !input->healing.settled && !input->stops_at_damage;
    mp_status status = audit_once(reader, input, check, may_heal);
    /* The refusal that counts is the first, which may be one that only decoding finds. */
    if (mp_refuses(status) && status < MP_IO && input->check < check) {
        input->check = MP_CHECK_INDEX;
        return audit_once(reader, input, check, false);
    }
    return status == MP_OK ? heal(reader, input, check, false) : status;
}

/* Twice, since what a later copy gains may help an earlier one. */
mp_status mp_audit_heal_copies(mp_reader *reader)
{
    for (size_t i = 0; i < 2 * reader->inputs.count; i++) {
        mp_input *input = reader->inputs.items[i % reader->inputs.count];
        mp_status status = input->report.after_healing.status == MP_CORRUPT
                               ? heal(reader, input, input->check, true)
                               : MP_OK;
        if (status == MP_IO || status == MP_NOMEM)
            return status;
    }
    return MP_OK;
}

mp_status mp_audit_appended(mp_reader *reader, mp_input *input)
{
    mp_auditor auditor = *input->paused;
    for (size_t i = 0; i < input->streams.count; i++) {
        mp_catalog_entry *stream = input->streams.items[i];
        /* A stream has room for one audit's notes, and an input with a copy may have taken it. */
        auditor.can_resume &= stream->audit.audit == auditor.serial;
        stream->needs_plan |= stream->facts.open;
    }
    if (!auditor.can_resume || !auditor.offset) {
        mp_check check = input->check;
        input->check = MP_CHECK_INDEX; /* which has no fingerprint to match */
        return mp_audit_input(reader, input, check);
    }
    forget_reads(reader);
    input->found_losses.count = auditor.found_losses;
    input->report.size = input->file.size;
    input->report.complete = false;
    if (!input->evidence.damage_count)
        input->evidence.good_bytes = input->file.size;
    auditor.may_skim = false;
    mp_status status = conclude_audit(&auditor, scan_from(&auditor, auditor.offset), false);
    return status == MP_OK ? heal(reader, input, input->check, false) : status;
}
