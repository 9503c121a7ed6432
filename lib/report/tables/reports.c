/* A view's table, with the columns of its CSV; or any other table of its JSON. */
#include "lib/report/tables/reading.h"

#include <string.h>

static bool add_field(mp_table *table, const char *key, mp_value_type type)
{
    mp_field_spec field = {mp_arena_text(NULL, &table->options.texts, key, strlen(key)),
                           MP_FIELD_I64, true};
    if (type == MP_VALUE_TIME || type == MP_VALUE_DURATION)
        field.type = MP_FIELD_SECONDS;
    /* As in the other tables, what names a site is never null, so no grouping drops a row. */
    if (type == MP_VALUE_TEXT || strcmp(key, "line") == 0)
        field = (mp_field_spec){field.name, type == MP_VALUE_TEXT ? MP_FIELD_TEXT : MP_FIELD_U32,
                                false};
    return field.name && mp_table_add_fields(table, &field, 1);
}

static void add_cell(mp_sheet *sheet, size_t column, const mp_report *report, mp_value value)
{
    const mp_field_spec *field = &sheet->fields[column];
    uint64_t bits = value.sign < 0 ? -value.number : MP_LOWER(value.number, INT64_MAX);
    if (field->type == MP_FIELD_SECONDS) {
        double seconds =
            (double)(int64_t)(bits - (value.type == MP_VALUE_TIME ? report->origin : 0)) / 1e9;
        memcpy(&bits, &seconds, sizeof bits);
    }
    if (field->type == MP_FIELD_TEXT)
        mp_sheet_text(sheet, column, value.text);
    else
        mp_sheet_number(sheet, column, value.type || !field->nullable ? bits : MP_NULL_CELL);
}

static mp_status put_totals(mp_table *table, const mp_report *report)
{
    const mp_fact *facts = report->facts.items;
    for (size_t i = 0; i < report->facts.count; i++)
        if (!add_field(table, facts[i].key,
                       facts[i].value.type ? facts[i].value.type : facts[i].value.would_be))
            return MP_NOMEM;
    mp_sheet_begin(&table->rows, table->fields.items, table->fields.count);
    for (size_t i = 0; i < report->facts.count; i++)
        add_cell(&table->rows, i, report, facts[i].value);
    return MP_OK;
}

static mp_status put_grid(mp_table *table, const mp_report *report, const mp_grid *grid)
{
    for (size_t i = 0; i < grid->column_count; i++)
        if (grid->columns[i].key && !add_field(table, grid->columns[i].key, grid->columns[i].type))
            return MP_NOMEM;
    mp_sheet_begin(&table->rows, table->fields.items, table->fields.count);
    const mp_value *cell = grid->cells.items;
    for (size_t row = 0; row < grid->rows.count; row++)
        for (size_t i = 0, column = 0; i < grid->column_count; i++, cell++)
            if (grid->columns[i].key)
                add_cell(&table->rows, column++, report, *cell);
    return MP_OK;
}

static mp_status put_part(mp_table *table, const mp_report *report)
{
    const char *part = table->options.part;
    if (!part && report->main_grid)
        return put_grid(table, report, report->main_grid);
    if (!part || strcmp(part, "totals") == 0)
        return put_totals(table, report);
    char known[MP_MOST_GRIDS * 32] = "totals";
    for (const mp_grid *grid = report->grids; grid < report->grids + report->grid_count; grid++) {
        if (strcmp(grid->key, part) == 0)
            return put_grid(table, report, grid);
        snprintf(known + strlen(known), sizeof known - strlen(known), ", %s", grid->key);
    }
    return mp_complain(&table->options.request.complaint, "%s has no table '%s' here; it has: %s",
                       report->view, part, known);
}

/* Blame follows the filters, so a report has names of its own. */
static mp_status run_view(mp_table *table)
{
    mp_request *request = &table->options.request;
    mp_query *query = &request->query;
    request->names.resolver.warn = mp_remarks_add;
    request->names.resolver.warn_context = &table->remarks;
    mp_report report = {0};
    mp_status status = mp_names_new(&request->names, &query->names);
    if (status == MP_OK)
        status = mp_view_report(request->view, query, &report);
    if (status == MP_OK) {
        for (size_t i = 0; i < query->subject_count; i++)
            mp_remarks_add_inputs(&table->remarks, query->subjects[i].reader);
        mp_remarks_add_report(&table->remarks, &report);
        status = put_part(table, &report);
    } else if (status == MP_MISUSE && report.notices.count) {
        mp_complain(&request->complaint, "%s", report.notices.items[report.notices.count - 1]);
    } else if (status == MP_LIMIT &&
               mp_reader_error(query->subjects->reader, NULL).status != status) {
        status = mp_request_refuse_interval(request);
    }
    mp_report_free(&report);
    mp_names_free(query->names);
    query->names = NULL;
    return status;
}

static mp_status prepare(mp_table *table, mp_dataset *claimed, mp_problem *problem)
{
    mp_table_options *options = &table->options;
    mp_dataset *rival = NULL;
    mp_status status = mp_request_add_subject(&options->request, claimed->reader);
    if (status == MP_OK && options->rivals.count)
        status = mp_dataset_open((const char *const *)options->rivals.items, options->rivals.count,
                                 NULL, 0, &rival, problem);
    if (rival)
        status = mp_request_add_subject(&options->request, rival->reader);
    if (status == MP_OK)
        status = run_view(table);
    if (rival && status != MP_OK && mp_reader_error(rival->reader, NULL).status == status)
        mp_problem_explain(problem, status, &options->request.complaint, rival->reader);
    mp_dataset_free(rival);
    return status;
}

const mp_table_kind mp_report_table = {
    .name = "report",
    .allowed = MP_OPTIONS_OF_RANGE "at vs memory measure by sort top interval inverted threshold "
                                   "suppressions table" MP_OPTIONS_OF_NAMES,
    .prepare = prepare};
