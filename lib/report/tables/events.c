/* The table with a row for each event, as mpcat has. */
#include "lib/report/tables/reading.h"

enum { EVENT, TIME, KIND, SHARED, VALUE = SHARED + MP_SHARED_COLUMNS, TEXT };
enum { KINDS = 256 };

typedef struct {
    bool has_begun;
    mp_batch batch; /* what is left of the reader's */
    mp_shared_rows rows;
    uint8_t *event, *kind;
    uint64_t *time;
    mp_texts events, kinds;
    mp_store store;
    uint8_t event_codes[MP_EVENT_TYPES], kind_codes[MP_EVENT_TYPES][KINDS];
} event_reading;

static mp_status prepare(mp_table *table, mp_dataset *claimed, mp_problem *problem)
{
    static const mp_field_spec first[] = {{"event", MP_FIELD_WORD, false},
                                          {"time", MP_FIELD_TIME, false},
                                          {"kind", MP_FIELD_WORD, false}},
                               details[] = {{"value", MP_FIELD_U64, false},
                                            {"text", MP_FIELD_TEXT, false}};
    (void)claimed, (void)problem;
    bool ok = mp_table_add_fields(table, first, SHARED) &&
              mp_table_add_fields(table, mp_shared_fields, MP_SHARED_COLUMNS) &&
              mp_table_add_fields(table, details, table->options.filter.chose_types ? 2 : 0);
    return ok ? MP_OK : MP_NOMEM;
}

static void number_words(event_reading *state, const mp_filter_rules *filter)
{
    for (unsigned type = 0; type < MP_EVENT_TYPES; type++) {
        if (!filter->types[type])
            continue;
        state->event_codes[type] =
            (uint8_t)mp_intern_number(&state->store, &state->events, mp_event_type_name(type));
        for (unsigned kind = 0; kind < KINDS; kind++)
            if (mp_event_kind_name(type, kind))
                state->kind_codes[type][kind] = (uint8_t)mp_intern_number(
                    &state->store, &state->kinds, mp_event_kind_name(type, kind));
    }
}

static mp_status begin(mp_table_reading *reading)
{
    event_reading *state = reading->state;
    const mp_table_options *options = &reading->table->options;
    const mp_subject *subject = options->request.query.subjects;
    mp_reader *reader = reading->claimed->reader;
    state->has_begun = true;
    number_words(state, &options->filter);
    reading->sheet.columns[EVENT].dictionary = &state->events;
    reading->sheet.columns[KIND].dictionary = &state->kinds;
    bool *wanted = state->store.failed ? NULL : calloc(mp_reader_stream_count(reader) + 1, 1);
    if (!wanted)
        return MP_NOMEM;
    for (size_t i = 0; i < mp_reader_stream_count(reader); i++)
        wanted[i] = mp_ids_take(&options->filter.pids, mp_reader_stream(reader, i)->header.pid);
    mp_status status = mp_reader_select(reader, subject->from, subject->to, wanted);
    free(wanted);
    return status;
}

static mp_status add_details(mp_table_reading *reading, size_t stream, const mp_event *event)
{
    mp_reader *reader = reading->claimed->reader;
    bool is_module = event->type == MP_EVENT_MODULE && event->value <= UINT32_MAX;
    mp_status status =
        is_module || event->text ? mp_reader_load_definitions(reader, stream) : MP_OK;
    const char *text = NULL;
    if (event->type == MP_EVENT_START) {
        text = mp_reader_stream(reader, stream)->header.executable;
    } else if (status == MP_OK && is_module) {
        const mp_module *module = mp_reader_module(reader, stream, (uint32_t)event->value);
        text = module ? module->path : NULL;
    } else if (status == MP_OK && event->text) {
        text = mp_reader_string(reader, stream, event->text);
    }
    mp_sheet_number(&reading->sheet, VALUE, is_module ? 0 : event->value);
    mp_sheet_text(&reading->sheet, TEXT, text);
    return status;
}

/* Takes events from the reader's batch until that is empty or the sheet is full. */
static mp_status add_rows(mp_table_reading *reading)
{
    event_reading *state = reading->state;
    const mp_filter_rules *filter = &reading->table->options.filter;
    const mp_census *census = &reading->claimed->census;
    const size_t stream = state->batch.stream;
    const uint32_t pid = mp_reader_stream(reading->claimed->reader, stream)->header.pid;
    const bool filters = filter->by_size || filter->tids.count || filter->function_count;
    const size_t count = MP_LOWER(state->batch.count, state->rows.capacity - state->rows.count);
    const mp_event *event = state->batch.events, *end = event + count;
    mp_shared_rows rows = state->rows;
    mp_status status = MP_OK;
    for (; event < end && status == MP_OK; event++) {
        if (!filter->types[event->type] || (filters && !mp_filter_takes_event(filter, event)))
            continue;
        const unsigned members = mp_event_members[event->type];
        const mp_census_entry *entry = census->entries.items;
        if (members & SHOW_STACK) {
            entry += mp_census_find(census, stream, event->stack);
            if (filters && !mp_reading_takes_stack(reading, entry))
                continue;
        }
        const size_t row = rows.count++;
        state->event[row] = state->event_codes[event->type];
        state->kind[row] = state->kind_codes[event->type][event->kind];
        state->time[row] = event->time;
        rows.pid[row] = pid;
        rows.tid[row] = event->tid;
        rows.stream[row] = (uint32_t)stream + 1;
        rows.address[row] = members & SHOW_ADDRESS ? event->address : 0;
        rows.size[row] = members & SHOW_SIZE ? event->size : 0;
        rows.weight[row] = !(members & SHOW_WEIGHT) ? 0
                           : event->weight          ? event->weight
                                                    : event->size;
        mp_shared_rows_name(&rows, row, entry);
        if (filter->chose_types)
            status = add_details(reading, stream, event);
    }
    if (count && end[-1].type == MP_EVENT_END)
        mp_reader_unload_definitions(reading->claimed->reader, stream);
    state->rows.count = rows.count;
    state->batch.events += count;
    state->batch.count -= count;
    return status;
}

static mp_status advance(mp_table_reading *reading)
{
    event_reading *state = reading->state;
    mp_status status = state->has_begun ? MP_OK : begin(reading);
    mp_shared_rows_begin(&state->rows, reading, SHARED);
    state->event = mp_sheet_room(&reading->sheet, EVENT, state->rows.capacity);
    state->time = mp_sheet_room(&reading->sheet, TIME, state->rows.capacity);
    state->kind = mp_sheet_room(&reading->sheet, KIND, state->rows.capacity);
    while (status == MP_OK && !reading->sheet.failed && state->rows.count < state->rows.capacity)
        status = state->batch.count ? add_rows(reading)
                                    : mp_reader_next(reading->claimed->reader, &state->batch);
    mp_shared_rows_end(&state->rows, reading);
    if (status == MP_OK)
        mp_reading_flush(reading);
    return status;
}

static void end(mp_table_reading *reading)
{
    event_reading *state = reading->state;
    mp_texts_clear(&state->store, &state->events);
    mp_texts_clear(&state->store, &state->kinds);
}

const mp_table_kind mp_events_table = {.name = "events",
                                       .allowed = MP_OPTIONS_OF_RANGE "min-size max-size events ",
                                       .prepare = prepare,
                                       .state_size = sizeof(event_reading),
                                       .advance = advance,
                                       .end = end};
