/* Names what was done to the bytes of a corrupt file. Each cause is told once, at its first place.
 */
#include "lib/base/text.h"
#include "lib/diagnose/damage.h"
#include "lib/diagnose/explain.h"
#include "lib/diagnose/refusal.h"

#include <inttypes.h>

static void add(mp_checkup *check, const mp_check_finding *found)
{
    if (!mp_checkup_has(check, found->cause))
        *mp_checkup_add(check) = *found;
}

static void add_flip(mp_checkup *check, mp_check_finding *found)
{
    mp_finding_advise(found, "copy it again; if the original is as bad, test that memory and disk");
    add(check, found);
}

static void add_overwrite(mp_checkup *check, bool certain, const mp_damage *place)
{
    mp_check_finding found;
    mp_finding_set(&found, "overwritten", certain,
                   "other data was written into the %s from offset %" PRIu64,
                   mp_text_bytes(place->length).text, place->offset);
    mp_finding_advise(&found,
                      "make sure that nothing else writes to this file, and check its disk");
    add(check, &found);
}

static void add_lost_start(mp_checkup *check, bool certain)
{
    mp_check_finding found;
    mp_finding_set(&found, "missing-bytes", certain, "the start of the file is missing");
    mp_finding_advise(&found, "if it was split, join the pieces with cat");
    add(check, &found);
}

static void add_deletion(mp_checkup *check, uint64_t offset, uint64_t size)
{
    mp_check_finding found;
    mp_finding_set(&found, "missing-bytes", true,
                   "it lacks %s from the record at offset %" PRIu64
                   " on, as when a transfer skips, or a cut file is appended to",
                   mp_text_bytes(size).text, offset);
    mp_finding_advise(&found, "copy it again from its start, without resuming");
    add(check, &found);
}

/* Whether the file header and every record of a stream are still there. */
static bool displaced_nothing(const mp_checkup *check)
{
    return !check->contents.has_gap_in_records && check->evidence->writer[0] &&
           !check->evidence->healing.records;
}

static void explain_bytes(mp_checkup *check, const mp_damage *place, const mp_damage_guess *seen)
{
    const mp_evidence *evidence = check->evidence;
    mp_check_finding found;
    /* What a deletion across records leaves can pass for any other damage. */
    if (evidence->bytes_short && evidence->damage_count == 1 && place->offset) {
        add_deletion(check, place->offset, evidence->bytes_short);
    } else if (seen->kind == DAMAGE_ONE_BIT) {
        mp_finding_set(&found, "flipped-bits", true,
                       "bit %u of the byte at offset %" PRIu64 " is flipped", seen->bit,
                       seen->offset);
        add_flip(check, &found);
    } else if (seen->kind == DAMAGE_CHANGED || seen->kind == DAMAGE_UNTESTED) {
        mp_finding_set(&found, "flipped-bits", false, "%s flipped in the record at offset %" PRIu64,
                       seen->kind == DAMAGE_CHANGED ? "several bits are" : "bits are",
                       place->offset);
        add_flip(check, &found);
        add_overwrite(check, false, place);
    } else if (seen->kind == DAMAGE_ZEROS) {
        mp_finding_set(&found, "zeros", true,
                       "there is a hole: %s of zeros at offset %" PRIu64
                       ", as a crash, a bad disk or a broken download leaves",
                       mp_text_bytes(seen->size).text, seen->offset);
        mp_finding_advise(&found,
                          "copy it again; if the original has the hole too, check its disk");
        add(check, &found);
    } else if (seen->kind == DAMAGE_SHORTENED) {
        add_deletion(check, seen->offset, seen->size);
    } else if (seen->kind == DAMAGE_STRAY && displaced_nothing(check)) {
        /* Enough of them could have been the signature, an index, a seal or symbols. */
        bool certain =
            seen->size < MP_HEADER_SIZE && (seen->offset || seen->size != MP_SIGNATURE_SIZE);
        mp_finding_set(&found, "stray-bytes", certain,
                       "%s of other output got in at offset %" PRIu64,
                       mp_text_bytes(seen->size).text, seen->offset);
        mp_finding_advise(&found,
                          "keep logs, banners and the program's own output out of this file");
        add(check, &found);
        if (!certain)
            add_overwrite(check, false, place);
    } else {
        if (!place->offset)
            add_lost_start(check, false);
        add_overwrite(check, place->offset && !evidence->bytes_short, place);
    }
}

