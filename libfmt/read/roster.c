#include "libfmt/roster.h"

#include "libfmt/decode/text.h"
#include "libfmt/fields.h"
#include "libfmt/read/fetch.h"
#include "libfmt/read/streams.h"

/* These give false if there is no memory. */
static bool add_member(mp_roster *roster, mp_cursor value)
{
    mp_member member = {.stream = mp_get_uvar(&value)};
    member.pid = mp_get_uvar32(&value);
    member.start = mp_get_uvar(&value);
    member.end = mp_get_uvar(&value);
    return value.bad || !member.stream || mp_roster_add_member(roster, member);
}

static bool add_note(mp_roster *roster, mp_cursor value)
{
    mp_roster_note note = {.stream = mp_get_uvar(&value)};
    note.kind = mp_get_uvar32(&value);
    mp_cursor text = mp_get_text(&value);
    if (value.bad)
        return true;
    note.text = mp_arena_text(NULL, &roster->texts, text.next, mp_left(&text));
    return note.text && MP_PUSH(NULL, roster->notes, note);
}

static bool add_status(mp_roster *roster, mp_cursor value, bool over)
{
    mp_run_status status = {mp_get_uvar(&value), over};
    return value.bad || MP_PUSH(NULL, roster->statuses, status);
}

static mp_status add_record(mp_reader *reader, const mp_place *place, mp_roster *roster)
{
    const uint8_t *bytes;
    mp_status status = mp_fetch_stored(reader, place, 0, &bytes);
    if (status != MP_OK)
        return status;
    mp_cursor fields;
    status = mp_decompress(reader->allocator, &reader->decompressor, &place->record,
                           bytes + MP_HEADER_SIZE, &fields);
    bool has_memory = status != MP_NOMEM;
    while (status == MP_OK && has_memory && mp_left(&fields)) {
        uint64_t tag = mp_get_uvar(&fields);
        mp_cursor value = mp_get_blob(&fields);
        if (tag == MP_FIELD_MEMBER)
            has_memory = add_member(roster, value);
        else if (tag == MP_FIELD_NOTE)
            has_memory = add_note(roster, value);
        else if (tag == MP_FIELD_ONGOING || tag == MP_FIELD_OVER)
            has_memory = add_status(roster, value, tag == MP_FIELD_OVER);
    }
    return has_memory ? MP_OK : mp_fail_memory(reader);
}

static mp_status add_input(mp_reader *reader, mp_input *input, mp_roster *roster)
{
    mp_status status = MP_OK;
    for (size_t i = 0; status == MP_OK && i < input->file_records.count; i++) {
        mp_file_record listed = input->file_records.items[i];
        mp_place place;
        if (listed.type == MP_RECORD_ROSTER &&
            (status = mp_fetch_file_record(reader, input, &listed, &place)) == MP_OK)
            status = add_record(reader, &place, roster);
    }
    return status;
}

mp_status mp_reader_roster(mp_reader *reader, mp_roster *roster)
{
    mp_status status = mp_require_started(reader);
    for (size_t i = 0; status == MP_OK && i < reader->inputs.count; i++) {
        do
            status = add_input(reader, reader->inputs.items[i], roster);
        while (status == MP_AGAIN);
    }
    return status == MP_OK ? mp_streams_refresh(reader) : status;
}
