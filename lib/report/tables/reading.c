#include "lib/report/tables/reading.h"

#include "lib/report/tables/arrow.h"

/* A column of four bytes then fills a huge page. */
enum { ROWS_IN_BATCH = 1 << 19 };

const mp_field_spec mp_shared_fields[MP_SHARED_COLUMNS] = {
    {"pid", MP_FIELD_U32, false},    {"tid", MP_FIELD_U32, false},
    {"stream", MP_FIELD_U32, false}, {"address", MP_FIELD_U64, false},
    {"size", MP_FIELD_U64, false},   {"weight", MP_FIELD_U64, false},
    {"stack", MP_FIELD_I64, false},  {"function", MP_FIELD_NAME, false},
    {"file", MP_FIELD_NAME, false},  {"line", MP_FIELD_U32, false}};

bool mp_table_add_fields(mp_table *table, const mp_field_spec *fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!MP_PUSH(NULL, table->fields, fields[i]))
            return false;
    return true;
}

void mp_reading_flush(mp_table_reading *reading)
{
    struct ArrowArray *batch = MP_APPEND(reading->ready);
    reading->sheet.failed |= !batch;
    if (batch && !mp_arrow_export(&reading->sheet, batch))
        reading->ready.count--;
    reading->has_flushed = true;
}

bool mp_reading_takes_stack(mp_table_reading *reading, const mp_census_entry *entry)
{
    const mp_filter_rules *filter = &reading->table->options.filter;
    bool taken = !filter->function_count;
    if (!taken && mp_filter_takes_stack(filter, &reading->matches, reading->claimed->census.names,
                                        entry->named, &taken) != MP_OK)
        reading->sheet.failed = true;
    return taken;
}

static size_t batch_capacity(const mp_reader *reader)
{
    uint64_t rows = 1;
    for (size_t i = 0; i < mp_reader_stream_count(reader) && rows < ROWS_IN_BATCH; i++)
        rows += MP_LOWER(mp_reader_stream(reader, i)->events, ROWS_IN_BATCH) + 2; /* its bounds */
    return (size_t)MP_LOWER(rows, ROWS_IN_BATCH);
}

void mp_shared_rows_begin(mp_shared_rows *rows, mp_table_reading *reading, size_t first)
{
    mp_sheet *sheet = &reading->sheet;
    size_t capacity = batch_capacity(reading->claimed->reader);
    void *room[MP_SHARED_COLUMNS];
    for (size_t i = 0; i < MP_SHARED_COLUMNS; i++)
        room[i] = mp_sheet_room(sheet, first + i, capacity);
    *rows = (mp_shared_rows){.capacity = capacity,
                             .pid = room[MP_COLUMN_PID],
                             .tid = room[MP_COLUMN_TID],
                             .stream = room[MP_COLUMN_STREAM],
                             .address = room[MP_COLUMN_ADDRESS],
                             .size = room[MP_COLUMN_SIZE],
                             .weight = room[MP_COLUMN_WEIGHT],
                             .stack = room[MP_COLUMN_STACK],
                             .function = room[MP_COLUMN_FUNCTION],
                             .file = room[MP_COLUMN_FILE],
                             .line = room[MP_COLUMN_LINE]};
    sheet->columns[first + MP_COLUMN_FUNCTION].dictionary = &reading->claimed->census.functions;
    sheet->columns[first + MP_COLUMN_FILE].dictionary = &reading->claimed->census.files;
}

void mp_shared_rows_end(mp_shared_rows *rows, mp_table_reading *reading)
{
    for (size_t i = 0; i < reading->sheet.count; i++)
        reading->sheet.columns[i].length = rows->count;
    *rows = (mp_shared_rows){0};
}
