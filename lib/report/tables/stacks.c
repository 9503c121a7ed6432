/* The table with a row for each stack: its totals, and its frames. */
#include "lib/report/tables/reading.h"
#include "lib/report/views/measures.h"

static const mp_measure measures[] = {MP_MEASURE_PEAK, MP_MEASURE_LEAKED, MP_MEASURE_ALLOCATED};
enum { MEASURES = sizeof measures / sizeof *measures, BYTES_IN_BATCH = 8 << 20 };

static const mp_field_spec of_process[] = {{"host", MP_FIELD_TEXT, false},
                                           {"pid", MP_FIELD_U32, false},
                                           {"stream", MP_FIELD_U32, false}},
                           of_stack[] = {{"stack", MP_FIELD_I64, false},
                                         {"function", MP_FIELD_TEXT, false},
                                         {"file", MP_FIELD_TEXT, false},
                                         {"line", MP_FIELD_U32, false},
                                         {"module", MP_FIELD_TEXT, false},
                                         {"peak_bytes", MP_FIELD_I64, false},
                                         {"peak_blocks", MP_FIELD_I64, false},
                                         {"leaked_bytes", MP_FIELD_I64, false},
                                         {"leaked_blocks", MP_FIELD_I64, false},
                                         {"allocated_bytes", MP_FIELD_I64, false},
                                         {"allocated_blocks", MP_FIELD_I64, false},
                                         {"frames", MP_FIELD_LIST, false}};

enum { FRAME_FIELDS = 4, OWNER_FIELDS = sizeof of_process / sizeof *of_process };

typedef struct {
    uint32_t entry, stream;
    mp_amount amounts[MEASURES];
} stack_sums;

typedef struct {
    mp_report report; /* first, so that a pass leads here */
    const mp_census *census;
    MP_VECTOR(stack_sums) rows;
    size_t done;
} stack_reading;

static bool is_by_process(const mp_table *table)
{
    return table->options.request.query.by == MP_BY_PROCESS;
}

static mp_status prepare(mp_table *table, mp_dataset *claimed, mp_problem *problem)
{
    (void)claimed, (void)problem;
    mp_request *request = &table->options.request;
    if (request->seen[MP_FLAG_BY] && !is_by_process(table))
        return mp_complain(&request->complaint, "stacks can be only --by=process");
    bool ok = mp_table_add_fields(table, of_process, is_by_process(table) ? OWNER_FIELDS : 0) &&
              mp_table_add_fields(table, of_stack, sizeof of_stack / sizeof *of_stack) &&
              mp_table_add_fields(table, of_stack + 1, FRAME_FIELDS);
    return ok ? MP_OK : MP_NOMEM;
}

static void add_up(mp_pass *pass)
{
    stack_reading *state = (stack_reading *)pass->report;
    if (!mp_pass_run_all(pass))
        return;
    mp_map index = {0};
    for (size_t i = 1; i < pass->ledger->sites.count && !pass->report->failed; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        if (!site->counted)
            continue;
        stack_sums sums = {.entry = mp_census_find(state->census, site->stream, site->stack)};
        if (pass->query->by == MP_BY_PROCESS)
            sums.stream = (uint32_t)mp_replay_process(pass->replay, site->process)->first_stream;
        uint64_t key = mp_map_key(sums.stream, sums.entry);
        size_t row = mp_map_find(&index, key);
        if (row == MP_NOWHERE) {
            row = state->rows.count;
            pass->report->failed =
                !mp_map_add(NULL, &index, key, row) || !MP_PUSH(NULL, state->rows, sums);
        }
        for (size_t m = 0; m < MEASURES && !pass->report->failed; m++)
            mp_amount_add(&state->rows.items[row].amounts[m],
                          mp_pass_measure(pass, i, measures[m]));
    }
    mp_map_clear(NULL, &index);
}

static mp_status begin(mp_table_reading *reading)
{
    static const mp_view view = {.name = "stacks", .fill = add_up};
    stack_reading *state = reading->state;
    state->census = &reading->claimed->census;
    mp_query query = reading->table->options.request.query;
    query.subjects[0].reader = reading->claimed->reader;
    query.names = state->census->names;
    return mp_view_report(&view, &query, &state->report);
}

static void add_frame(mp_table_reading *reading, size_t column, uint32_t id)
{
    stack_reading *state = reading->state;
    const mp_named_frame *frame = mp_names_frame(state->census->names, id);
    mp_sheet_text(&reading->sheet, column, frame->label);
    mp_sheet_text(&reading->sheet, column + 1, frame->file);
    mp_sheet_number(&reading->sheet, column + 2, frame->line);
    mp_sheet_text(&reading->sheet, column + 3, frame->module);
}

static void add_row(mp_table_reading *reading, const stack_sums *sums)
{
    const mp_census *census = &reading->claimed->census;
    const mp_census_entry *entry = &census->entries.items[sums->entry];
    const mp_named_stack *stack = mp_names_stack(census->names, entry->named);
    mp_sheet *sheet = &reading->sheet;
    size_t column = 0;
    if (is_by_process(reading->table)) {
        const mp_stream *stream = mp_reader_stream(reading->claimed->reader, sums->stream);
        mp_sheet_text(sheet, column++, stream->header.host);
        mp_sheet_number(sheet, column++, stream->header.pid);
        mp_sheet_number(sheet, column++, sums->stream + 1);
    }
    mp_sheet_number(sheet, column++, entry->id);
    add_frame(reading, column, stack->headline);
    column += FRAME_FIELDS;
    for (size_t m = 0; m < MEASURES; m++) {
        mp_sheet_number(sheet, column++, sums->amounts[m].bytes);
        mp_sheet_number(sheet, column++, mp_amount_blocks(sums->amounts[m]));
    }
    for (; stack->depth; stack = mp_names_stack(census->names, stack->parent))
        add_frame(reading, column + 1, stack->frame);
    mp_sheet_number(sheet, column, sheet->columns[column + 1].length);
}

static bool is_full(const mp_sheet *sheet)
{
    size_t bytes = 0;
    for (size_t i = 0; i < sheet->count; i++)
        bytes += sheet->columns[i].values.count + sheet->columns[i].characters.count;
    return bytes >= BYTES_IN_BATCH;
}

static mp_status advance(mp_table_reading *reading)
{
    stack_reading *state = reading->state;
    if (!state->census)
        return begin(reading);
    if (state->done == state->rows.count)
        return MP_END;
    add_row(reading, &state->rows.items[state->done++]);
    if (is_full(&reading->sheet))
        mp_reading_flush(reading);
    return MP_OK;
}

static void end(mp_table_reading *reading)
{
    stack_reading *state = reading->state;
    mp_report_free(&state->report);
    free(state->rows.items);
}

const mp_table_kind mp_stacks_table = {.name = "stacks",
                                       .allowed = MP_OPTIONS_OF_RANGE "memory by suppressions ",
                                       .prepare = prepare,
                                       .state_size = sizeof(stack_reading),
                                       .advance = advance,
                                       .end = end};
