#include "lib/report/tables/options.h"

#include <string.h>

#define FLAG_NAME(code, name, has_value) name,
static const char *const flag_names[] = {MP_REQUEST_FLAGS(FLAG_NAME)};

/* It has all rows, as CSV has, and counts what text for people counts. */
static const mp_format table_format = {.name = "a table", .omits_profile = true};

void mp_table_options_begin(mp_table_options *options, const mp_view *view)
{
    *options = (mp_table_options){.filter.max_size = UINT64_MAX};
    mp_request_begin(&options->request, &table_format);
    options->request.view = view;
}

void mp_table_options_free(mp_table_options *options)
{
    mp_request_free(&options->request);
    free(options->rivals.items);
    mp_arena_clear(NULL, &options->texts);
}

static bool is_among(const char *name, const char *names)
{
    for (const char *at = names; *name && (at = strstr(at + 1, name));)
        if (at[-1] == ' ' && at[strlen(name)] == ' ')
            return !strchr(name, ' ');
    return false;
}

static mp_status apply(mp_table_options *options, const char *name, char *value)
{
    mp_complaint *complaint = &options->request.complaint;
    mp_filter_rules *filter = &options->filter;
    for (mp_request_flag flag = 0; flag < MP_FLAGS; flag++)
        if (flag != MP_FLAG_VS && strcmp(name, flag_names[flag]) == 0)
            return mp_request_set(&options->request, flag, value);
    if (strcmp(name, "vs") == 0)
        return MP_PUSH(NULL, options->rivals, value) ? MP_OK : MP_NOMEM;
    if (strcmp(name, "table") == 0) {
        options->part = value;
        return MP_OK;
    }
    if (strcmp(name, "events") == 0) {
        filter->chose_types = true;
        return mp_argument_events(complaint, value, filter->types);
    }
    filter->by_size = true;
    if (strcmp(name, "min-size") == 0)
        return mp_argument_size(complaint, "--min-size", value, &filter->min_size);
    return mp_argument_size(complaint, "--max-size", value, &filter->max_size);
}

mp_status mp_table_options_add(mp_table_options *options, const mp_option *given, size_t count,
                               const char *user, const char *allowed)
{
    mp_complaint *complaint = &options->request.complaint;
    mp_status status = MP_OK;
    for (size_t i = 0; status == MP_OK && i < count; i++) {
        const char *name = given[i].name, *value = given[i].value;
        if (!is_among(name, allowed))
            return mp_complain(complaint, "%s takes no --%s; it takes:%.*s", user, name,
                               (int)strlen(allowed) - 1, allowed[1] ? allowed : " none");
        if (!value != is_among(name, " interpreter-frames inverted "))
            return mp_complain(complaint, "--%s %s value", name, value ? "takes no" : "needs a");
        char *copy = value ? mp_arena_text(NULL, &options->texts, value, strlen(value)) : NULL;
        status = value && !copy ? MP_NOMEM : apply(options, name, copy);
    }
    return status;
}

mp_status mp_table_options_settle(mp_table_options *options)
{
    mp_request *request = &options->request;
    mp_filter_rules *filter = &options->filter;
    mp_status status = MP_OK;
    if (options->rivals.count) {
        /* The request only counts its inputs. */
        status = mp_request_add_input(request, NULL);
        if (status == MP_OK)
            status = mp_request_set(request, MP_FLAG_VS, NULL);
        if (status == MP_OK)
            status = mp_request_add_input(request, NULL);
    }
    if (status == MP_OK)
        status = mp_request_settle(request);
    if (status == MP_OK && filter->min_size > filter->max_size)
        status = mp_complain(&request->complaint, "--min-size is above --max-size");
    if (status == MP_OK && (status = mp_request_load_suppressions(request)) != MP_OK)
        status = status == MP_NOMEM ? status : MP_MISUSE;
    if (!filter->chose_types)
        mp_argument_default_events(filter->types);
    filter->pids = request->query.pids;
    filter->tids = request->query.tids;
    filter->functions = request->query.functions.items;
    filter->function_count = request->query.functions.count;
    return status;
}
