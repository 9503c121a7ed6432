/* Reads the line tables of Python's code objects, for capturing and for importing. */
#ifndef MP_BASE_PYTHON_LINES_H
#define MP_BASE_PYTHON_LINES_H

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *data;
    size_t size;
    int32_t first_line;
    unsigned minor; /* the version of Python that wrote it */
} mp_line_table;

/* Where the previous look-up in a table ended, so that running through a very long module takes
 * linear time. Zero is the start. */
typedef struct {
    size_t at;
    int64_t offset, lines;
} mp_line_cursor;

/* The line of the instruction that is `offset` bytes into the code, or 0 if it has none. */
uint32_t mp_line_at(const mp_line_table *table, mp_line_cursor *cursor, int64_t offset);

#endif
