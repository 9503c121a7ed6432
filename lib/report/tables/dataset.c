#include "lib/report/tables/dataset.h"

#include "lib/base/text.h"
#include "lib/diagnose/tail_search.h"

#include <string.h>

mp_status mp_problem_explain(mp_problem *problem, mp_status status, const mp_complaint *complaint,
                             const mp_reader *reader)
{
    if (status == MP_OK)
        return status;
    mp_complaint of_reader;
    const char *text = status == MP_NOMEM ? "out of memory" : mp_status_name(status);
    problem->sys_errno = 0;
    if (status == MP_MISUSE && complaint) {
        text = complaint->text;
    } else if (reader && mp_reader_error(reader, NULL).status == status) {
        problem->sys_errno = mp_reader_error(reader, NULL).sys_errno;
        mp_complain_of_reader(&of_reader, reader);
        text = of_reader.text;
    }
    mp_text_escape(problem->text, sizeof problem->text, MP_TEXT_TERMINAL, text);
    return status;
}

static char *keep(mp_dataset *dataset, mp_store *store, const char *text)
{
    char *copy = text ? mp_arena_text(NULL, &dataset->texts, text, strlen(text)) : NULL;
    mp_store_note(store, copy || !text);
    return copy;
}

/* A glob may catch tails beside their captures. Alone, a tail is refused with advice. */
static mp_status open_reader(mp_dataset *dataset)
{
    char *const *paths = dataset->paths.items;
    size_t count = dataset->paths.count;
    if (!count)
        return mp_complain(&dataset->options.request.complaint, "no capture is named");
    mp_status status = mp_reader_new(NULL, &dataset->reader);
    for (size_t i = 0; status == MP_OK && i < count; i++)
        if (!mp_name_is_tail(paths, count, i))
            status = mp_reader_add_path(dataset->reader, paths[i]);
    if (status == MP_OK && !mp_reader_input_count(dataset->reader))
        status = mp_reader_add_path(dataset->reader, paths[0]);
    return status == MP_OK ? mp_reader_start(dataset->reader) : status;
}

mp_status mp_dataset_open(const char *const *paths, size_t path_count, const mp_option *options,
                          size_t option_count, mp_dataset **result, mp_problem *problem)
{
    mp_dataset *dataset = *result = calloc(1, sizeof *dataset);
    if (!dataset)
        return mp_problem_explain(problem, MP_NOMEM, NULL, NULL);
    mp_dataset_share(dataset);
    mp_table_options_begin(&dataset->options, mp_view_named("allocations"));
    mp_store store = {0};
    for (size_t i = 0; i < path_count; i++)
        (void)MP_PUSH(&store, dataset->paths, keep(dataset, &store, paths[i]));
    for (size_t i = 0; i < option_count; i++) {
        mp_option copy = {keep(dataset, &store, options[i].name),
                          keep(dataset, &store, options[i].value)};
        (void)MP_PUSH(&store, dataset->given, copy);
    }
    mp_status status = store.failed ? MP_NOMEM
                                    : mp_table_options_add(&dataset->options, options, option_count,
                                                           "open", MP_OPTIONS_OF_NAMES);
    if (status == MP_OK)
        status = mp_table_options_settle(&dataset->options);
    if (status == MP_OK)
        status = open_reader(dataset);
    if (status != MP_OK) {
        mp_problem_explain(problem, status, &dataset->options.request.complaint, dataset->reader);
        mp_dataset_free(dataset);
        *result = NULL;
    }
    return status;
}

mp_dataset *mp_dataset_share(mp_dataset *dataset)
{
    dataset->users++;
    return dataset;
}

void mp_dataset_free(mp_dataset *dataset)
{
    if (!dataset || --dataset->users)
        return;
    mp_census_free(&dataset->census);
    mp_reader_free(dataset->reader);
    mp_table_options_free(&dataset->options);
    free(dataset->paths.items);
    free(dataset->given.items);
    mp_arena_clear(NULL, &dataset->texts);
    free(dataset);
}

mp_status mp_dataset_claim(mp_dataset *dataset, mp_dataset **claimed, mp_problem *problem)
{
    if (atomic_exchange(&dataset->is_claimed, true))
        return mp_dataset_open((const char *const *)dataset->paths.items, dataset->paths.count,
                               dataset->given.items, dataset->given.count, claimed, problem);
    *claimed = mp_dataset_share(dataset);
    return MP_OK;
}

void mp_dataset_release(mp_dataset *claimed)
{
    if (claimed)
        claimed->is_claimed = false;
    mp_dataset_free(claimed);
}
