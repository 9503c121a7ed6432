#include "libfmt/rules.h"

#include "libfmt/codecs.h"

enum { RESERVED_FLAGS = 0x0e };

mp_error mp_rule_error(mp_rule rule, uint64_t offset)
{
#define ENTRY(name, id, status) {id, status},
    static const struct {
        const char *id;
        mp_status status;
    } rules[] = {{NULL, MP_OK}, MP_RULES(ENTRY)};
#undef ENTRY
    return (mp_error){.status = rules[rule].status, .offset = offset, .rule = rules[rule].id};
}

mp_rule mp_header_refusal(const mp_record *record)
{
    if (record->version != MP_FORMAT_VERSION)
        return MP_RULE_RECORD_VERSION;
    if (!record->type || (record->type > MP_RECORD_MISSING && record->type < MP_RECORD_INDEX))
        return MP_RULE_RECORD_TYPE;
    if (record->codec >= MP_CODEC_COUNT)
        return MP_RULE_RECORD_CODEC;
    if (record->flags & RESERVED_FLAGS)
        return MP_RULE_RECORD_FLAGS;
    if (record->stored_size > MP_MAX_PAYLOAD || record->raw_size > MP_MAX_PAYLOAD ||
        record->event_count > MP_MAX_EVENTS)
        return MP_RULE_RECORD_LIMIT;
    return MP_RULE_NONE;
}

static bool fits_the_file(const mp_record *record)
{
    bool always_plain = record->type == MP_RECORD_FILE || record->type == MP_RECORD_SEAL;
    return !record->stream && !record->number && !record->event_count && !record->first_event &&
           !record->first_time && !record->last_time && !(record->flags & MP_RECORD_FOLDED) &&
           !(always_plain && record->codec);
}

static bool fits_a_stream(const mp_record *record)
{
    bool events = record->type == MP_RECORD_EVENTS;
    if (!record->stream || events != (record->event_count > 0) ||
        record->first_event > (uint64_t)INT64_MAX - record->event_count ||
        (record->number == UINT32_MAX && record->type != MP_RECORD_CUT))
        return false;
    if (record->first_time > record->last_time || record->last_time > MP_MAX_TIME ||
        (record->first_time != record->last_time && !events && record->type != MP_RECORD_GAP))
        return false;
    return !mp_type_marks_loss(record->type) ||
           (!record->codec && !record->stored_size && !(record->flags & MP_RECORD_FOLDED));
}

bool mp_header_fits_type(const mp_record *record)
{
    if (record->codec == MP_STORED_PLAIN && record->stored_size != record->raw_size)
        return false;
    bool of_stream = mp_type_is_unknown(record->type)
                         ? record->stream != 0
                         : record->type >= MP_RECORD_STREAM && record->type <= MP_RECORD_CUT;
    return of_stream ? fits_a_stream(record) : fits_the_file(record);
}

const char *mp_status_name(mp_status status)
{
    static const char *const names[] = {[MP_OK] = "valid",
                                        [MP_END] = "end",
                                        [MP_TRUNCATED] = "unfinished",
                                        [MP_CORRUPT] = "corrupt",
                                        [MP_UNSUPPORTED] = "unsupported",
                                        [MP_NOT_CAPTURE] = "not a capture",
                                        [MP_LIMIT] = "past a limit",
                                        [MP_IO] = "I/O error",
                                        [MP_NOMEM] = "out of memory",
                                        [MP_MISUSE] = "misuse"};
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown status";
}
