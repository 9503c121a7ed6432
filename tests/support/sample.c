#include "tests/support/sample.h"

#include "libfmt/columns.h"
#include "libfmt/continue.h"
#include "libfmt/event_types.h"
#include "tests/support/forge.h"
#include "tests/support/reading.h"

#include <stdio.h>

enum { BLOCKS = 64, EVENTS_PER_STACK = 16, UNKNOWN_RECORD = 200 };

static const mp_module module = {"/lib/sample.so", 0x7000, {1, 2, 3, 4}, 4};

uint64_t sample_random(uint64_t *seed)
{
    uint64_t value = *seed += 0x9e3779b97f4a7c15u;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9u;
    value = (value ^ value >> 27) * 0x94d049bb133111ebu;
    return value ^ value >> 31;
}

/* Of any magnitude. */
static uint64_t any_number(uint64_t *seed)
{
    uint64_t shift = sample_random(seed) % 64;
    return sample_random(seed) >> shift;
}

static mp_event rare_event(uint64_t *seed, uint32_t ids)
{
    uint8_t type = (uint8_t)(1 + sample_random(seed) % (MP_EVENT_PAGES + 1));
    mp_event event = {.type = type > MP_EVENT_PAGES ? 100 : type, .kind = MP_GAP_DROPPED};
    int mask = mp_event_type_mask(event.type);
    event.address = mask & MP_HAS_ADDRESS ? any_number(seed) : 0;
    event.size = mask & MP_HAS_SIZE ? any_number(seed) : 0;
    event.weight = mask & MP_HAS_WEIGHT ? any_number(seed) : 0;
    event.value = mask & MP_HAS_VALUE ? any_number(seed) : 0;
    event.stack = mask & MP_HAS_STACK ? (uint32_t)any_number(seed) : 0;
    event.text = mask & MP_HAS_TEXT ? ids : 0;
    return event;
}

static mp_event heap_event(uint64_t *seed, uint32_t ids, bool *live)
{
    uint64_t block = sample_random(seed) % BLOCKS;
    mp_event event = {
        .type = MP_EVENT_FREE, .kind = MP_CALL_FREE, .address = 0x10000 + block * 256};
    live[block] = !live[block];
    if (live[block]) {
        event.type = MP_EVENT_ALLOC;
        event.kind = block % 2 ? MP_CALL_MALLOC : MP_CALL_PY_MALLOC;
        event.size = 8 + block % 8 * 24;
        event.stack = ids - (uint32_t)(block % ids % 3);
    }
    return event;
}

static mp_status define(mp_writer *writer, uint32_t id)
{
    char name[32];
    snprintf(name, sizeof name, "name %u", id);
    mp_frame native = {.kind = MP_FRAME_NATIVE, .module = 1, .address = id};
    mp_frame python = {.kind = MP_FRAME_PYTHON, .function = id, .file = 1, .line = id};
    mp_status status = mp_writer_string(writer, id, name);
    if (status == MP_OK && id == 1)
        status = mp_writer_module(writer, 1, &module);
    if (status == MP_OK)
        status = mp_writer_frame(writer, id, id % 2 ? &native : &python);
    return status == MP_OK ? mp_writer_stack(writer, id, id / 2, id) : status;
}

mp_status sample_stream(mp_writer *writer, uint64_t id, size_t event_count, blob *events)
{
    uint64_t seed = id, time = SAMPLE_ORIGIN + sample_random(&seed) % 8 * SAMPLE_TICK;
    mp_stream_header header = {.id = id,
                               .start = time,
                               .origin = SAMPLE_ORIGIN,
                               .tick = SAMPLE_TICK,
                               .pid = (uint32_t)id,
                               .executable = "/bin/sample",
                               .arguments = (const char *[]){"sample", "-x"},
                               .argument_count = 2};
    mp_status status = mp_writer_begin_stream(writer, &header);
    bool live[BLOCKS] = {0};
    uint32_t ids = 0, tid = 1;
    for (size_t i = 0; status == MP_OK && i < event_count; i++) {
        if (i == (size_t)ids * ids * EVENTS_PER_STACK && (status = define(writer, ++ids)) != MP_OK)
            break;
        uint64_t dice = sample_random(&seed);
        mp_event event = dice % 8 ? heap_event(&seed, ids, live) : rare_event(&seed, ids);
        event.time = time += (dice >> 8) % 4 ? 0 : (dice >> 16) % 3 * SAMPLE_TICK;
        event.tid = tid = (dice >> 24) % 8 ? tid : (uint32_t)any_number(&seed);
        if (events)
            blob_append(events, &event, sizeof event);
        status = mp_writer_events(writer, &event, 1);
    }
    if (status == MP_OK)
        status = mp_writer_end_stream(writer, &(mp_ending){MP_END_EXIT, 3, time + SAMPLE_TICK});
    const mp_symbol symbols[] = {{"inlined", "a.h", 7}, {"outer", "a.c", 20}};
    const mp_location locations[] = {{1, symbols, 2}, {3, symbols + 1, 1}, {5, NULL, 0}};
    return status == MP_OK ? mp_writer_symbols(writer, &module, locations, 3) : status;
}

blob sample_capture(const mp_writer_options *options, uint64_t first_id, size_t streams,
                    size_t event_count)
{
    blob file = {0};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(options, &sink, &writer));
    for (size_t i = 0; i < streams; i++)
        MUST(sample_stream(writer, first_id + i, event_count, NULL));
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    return file;
}

blob sample_of_every_record(void)
{
    mp_writer_options options = {.record_events = 8, .writer = "sample"};
    blob parts[] = {sample_capture(&options, 1, 1, 32), sample_capture(&options, 2, 1, 8), {0}};
    found_record lost = forge_find(&parts[0], MP_RECORD_EVENTS, 1);
    blob_splice(&parts[0], lost.offset, lost.size, NULL, 0);
    parts[1].size = forge_find(&parts[1], MP_RECORD_END, 0).offset;
    forge_begin(&parts[2]);
    forge_record(&parts[2], (mp_record){.type = UNKNOWN_RECORD}, "later", 5);
    options.index_records = 8;
    blob file = merge_blobs(parts, LENGTH(parts), READ_VERIFIED, &options);
    for (size_t i = 0; i < LENGTH(parts); i++)
        blob_free(&parts[i]);

    mp_source source = blob_source(&file);
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    options.codec = MP_CODEC_ZLIB;
    MUST(mp_writer_continue(&options, &source, &sink, &writer));
    const mp_symbol symbol = {"repeat_repeat_repeat_repeat_repeat_repeat_repeat", "b.c", 1};
    MUST(mp_writer_symbols(writer, &module, &(mp_location){7, &symbol, 1}, 1));
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    return file;
}
