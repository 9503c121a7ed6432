#include "tools/mpcat/events.h"

#include <inttypes.h>
#include <stdio.h>

static event_detail *add(event_details *details, const char *key)
{
    event_detail *detail = &details->items[details->count++];
    detail->key = key;
    detail->text = NULL;
    return detail;
}

static void add_text(event_details *details, const char *key, const char *text)
{
    if (text && *text)
        add(details, key)->text = text;
}

static void add_number(event_details *details, const char *key, uint64_t number)
{
    snprintf(add(details, key)->number, MP_TIME_TEXT_SIZE, "%" PRIu64, number);
}

static void add_seconds(event_details *details, const char *key, uint64_t nanoseconds)
{
    mp_time_seconds(add(details, key)->number, nanoseconds, 0, 3);
}

static void describe_start(const mp_stream *stream, event_details *details)
{
    mp_time_wall(details->made_text, stream->header.start, 3);
    add_text(details, "wall", details->made_text);
    if (stream->has_header)
        add_number(details, "ppid", stream->header.parent_pid);
    add_text(details, "path", stream->header.executable);
}

static void describe_search(const mp_event *event, event_details *details)
{
    static const char *const reasons[] = {"unwanted",   "no-keeper",      "brief",
                                          "too-costly", "no-memory",      "unreadable",
                                          "threads",    "unknown-blocks", "long-pause"};
    if (event->kind != MP_SEARCH_SKIPPED)
        add_number(details, event->kind == MP_SEARCH_BEGIN ? "last" : "cautious", event->value);
    else if (event->value <= sizeof reasons / sizeof *reasons)
        add_text(details, "reason", reasons[event->value - 1]);
    else
        add_number(details, "reason", event->value);
}

static void describe_numbers(const mp_event *event, event_details *details)
{
    static const char *const mappings[] = {"anonymous", "file", "shared-anonymous", "shared-file"};
    switch (event->type) {
    case MP_EVENT_ALLOC:
    case MP_EVENT_HELD:
        if (event->value)
            add_seconds(details, "age", event->value);
        break;
    case MP_EVENT_MAP:
    case MP_EVENT_HELD_MAP:
        add_text(details, "mapping", mappings[event->value & (MP_MAP_FILE | MP_MAP_SHARED)]);
        break;
    case MP_EVENT_FAILED:
    case MP_EVENT_EXEC_FAILED:
        add_number(details, "errno", event->value);
        break;
    case MP_EVENT_GAP:
        add_seconds(details, "span", event->size);
        /* Where records are missing the count is exact, even if it is 0. */
        if (event->value || event->kind == MP_GAP_DAMAGE)
            add_number(details, "lost", event->value);
        break;
    case MP_EVENT_CULLED:
        add_number(details, "blocks", event->value);
        break;
    case MP_EVENT_REGION:
        add_number(details, "offset", event->value);
        break;
    case MP_EVENT_RUNNING:
        if (event->value)
            add_number(details, "file_kib", event->value);
        break;
    case MP_EVENT_SEARCH:
        if (event->value)
            describe_search(event, details);
        break;
    case MP_EVENT_UNREACHED:
        snprintf(details->made_text, sizeof details->made_text, "0x%" PRIx64, event->size);
        add_text(details, "referrer", event->size ? details->made_text : NULL);
        break;
    case MP_EVENT_TOTAL:
        add_text(details, "call", mp_event_kind_name(MP_EVENT_ALLOC, event->address & 0xff));
        add_number(details, "blocks", (event->value >> 16) + (event->value >> 15 & 1));
        break;
    case MP_EVENT_CLAIM:
        add_number(details, "resident", event->weight);
        break;
    case MP_EVENT_END:
        if (event->kind == MP_END_EXIT || event->value)
            add_number(details, "code", event->value);
        break;
    default:
        break;
    }
}

mp_status event_describe(mp_reader *reader, size_t stream, const mp_event *event,
                         event_details *details)
{
    static const char *const text_keys[MP_EVENT_TYPES] = {
        [MP_EVENT_MAP] = "path",    [MP_EVENT_HELD_MAP] = "path", [MP_EVENT_EXEC] = "path",
        [MP_EVENT_THREAD] = "name", [MP_EVENT_MARK] = "name",     [MP_EVENT_REGION] = "name",
        [MP_EVENT_NOTE] = "message"};
    details->count = 0;
    describe_numbers(event, details);
    if (event->type == MP_EVENT_START)
        describe_start(mp_reader_stream(reader, stream), details);
    bool is_module = event->type == MP_EVENT_MODULE && event->value <= UINT32_MAX;
    if (!is_module && !(event->text && text_keys[event->type]))
        return MP_OK;
    mp_status status = mp_reader_load_definitions(reader, stream);
    if (status != MP_OK)
        return status;
    if (is_module) {
        const mp_module *module = mp_reader_module(reader, stream, (uint32_t)event->value);
        add_text(details, "path", module ? module->path : NULL);
    } else {
        add_text(details, text_keys[event->type], mp_reader_string(reader, stream, event->text));
    }
    return MP_OK;
}
