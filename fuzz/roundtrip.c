/* Makes events of any bytes, writes them, and must read the same ones back. */
#include "fuzz/support/captures.h"
#include "libfmt/columns.h"
#include "libfmt/event_types.h"

typedef struct {
    const uint8_t *next, *end;
} choices;

static uint8_t choose(choices *from)
{
    return from->next < from->end ? *from->next++ : 0;
}

/* Mostly small, so that values repeat. */
static uint64_t choose_number(choices *from)
{
    uint64_t value = choose(from);
    for (int bytes = value < 0xf8 ? 0 : (int)value - 0xf7; bytes; bytes--)
        value = value << 8 | choose(from);
    return value;
}

static mp_event choose_event(choices *from, const mp_event *last)
{
    uint8_t head = choose(from),
            type = head & 0x80 ? MP_EVENT_ALLOC + head % 2 : choose(from) % 128;
    mp_event event = {.time = last->time, .tid = last->tid, .kind = MP_CALL_PY_MALLOC};
    event.type = mp_event_type_mask(type) < 0 ? MP_EVENT_ALLOC : type;
    if (head & 0x02)
        event.time += choose_number(from) % UINT32_MAX;
    if (head & 0x04)
        event.tid = (uint32_t)choose_number(from);
    if (head & 0x08 && event.type != MP_EVENT_GAP)
        event.kind = choose(from);
    int mask = mp_event_type_mask(event.type);
    if (mask & MP_HAS_ADDRESS)
        event.address = choose_number(from) << (head & 0x10 ? 0 : 4);
    if (mask & MP_HAS_SIZE)
        event.size = choose_number(from);
    if (head & 0x20) {
        event.stack = mask & MP_HAS_STACK ? (uint32_t)choose_number(from) : 0;
        event.text = mask & MP_HAS_TEXT ? (uint32_t)choose_number(from) : 0;
    }
    if (head & 0x40) {
        event.weight = mask & MP_HAS_WEIGHT ? choose_number(from) : 0;
        event.value = mask & MP_HAS_VALUE ? choose_number(from) : 0;
    }
    return event;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { MOST_CHOICES = 2048 }; /* a longer input is slow, and reaches nothing new */
    choices from = {data, data + (size < MOST_CHOICES ? size : MOST_CHOICES)};
    mp_writer_options options = {.codec = (mp_codec)(choose(&from) % 4)};
    options.record_events = choose(&from);
    options.index_records = choose(&from) % 8;
    blob file = {0}, written = {0}, read = {0};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(&options, &sink, &writer));
    MUST(mp_writer_begin_stream(writer, &(mp_stream_header){.id = 1, .tick = 1}));
    for (mp_event event = {0}; from.next < from.end;) {
        event = choose_event(&from, &event);
        MUST(mp_writer_events(writer, &event, 1));
        blob_append(&written, &event, sizeof event);
    }
    MUST(mp_writer_end_stream(writer, &(mp_ending){0}));
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);

    mp_reader *reader = read_blobs(&file, 1, (reading_mode)(size % 3));
    collect_events(reader, 0, &read);
    MUST(mp_reader_input(reader, 0)->verdict.status);
    blob_expect(&written, read);
    mp_reader_free(reader);
    blob_free(&written);
    blob_free(&file);
    return 0;
}
