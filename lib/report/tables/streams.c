/* The table with a row for each stream. It needs no events, and tells which files belong together.
 */
#include "lib/report/tables/reading.h"

static const mp_field_spec fields[] = {
    {"stream", MP_FIELD_U32, false},   {"host", MP_FIELD_TEXT, false},
    {"pid", MP_FIELD_U32, false},      {"parent_pid", MP_FIELD_U32, false},
    {"rank", MP_FIELD_I64, true},      {"executable", MP_FIELD_TEXT, false},
    {"origin", MP_FIELD_TIME, false},  {"start", MP_FIELD_TIME, false},
    {"end", MP_FIELD_TIME, false},     {"events", MP_FIELD_I64, false},
    {"id", MP_FIELD_U64, false},       {"linked_id", MP_FIELD_U64, false},
    {"boot_id", MP_FIELD_TEXT, false}, {"path", MP_FIELD_TEXT, false}};

static void add_row(mp_sheet *sheet, const mp_reader *reader, size_t index)
{
    const mp_stream *stream = mp_reader_stream(reader, index);
    const mp_stream_header *header = &stream->header;
    size_t column = 0;
    mp_sheet_number(sheet, column++, index + 1);
    mp_sheet_text(sheet, column++, header->host);
    mp_sheet_number(sheet, column++, header->pid);
    mp_sheet_number(sheet, column++, header->parent_pid);
    mp_sheet_number(sheet, column++,
                    header->rank_plus_one ? header->rank_plus_one - 1 : MP_NULL_CELL);
    mp_sheet_text(sheet, column++, header->executable);
    mp_sheet_number(sheet, column++, header->origin);
    mp_sheet_number(sheet, column++, stream->first_time);
    mp_sheet_number(sheet, column++, stream->ending.time);
    mp_sheet_number(sheet, column++, stream->events);
    mp_sheet_number(sheet, column++, header->id);
    mp_sheet_number(sheet, column++, header->link == MP_LINK_NONE ? 0 : header->linked_stream);
    mp_sheet_text(sheet, column++, header->boot_id);
    mp_sheet_text(sheet, column, mp_reader_input(reader, stream->input)->name);
}

static mp_status prepare(mp_table *table, mp_dataset *claimed, mp_problem *problem)
{
    (void)problem;
    if (!mp_table_add_fields(table, fields, sizeof fields / sizeof *fields))
        return MP_NOMEM;
    mp_sheet_begin(&table->rows, table->fields.items, table->fields.count);
    for (size_t i = 0; i < mp_reader_stream_count(claimed->reader); i++)
        add_row(&table->rows, claimed->reader, i);
    mp_remarks_add_inputs(&table->remarks, claimed->reader);
    return MP_OK;
}

const mp_table_kind mp_streams_table = {.name = "streams", .allowed = " ", .prepare = prepare};
