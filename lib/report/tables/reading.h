/* What the kinds of table share in making their rows. */
#ifndef MP_REPORT_TABLES_READING_H
#define MP_REPORT_TABLES_READING_H

#include "lib/report/tables/kind.h"

/* Adds fields. False if there is no memory. */
bool mp_table_add_fields(mp_table *table, const mp_field_spec *fields, size_t count);

/* Makes a batch of the sheet's rows. A lack of memory fails the sheet. */
void mp_reading_flush(mp_table_reading *reading);

/* Whether a stack of the census passes --function. A lack of memory fails the sheet. */
bool mp_reading_takes_stack(mp_table_reading *reading, const mp_census_entry *entry);

/* Events and blocks start with these columns, which inner loops fill in place. */
enum {
    MP_COLUMN_PID,
    MP_COLUMN_TID,
    MP_COLUMN_STREAM,
    MP_COLUMN_ADDRESS,
    MP_COLUMN_SIZE,
    MP_COLUMN_WEIGHT,
    MP_COLUMN_STACK,
    MP_COLUMN_FUNCTION,
    MP_COLUMN_FILE,
    MP_COLUMN_LINE,
    MP_SHARED_COLUMNS
};

extern const mp_field_spec mp_shared_fields[MP_SHARED_COLUMNS];

typedef struct {
    size_t count, capacity;
    uint32_t *pid, *tid, *stream, *function, *file, *line;
    uint64_t *address, *size, *weight, *stack;
} mp_shared_rows;

/* Makes room in those columns, which begin at `first`. The sheet may fail. */
void mp_shared_rows_begin(mp_shared_rows *rows, mp_table_reading *reading, size_t first);

/* Sets the length of every column that was given room, and leaves no room. */
void mp_shared_rows_end(mp_shared_rows *rows, mp_table_reading *reading);

static inline void mp_shared_rows_name(const mp_shared_rows *rows, size_t row,
                                       const mp_census_entry *entry)
{
    rows->stack[row] = entry->id;
    rows->function[row] = entry->function;
    rows->file[row] = entry->file;
    rows->line[row] = entry->line;
}

#endif
