#include "libfmt/roster.h"

#include "lib/base/bytes.h"
#include "libfmt/fields.h"
#include "libfmt/write/writer_state.h"

enum { MOST_NUMBERS = 4, FIELD_BOUND = 1 + (MOST_NUMBERS + 2) * MP_MAX_UVAR };

static void put_record(mp_writer *writer)
{
    if (writer->payload.count)
        mp_output_put(&writer->output, (mp_record){.type = MP_RECORD_ROSTER}, writer->payload.items,
                      writer->payload.count);
    writer->payload.count = 0;
}

/* The field's blob is the bytes from `numbers` to `end`, and then those of the text. */
static void put_field(mp_writer *writer, uint8_t tag, const uint8_t *numbers, const uint8_t *end,
                      const char *text, size_t length)
{
    if (writer->payload.count + FIELD_BOUND + length > MP_MAX_PAYLOAD)
        put_record(writer);
    uint8_t *out = mp_writer_room(writer, &writer->payload, FIELD_BOUND + length);
    size_t size = (size_t)(end - numbers);
    if (!out)
        return;
    out = mp_put_uvar(mp_put_uvar(out, tag), size + length);
    mp_fill_to(&writer->payload, mempcpy(mempcpy(out, numbers, size), text, length));
}

mp_status mp_writer_roster(mp_writer *writer, const mp_roster *roster)
{
    mp_status status = mp_writer_require(writer, false);
    if (status != MP_OK)
        return status;
    writer->payload.count = 0;
    uint8_t numbers[MOST_NUMBERS * MP_MAX_UVAR];
    for (size_t i = 0; i < roster->members.count; i++) {
        const mp_member *member = &roster->members.items[i];
        uint8_t *end = mp_put_uvar(mp_put_uvar(numbers, member->stream), member->pid);
        end = mp_put_uvar(mp_put_uvar(end, member->start), member->end);
        put_field(writer, MP_FIELD_MEMBER, numbers, end, "", 0);
    }
    for (size_t i = 0; i < roster->notes.count; i++) {
        const mp_roster_note *note = &roster->notes.items[i];
        size_t length = strnlen(note->text, MP_MAX_TEXT);
        uint8_t *end = mp_put_uvar(mp_put_uvar(numbers, note->stream), note->kind);
        put_field(writer, MP_FIELD_NOTE, numbers, mp_put_uvar(end, length), note->text, length);
    }
    for (size_t i = 0; i < roster->statuses.count; i++) {
        mp_run_status run = roster->statuses.items[i];
        put_field(writer, run.over ? MP_FIELD_OVER : MP_FIELD_ONGOING, numbers,
                  mp_put_uvar(numbers, run.run), "", 0);
    }
    put_record(writer);
    return mp_writer_status(writer);
}
