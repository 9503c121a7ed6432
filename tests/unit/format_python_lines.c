/* The three layouts of Python's line tables. */
#include "lib/base/python_lines.h"
#include "tests/support/blob.h"
#include "tests/support/suite.h"

/* Instructions before `end`, and after the previous span, have this line. */
typedef struct {
    int64_t end;
    uint32_t line;
} span;

/* Forwards and then backwards with one cursor. A table that is cut has no line past its end. */
static void expect_lines(mp_line_table table, const span *spans, size_t count)
{
    mp_line_cursor cursor = {0};
    for (size_t step = 0; step < 2 * count; step++) {
        size_t i = step < count ? step : 2 * count - 1 - step;
        for (int64_t offset = i ? spans[i - 1].end : 0; offset < spans[i].end; offset += 2)
            ck_assert_uint_eq(mp_line_at(&table, &cursor, offset), spans[i].line);
    }
    ck_assert_uint_eq(mp_line_at(&table, &cursor, -2), table.first_line);
    while (table.minor >= 10 && table.size--)
        ck_assert_uint_eq(mp_line_at(&table, &(mp_line_cursor){0}, 1000), 0);
}

START_TEST(before_3_10_a_pair_changes_the_line_after_its_bytes)
{
    const uint8_t pairs[] = {4, 1, 6, 127, 0, 73, 2, 0xff};
    const span spans[] = {{4, 10}, {10, 11}, {12, 211}, {20, 210}};
    expect_lines((mp_line_table){pairs, sizeof pairs, 10, 9}, spans, LENGTH(spans));
}
END_TEST

START_TEST(in_3_10_a_pair_changes_the_line_before_its_bytes_or_has_none)
{
    const uint8_t pairs[] = {4, 1, 6, 0x80, 0, 127, 2, 73, 2, 0xff};
    const span spans[] = {{4, 11}, {10, 0}, {12, 211}, {14, 210}, {20, 0}};
    expect_lines((mp_line_table){pairs, sizeof pairs, 10, 10}, spans, LENGTH(spans));
}
END_TEST

/* co_linetable and co_lines() of a function under CPython 3.11, with a call that spans 42 lines. */
START_TEST(from_3_11_an_entry_has_one_of_several_forms)
{
    const uint8_t entries[] = {
        0x80, 0x00, 0xf0, 0x02, 0x2c, 0x05, 0x0d, 0xdd, 0x0c, 0x0d, 0x88, 0x61, 0xf0, 0x52, 0x01,
        0x00, 0x0f, 0x10, 0xf1, 0x53, 0x01, 0x29, 0x0d, 0x11, 0xf4, 0x00, 0x29, 0x0d, 0x11, 0x88,
        0x01, 0x88, 0x01, 0x88, 0x01, 0xf8, 0xf5, 0x54, 0x01, 0x00, 0x0c, 0x0d, 0xf0, 0x00, 0x01,
        0x05, 0x0d, 0xf0, 0x00, 0x01, 0x05, 0x0d, 0xf0, 0x00, 0x01, 0x05, 0x0d, 0xd8, 0x08, 0x0c,
        0x88, 0x04, 0x88, 0x04, 0xf0, 0x03, 0x01, 0x05, 0x0d, 0xf8, 0xf8, 0xf8};
    const span spans[] = {{2, 10}, {4, 11},  {18, 12}, {20, 53}, {40, 12},
                          {42, 0}, {60, 54}, {66, 55}, {68, 54}, {80, 0}};
    expect_lines((mp_line_table){entries, sizeof entries, 10, 11}, spans, LENGTH(spans));
}
END_TEST

SUITE("format python lines", before_3_10_a_pair_changes_the_line_after_its_bytes,
      in_3_10_a_pair_changes_the_line_before_its_bytes_or_has_none,
      from_3_11_an_entry_has_one_of_several_forms)
