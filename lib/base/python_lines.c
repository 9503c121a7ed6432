#include "lib/base/python_lines.h"

#include <stdbool.h>

/* One entry of a table: so many bytes of code that share a line. */
typedef struct {
    size_t next;
    int64_t length;
    int64_t before, after; /* what is added to the line before and after those bytes */
    bool has_line;
} line_span;

enum { NO_LINE_PAIR = -128, ONE_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15 };

static line_span read_pair(const mp_line_table *table, size_t at)
{
    line_span pair = {.next = at + 2, .length = table->data[at], .has_line = true};
    int64_t change = pair.next <= table->size ? (table->data[at + 1] ^ 0x80) - 0x80 : 0;
    if (table->minor < 10)
        pair.after = change;
    else if (change == NO_LINE_PAIR)
        pair.has_line = false;
    else
        pair.before = change;
    return pair;
}

/* Six bits to a byte, lowest first, with the sign in the very lowest. */
static int64_t read_signed(const mp_line_table *table, size_t at)
{
    uint64_t value = 0;
    for (unsigned shift = 0; at < table->size && shift < 36; at++, shift += 6) {
        value |= (uint64_t)(table->data[at] & 63) << shift;
        if (!(table->data[at] & 64))
            break;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

static line_span read_location(const mp_line_table *table, size_t at)
{
    int form = table->data[at] >> 3 & 15;
    line_span location = {.next = at + 1,
                          .length = (int64_t)((table->data[at] & 7) + 1) * 2,
                          .has_line = form != NO_LOCATION};
    if (location.has_line && form >= ONE_LINE)
        location.before = form >= NO_COLUMNS ? read_signed(table, at + 1) : form - ONE_LINE;
    while (location.next < table->size && !(table->data[location.next] & 0x80))
        location.next++;
    return location;
}

static uint32_t line_number(const mp_line_table *table, int64_t lines)
{
    int64_t line = table->first_line + lines;
    return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

uint32_t mp_line_at(const mp_line_table *table, mp_line_cursor *cursor, int64_t offset)
{
    if (offset < 0)
        return line_number(table, 0);
    if (offset < cursor->offset)
        *cursor = (mp_line_cursor){0};
    while (cursor->at < table->size) {
        line_span here =
            table->minor >= 11 ? read_location(table, cursor->at) : read_pair(table, cursor->at);
        if (offset < cursor->offset + here.length)
            return here.has_line ? line_number(table, cursor->lines + here.before) : 0;
        *cursor = (mp_line_cursor){here.next, cursor->offset + here.length,
                                   cursor->lines + here.before + here.after};
    }
    /* Before 3.10 the last line has no entry. */
    return table->minor < 10 ? line_number(table, cursor->lines) : 0;
}