static void add_writer_fault(mp_checkup *check, bool certain, const mp_damage *place)
{
    mp_check_finding found;
    const char *writer = check->evidence->writer[0] ? check->evidence->writer : "its writer";
    mp_finding_set(&found, "bad-writer", certain,
                   "the record at offset %" PRIu64 " has the right hashes, so %s wrote it wrong",
                   place->offset, writer);
    mp_finding_advise(&found, "report it to the maker of that program, with this output");
    add(check, &found);
}

static void add_wrong_records(mp_checkup *check, const char *cause, bool certain, const char *how,
                              const mp_damage *place)
{
    mp_check_finding found;
    mp_finding_set(&found, cause, certain, "whole records %s offset %" PRIu64, how, place->offset);
    mp_finding_advise(&found, "copy it again from its start; to join captures, use mpmerge");
    add(check, &found);
}

/* For a record that is intact, but out of place or malformed. */
static void explain_record(mp_checkup *check, const mp_damage *place)
{
    const mp_evidence *evidence = check->evidence;
    mp_rule rule = place->rule;
    bool in_sequence = rule == MP_RULE_STREAM_NUMBER || rule == MP_RULE_STREAM_CLOSED;
    bool in_totals = rule == MP_RULE_FILE_HEADER || rule >= MP_RULE_INDEX_ENTRIES;
    if (rule == MP_RULE_FILE_SIGNATURE) {
        add_lost_start(check, true);
    } else if (in_sequence && evidence->records_repeated) {
        add_wrong_records(check, "repeated-records", true,
                          evidence->records_missing ? "are out of order at" : "are repeated from",
                          place);
    } else if (in_sequence && evidence->records_missing) {
        add_wrong_records(check, "missing-records", true, "are missing before", place);
    } else {
        if (in_totals) {
            add_wrong_records(check, "missing-records", false, "are missing before", place);
            add_wrong_records(check, "repeated-records", false, "were added before", place);
        }
        add_writer_fault(check, !in_totals, place);
    }
}

static bool is_unreadable(const mp_damage *place)
{
    return place->length &&
           (place->rule == MP_RULE_FILE_SIGNATURE || place->rule == MP_RULE_RECORD_SYNC ||
            place->rule == MP_RULE_RECORD_HEADER_HASH ||
            place->rule == MP_RULE_RECORD_PAYLOAD_HASH);
}

mp_status mp_explain_corruption(mp_checkup *check)
{
    const mp_evidence *evidence = check->evidence;
    mp_check_finding found;
    if (mp_refusal_explain_text_mode(check->reader, 0, &found)) {
        add(check, &found);
        check->repair_helps &= check->contents.events > 0;
        return MP_OK;
    }
    if (evidence->wrapper_status == MP_CORRUPT) {
        mp_finding_set(&found, "bad-wrapper", true, "its %s compression is damaged",
                       mp_wrapper_name(evidence->wrapper));
        mp_finding_advise(&found, "copy it again, or compress the original again");
        add(check, &found);
    }
    uint64_t budget = DAMAGE_BUDGET;
    for (size_t i = 0; i < MP_LOWER(evidence->damage_count, MP_DAMAGE_LISTED); i++) {
        const mp_damage *place = &evidence->damage[i];
        if (is_unreadable(place)) {
            mp_damage_guess seen;
            mp_status status =
                mp_damage_examine(check->reader, place->offset, place->length, &budget, &seen);
            if (status != MP_OK)
                return status;
            explain_bytes(check, place, &seen);
        } else if (mp_rule_error(place->rule, 0).status == MP_CORRUPT) {
            explain_record(check, place);
        }
    }
    return MP_OK;
}
