/* The public calls on tables, and the streams that they give. */
#include "lib/report/tables/arrow.h"
#include "lib/report/tables/reading.h"

#include <errno.h>
#include <string.h>

static const mp_table_kind *kind_named(const char *name)
{
    const mp_table_kind *kinds[] = {&mp_events_table, &mp_blocks_table, &mp_stacks_table,
                                    &mp_streams_table};
    for (size_t i = 0; i < sizeof kinds / sizeof(void *); i++)
        if (strcmp(kinds[i]->name, name) == 0)
            return kinds[i];
    return mp_view_named(name) ? &mp_report_table : NULL;
}

static mp_status take_options(mp_table *table, const char *name, const mp_option *options,
                              size_t count)
{
    const mp_view *view = mp_view_named(name);
    mp_table_options_begin(&table->options, view ? view : mp_view_named("allocations"));
    if (!table->kind)
        return mp_complain(&table->options.request.complaint,
                           "no view is called '%s'; mpreport --help lists them", name);
    mp_status status = mp_table_options_add(&table->options, table->dataset->given.items,
                                            table->dataset->given.count, name, MP_OPTIONS_OF_NAMES);
    if (status == MP_OK)
        status = mp_table_options_add(&table->options, options, count, name, table->kind->allowed);
    return status == MP_OK ? mp_table_options_settle(&table->options) : status;
}

static mp_status take_census(mp_dataset *claimed)
{
    return mp_census_take(&claimed->census, &claimed->options.request, claimed->reader);
}

static mp_status prepare(mp_table *table, mp_dataset *claimed, mp_problem *problem)
{
    mp_request *request = &table->options.request;
    mp_status status = MP_OK;
    if (table->kind->advance && (status = take_census(claimed)) == MP_OK) {
        mp_remarks_copy(&table->remarks, &claimed->census.remarks);
        status = mp_request_add_subject(request, claimed->reader);
    }
    problem->text[0] = '\0';
    if (status == MP_OK)
        status = table->kind->prepare(table, claimed, problem);
    if (status == MP_OK && (table->remarks.store.failed || table->rows.failed))
        status = MP_NOMEM;
    return problem->text[0]
               ? status
               : mp_problem_explain(problem, status, &request->complaint, claimed->reader);
}

mp_status mp_table_new(mp_dataset *dataset, const char *name, const mp_option *options,
                       size_t option_count, mp_table **result, mp_problem *problem)
{
    mp_table *table = *result = calloc(1, sizeof *table);
    if (!table)
        return mp_problem_explain(problem, MP_NOMEM, NULL, NULL);
    table->users = 1;
    table->kind = kind_named(name);
    table->dataset = mp_dataset_share(dataset);
    mp_dataset *claimed = NULL;
    mp_status status = mp_problem_explain(problem, take_options(table, name, options, option_count),
                                          &table->options.request.complaint, NULL);
    if (status == MP_OK)
        status = mp_dataset_claim(dataset, &claimed, problem);
    if (status == MP_OK)
        status = prepare(table, claimed, problem);
    mp_dataset_release(claimed);
    if (status != MP_OK) {
        mp_table_free(table);
        *result = NULL;
    }
    return status;
}

void mp_table_free(mp_table *table)
{
    if (!table || --table->users)
        return;
    mp_sheet_free(&table->rows);
    free(table->fields.items);
    mp_remarks_free(&table->remarks);
    mp_table_options_free(&table->options);
    mp_dataset_free(table->dataset);
    free(table);
}

const char *mp_table_verdict(const mp_table *table)
{
    return table->remarks.words;
}

const char *mp_table_notice(const mp_table *table, size_t index)
{
    const mp_texts *notices = &table->remarks.notices;
    return index < notices->copies.count ? notices->copies.items[index] : NULL;
}

/* Gives up all but the batches that are ready. */
static void stop(mp_table_reading *reading)
{
    if (reading->state)
        reading->table->kind->end(reading);
    free(reading->state);
    mp_sheet_free(&reading->sheet);
    mp_dataset_release(reading->claimed);
    reading->state = reading->claimed = NULL;
}

/* Some consumers open a stream just for its schema, so only the first rows claim the dataset. */
static mp_status start(mp_table_reading *reading)
{
    const mp_table *table = reading->table;
    mp_sheet_begin(&reading->sheet, table->fields.items, table->fields.count);
    if (!table->kind->advance) {
        mp_sheet_copy(&reading->sheet, &table->rows);
        return MP_END;
    }
    mp_status status = mp_dataset_claim(table->dataset, &reading->claimed, &reading->problem);
    if (status == MP_OK)
        status = take_census(reading->claimed);
    if (status == MP_OK && !(reading->state = calloc(1, table->kind->state_size)))
        status = MP_NOMEM;
    return status;
}

static void make_batches(mp_table_reading *reading)
{
    mp_sheet *sheet = &reading->sheet;
    mp_status status = sheet->fields ? MP_OK : start(reading);
    while (status == MP_OK && !sheet->failed && !reading->ready.count)
        status = reading->table->kind->advance(reading);
    /* Even a table with no rows has a batch, which brings its dictionaries. */
    if (status == MP_END && !sheet->failed && (sheet->columns->length || !reading->has_flushed))
        mp_reading_flush(reading);
    reading->status = sheet->failed ? MP_NOMEM : status;
    if (reading->status != MP_END && !reading->problem.text[0])
        mp_problem_explain(&reading->problem, reading->status, NULL,
                           reading->claimed ? reading->claimed->reader : NULL);
    if (reading->status != MP_OK)
        stop(reading);
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *array)
{
    mp_table_reading *reading = stream->private_data;
    if (reading->given == reading->ready.count) {
        reading->given = reading->ready.count = 0;
        if (reading->status == MP_OK)
            make_batches(reading);
    }
    if (reading->status != MP_OK && reading->status != MP_END)
        return reading->status == MP_NOMEM ? ENOMEM : EIO;
    *array = reading->ready.count ? reading->ready.items[reading->given++] : (struct ArrowArray){0};
    return 0;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *schema)
{
    const mp_table *table = ((mp_table_reading *)stream->private_data)->table;
    return mp_arrow_describe(table->fields.items, table->fields.count, schema) ? 0 : ENOMEM;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    const mp_table_reading *reading = stream->private_data;
    return reading->problem.text[0] ? reading->problem.text : NULL;
}

static void release_stream(struct ArrowArrayStream *stream)
{
    mp_table_reading *reading = stream->private_data;
    stop(reading);
    for (size_t i = reading->given; i < reading->ready.count; i++)
        reading->ready.items[i].release(&reading->ready.items[i]);
    free(reading->ready.items);
    free(reading->matches.frames.items);
    free(reading->matches.stacks.items);
    mp_table_free(reading->table);
    free(reading);
    stream->release = NULL;
}

mp_status mp_table_stream(mp_table *table, struct ArrowArrayStream *stream)
{
    mp_table_reading *reading = calloc(1, sizeof *reading);
    if (!reading)
        return MP_NOMEM;
    table->users++;
    reading->table = table;
    *stream =
        (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, reading};
    return MP_OK;
}
