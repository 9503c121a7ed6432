/* spec/example.md shows the very bytes that the writer makes. Run from the root of the tree. */
#include "tests/support/reading.h"
#include "tests/support/suite.h"

#include <stdlib.h>
#include <string.h>

#define START UINT64_C(1700000000000000000)
enum { MILLISECOND = 1000000, OFFSET_DIGITS = 4, BYTES_COLUMN = 6 };

static mp_event call(uint64_t milliseconds, uint8_t type, uint64_t address)
{
    bool alloc = type == MP_EVENT_ALLOC;
    return (mp_event){.time = START + milliseconds * MILLISECOND,
                      .tid = 42,
                      .type = type,
                      .kind = alloc ? MP_CALL_MALLOC : MP_CALL_FREE,
                      .address = address,
                      .size = alloc ? 24 : 0,
                      .stack = alloc ? 2 : 0};
}

static blob write_example(void)
{
    blob file = {0};
    mp_sink sink = blob_sink(&file);
    mp_writer *writer;
    MUST(mp_writer_new(&(mp_writer_options){.codec = MP_CODEC_NONE, .writer = "demo 1"}, &sink,
                       &writer));
    MUST(mp_writer_begin_stream(
        writer, &(mp_stream_header){.id = 0xbeef, .pid = 42, .start = START, .origin = START}));
    MUST(mp_writer_module(writer, 1, &(mp_module){"/app", 0x400000, {0xab, 0xcd}, 2}));
    for (uint32_t id = 1; id <= 2; id++) {
        MUST(mp_writer_frame(writer, id, &(mp_frame){MP_FRAME_NATIVE, 1, .address = 0x1000 * id}));
        MUST(mp_writer_stack(writer, id, id - 1, id));
    }
    const mp_event events[] = {call(0, MP_EVENT_ALLOC, 0x5000), call(0, MP_EVENT_ALLOC, 0x5020),
                               call(2, MP_EVENT_FREE, 0x5000), call(2, MP_EVENT_ALLOC, 0x5000)};
    MUST(mp_writer_events(writer, events, LENGTH(events)));
    MUST(mp_writer_end_stream(writer, &(mp_ending){MP_END_EXIT, 0, START + 3 * MILLISECOND}));
    MUST(mp_writer_finish(writer));
    mp_writer_free(writer);
    return file;
}

static bool is_hex(const char *text, size_t digits)
{
    return strspn(text, "0123456789abcdef") == digits && text[digits] == ' ';
}

/* A line of the dump is an offset, two spaces, bytes, and at least two spaces before its note. */
START_TEST(the_example_in_the_spec_is_what_the_writer_makes)
{
    blob page = blob_load("spec/example.md"), shown = {0}, written = write_example();
    for (char *line = strtok((char *)page.data, "\n"); line; line = strtok(NULL, "\n")) {
        if (!is_hex(line, OFFSET_DIGITS))
            continue;
        ck_assert_uint_eq(strtoul(line, NULL, 16), shown.size);
        for (line += BYTES_COLUMN; is_hex(line, 2); line += 3)
            blob_append(&shown, &(uint8_t){(uint8_t)strtoul(line, NULL, 16)}, 1);
    }
    ck_assert_uint_eq(shown.size, written.size);
    ck_assert_mem_eq(shown.data, written.data, written.size);
    ck_assert_int_eq(verdict_of(&shown).status, MP_OK);
    blob_free(&page);
    blob_free(&shown);
    blob_free(&written);
}
END_TEST

SUITE("format example", the_example_in_the_spec_is_what_the_writer_makes)
