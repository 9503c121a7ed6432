#include "lib/report/request.h"

#include "lib/base/quantities.h"
#include "lib/base/text.h"
#include "lib/diagnose/arguments.h"
#include "lib/diagnose/siblings.h"

#include <errno.h>
#include <string.h>

enum { ROWS_FOR_PEOPLE = 10, ROWS_IN_SUMMARY = 5, LARGEST_SUPPRESSIONS = 1 << 20 };

#define ADD(list, item) \
    (MP_APPEND(list) ? (list).items[(list).count - 1] = (item), MP_OK : MP_NOMEM)
#define REFUSE(...) mp_complain(&request->complaint, __VA_ARGS__)

static mp_status choose(mp_request *request, const char *flag, const char *word,
                        const char *const *words, unsigned *choice)
{
    char all[100] = "", *end = all;
    for (*choice = 0; words[*choice]; ++*choice) {
        if (strcmp(word, words[*choice]) == 0)
            return MP_OK;
        end = stpcpy(stpcpy(end, !*choice             ? ""
                                 : words[*choice + 1] ? ", "
                                                      : " or "),
                     words[*choice]);
    }
    *choice = 0;
    return REFUSE("%s: '%s' is not %s", flag, word, all);
}

/* Digits, perhaps grouped in threes as reports print them. */
static mp_status parse_count(mp_request *request, const char *flag, const char *text,
                             uint64_t *count)
{
    size_t length = strlen(text);
    bool ok = length != 0;
    *count = 0;
    for (size_t i = 0; ok && i < length; i++)
        if (!(i && (text[i] == ',' || text[i] == '_') && (length - i) % 4 == 0))
            ok = text[i] >= '0' && text[i] <= '9' && !__builtin_mul_overflow(*count, 10, count) &&
                 !__builtin_add_overflow(*count, text[i] - '0', count);
    return ok ? MP_OK : REFUSE("%s: '%s' is not a whole number", flag, text);
}

static mp_status set_top(mp_request *request, const char *text)
{
    mp_query *query = &request->query;
    uint64_t rows = INT32_MAX;
    mp_status status =
        strcmp(text, "all") == 0 ? MP_OK : parse_count(request, "--top", text, &rows);
    query->top = (size_t)MP_LOWER(rows ? rows : INT32_MAX, INT32_MAX / 8);
    return status;
}

static mp_status set_threshold(mp_request *request, const char *text)
{
    mp_query *query = &request->query;
    char *end;
    query->threshold = strtod(text, &end) / 100;
    if (end != text && (!*end || strcmp(end, "%") == 0) && query->threshold >= 0 &&
        query->threshold <= 1)
        return MP_OK;
    return REFUSE("--threshold: '%s' is not a percentage, such as 0.5", text);
}

static mp_status apply_choice(mp_request *request, mp_request_flag option, const char *value)
{
    mp_query *query = &request->query;
    static const char *const orders[] = {"bytes", "count", NULL};
    unsigned choice;
    mp_status status;
    if (option == MP_FLAG_MEMORY) {
        status = choose(request, "--memory", value, mp_memory_names, &choice);
        query->memory = choice == MP_MEMORY_KINDS ? MP_MEMORY_HEAP : choice;
        query->unseen = choice == MP_MEMORY_KINDS ? MP_UNSEEN_ADDED : MP_UNSEEN_IGNORED;
    } else if (option == MP_FLAG_MEASURE) {
        status = choose(request, "--measure", value, mp_measure_names, &choice);
        query->measure = choice;
    } else if (option == MP_FLAG_BY) {
        status = choose(request, "--by", value, mp_grouping_names, &choice);
        query->by = choice;
    } else {
        status = choose(request, "--sort", value, orders, &choice);
        query->by_count = choice != 0;
    }
    return status;
}

static mp_status apply_to_query(mp_request *request, mp_request_flag option, char *value)
{
    mp_query *query = &request->query;
    switch (option) {
    case MP_FLAG_PID:
        return mp_argument_ids(&request->complaint, "--pid", value, &query->pids);
    case MP_FLAG_TID:
        return mp_argument_ids(&request->complaint, "--tid", value, &query->tids);
    case MP_FLAG_FUNCTION:
        return ADD(query->functions, value);
    case MP_FLAG_MEMORY:
    case MP_FLAG_MEASURE:
    case MP_FLAG_BY:
    case MP_FLAG_SORT:
        return apply_choice(request, option, value);
    case MP_FLAG_TOP:
        return set_top(request, value);
    case MP_FLAG_THRESHOLD:
        return set_threshold(request, value);
    case MP_FLAG_INTERVAL:
        if (mp_parse_duration(value, &query->interval) && query->interval)
            return MP_OK;
        return REFUSE("--interval: '%s' is not a duration, such as 250ms or 10min", value);
    case MP_FLAG_MAX_PEAK:
        return mp_argument_size(&request->complaint, "--max-peak", value,
                                &query->budget[MP_BUDGET_PEAK]);
    case MP_FLAG_MAX_LEAKED:
        return mp_argument_size(&request->complaint, "--max-leaked", value,
                                &query->budget[MP_BUDGET_LEAKED]);
    case MP_FLAG_MAX_LOST:
        return mp_argument_size(&request->complaint, "--max-lost", value,
                                &query->budget[MP_BUDGET_LOST]);
    case MP_FLAG_MAX_RSS:
        return mp_argument_size(&request->complaint, "--max-rss", value,
                                &query->budget[MP_BUDGET_RSS]);
    case MP_FLAG_MAX_ALLOCATIONS:
        return parse_count(request, "--max-allocations", value,
                           &query->budget[MP_BUDGET_ALLOCATIONS]);
    default:
        return MP_OK; /* a flag with no value only needs to be seen */
    }
}

mp_status mp_request_set(mp_request *request, mp_request_flag option, char *value)
{
    request->seen[option] = true;
    switch (option) {
    case MP_FLAG_VS:
        request->first_run_inputs = request->inputs.count;
        return MP_OK;
    case MP_FLAG_FROM:
        request->from = value;
        return MP_OK;
    case MP_FLAG_TO:
        request->to = value;
        return MP_OK;
    case MP_FLAG_OUTPUT:
        request->output = value;
        return MP_OK;
    case MP_FLAG_AT:
        return ADD(request->at, value);
    case MP_FLAG_SKIP:
        return ADD(request->skip, value);
    case MP_FLAG_MINE:
        return ADD(request->mine, value);
    case MP_FLAG_SUPPRESSIONS:
        return ADD(request->suppression_files, value);
    case MP_FLAG_DEBUG_DIR:
        return mp_argument_directory(&request->complaint, "--debug-dir", value)
                   ? MP_MISUSE
                   : ADD(request->debug_dirs, value);
    case MP_FLAG_SYSROOT:
        request->names.resolver.sysroot = value;
        return mp_argument_directory(&request->complaint, "--sysroot", value);
    case MP_FLAG_FORMAT:
        request->format = mp_format_named(value);
        return request->format ? MP_OK
                               : REFUSE("--format: '%s' is not text, html, json, csv, "
                                        "folded, svg, pprof, speedscope or massif",
                                        value);
    default:
        return apply_to_query(request, option, value);
    }
}

static bool is_view(const mp_request *request, const char *name)
{
    return strcmp(request->view->name, name) == 0;
}

static mp_status settle_diff(mp_request *request, const bool *seen)
{
    size_t inputs = request->inputs.count;
    if (!seen[MP_FLAG_VS] && request->at.count == 2)
        return MP_OK;
    if (!seen[MP_FLAG_VS] && inputs == 2)
        request->first_run_inputs = 1;
    if (!request->first_run_inputs || request->first_run_inputs == inputs || request->at.count > 1)
        return REFUSE("diff compares two runs (A B, or A... --vs B...), or two times of "
                      "one (--at T1 --at T2)");
    return MP_OK;
}

static mp_status settle_measure(mp_request *request, const bool *seen)
{
    const mp_view *view = request->view;
    mp_query *query = &request->query;
    if (seen[MP_FLAG_MEASURE] && !view->any_measure)
        return REFUSE("--measure is for tree and diff, not %s", view->name);
    if (!seen[MP_FLAG_MEASURE])
        query->measure = seen[MP_FLAG_AT] && view->any_measure ? MP_MEASURE_LIVE : view->measure;
    if (query->measure == MP_MEASURE_LIVE && !seen[MP_FLAG_AT] && !seen[MP_FLAG_FOLLOW])
        return REFUSE("live at what time? Add --at TIME");
    if (query->measure != MP_MEASURE_LIVE && query->measure != MP_MEASURE_RESIDENT &&
        query->measure != MP_MEASURE_LOST && seen[MP_FLAG_AT])
        return REFUSE("--at asks about one moment, so it is for fragmentation, lost, "
                      "live, resident, tree and diff");
    if (is_view(request, "diff"))
        return settle_diff(request, seen);
    if (seen[MP_FLAG_VS] || request->at.count > 1)
        return REFUSE("%s is for diff", seen[MP_FLAG_VS] ? "--vs" : "a second --at");
    return MP_OK;
}

static mp_status settle_format(mp_request *request)
{
    const mp_format *format = request->format;
    mp_query *query = &request->query;
    bool timeline = is_view(request, "timeline");
    if (format->content != MP_HOLDS_ANY_VIEW && request->follow)
        return REFUSE("%s holds one report, and --follow makes many", format->name);
    if (format->content == MP_HOLDS_STACKS && timeline)
        return REFUSE("%s holds stacks, not a timeline; try allocations, or "
                      "--format=massif",
                      format->name);
    if (format->content != MP_HOLDS_SNAPSHOTS)
        return MP_OK;
    if (timeline)
        query->measure = MP_MEASURE_PEAK;
    if (is_view(request, "diff") ||
        (query->measure != MP_MEASURE_PEAK && query->measure != MP_MEASURE_LIVE))
        return REFUSE("%s holds what is live over time; try peak, timeline or live, or "
                      "--format=pprof",
                      format->name);
    if (query->by_count)
        return REFUSE("%s holds only bytes, so it takes no --sort=count", format->name);
    /* The summary has the same profile, and the series to go with it. */
    if (query->measure == MP_MEASURE_PEAK && !timeline)
        request->view = mp_view_named("summary");
    return MP_OK;
}

/* Scripts that read JSON or CSV get the heap alone under the keys that have always meant that. */
static mp_status settle_memory(mp_request *request, const bool *seen)
{
    mp_query *query = &request->query;
    bool has_blocks_only = query->measure == MP_MEASURE_TEMPORARY;
    if (is_view(request, "lifetimes") && (query->unseen || query->memory > MP_MEMORY_POOL))
        return REFUSE("only blocks have lifetimes, so use --memory=heap or pool");
    has_blocks_only |= is_view(request, "lifetimes");
    if (query->unseen && has_blocks_only)
        return REFUSE("only blocks can be temporary, so leave out --memory=all");
    if (query->memory != MP_MEMORY_HEAP && is_view(request, "fragmentation"))
        return REFUSE("fragmentation is about the heap, so leave out --memory");
    bool of_lost = query->measure == MP_MEASURE_LOST;
    if ((of_lost || seen[MP_FLAG_MAX_LOST]) && query->memory != MP_MEMORY_HEAP)
        return REFUSE("only the heap is searched for lost blocks, so leave out --memory");
    if (of_lost)
        query->unseen = MP_UNSEEN_IGNORED;
    else if (!seen[MP_FLAG_MEMORY] && !has_blocks_only && !query->by_count)
        query->unseen = request->format->has_keys ? MP_UNSEEN_APART : MP_UNSEEN_ADDED;
    return MP_OK;
}

static mp_status settle(mp_request *request, const bool *seen)
{
    mp_query *query = &request->query;
    const char *dot = strrchr(request->output, '.');
    if (!seen[MP_FLAG_FORMAT] && dot && mp_format_named(dot + 1))
        request->format = mp_format_named(dot + 1);
    if (!request->view)
        request->view = mp_view_named(seen[MP_FLAG_FOLLOW] ? "live" : "summary");
    if (seen[MP_FLAG_FOLLOW] &&
        (seen[MP_FLAG_AT] || seen[MP_FLAG_TO] || seen[MP_FLAG_OUTPUT] || is_view(request, "diff")))
        return REFUSE(
            "--follow shows the present on standard output, so it takes no --at, --to, -o or diff");
    if (seen[MP_FLAG_FOLLOW] && request->format->needs_history)
        return REFUSE("--format=%s writes one page, so it takes no --follow",
                      request->format->name);
    request->follow = seen[MP_FLAG_FOLLOW];
    bool tree = is_view(request, "tree"), timeline = is_view(request, "timeline");
    if ((seen[MP_FLAG_INVERTED] || seen[MP_FLAG_THRESHOLD]) && !tree)
        return REFUSE("%s is for tree", seen[MP_FLAG_INVERTED] ? "--inverted" : "--threshold");
    if (seen[MP_FLAG_INTERVAL] && !timeline)
        return REFUSE("--interval is for timeline");
    if (seen[MP_FLAG_TOP] && (tree || timeline))
        return REFUSE("%s takes %s, not --top", request->view->name,
                      tree ? "--threshold" : "--interval");
    if (!seen[MP_FLAG_TOP] && request->format->for_people)
        query->top = is_view(request, "summary") ? ROWS_IN_SUMMARY : ROWS_FOR_PEOPLE;
    query->terse = !seen[MP_FLAG_TOP] && request->format->for_people &&
                   (is_view(request, "summary") || is_view(request, "fragmentation"));
    request->fills_screen =
        seen[MP_FLAG_FOLLOW] && !seen[MP_FLAG_TOP] && query->top == ROWS_FOR_PEOPLE;
    query->whole_stacks = seen[MP_FLAG_STACKS];
    query->shows_source = request->format->for_people && !seen[MP_FLAG_NO_SOURCE];
    query->inverted = seen[MP_FLAG_INVERTED];
    query->has_budget[MP_BUDGET_PEAK] = seen[MP_FLAG_MAX_PEAK];
    query->has_budget[MP_BUDGET_LEAKED] = seen[MP_FLAG_MAX_LEAKED];
    query->has_budget[MP_BUDGET_ALLOCATIONS] = seen[MP_FLAG_MAX_ALLOCATIONS];
    query->has_budget[MP_BUDGET_LOST] = seen[MP_FLAG_MAX_LOST];
    query->has_budget[MP_BUDGET_RSS] = seen[MP_FLAG_MAX_RSS];
    query->allow_partial = seen[MP_FLAG_ALLOW_PARTIAL];
    query->strict = seen[MP_FLAG_STRICT];
    request->force = seen[MP_FLAG_FORCE];
    request->names.keep_interpreter = seen[MP_FLAG_INTERPRETER_FRAMES];
    request->names.keep_offsets = request->format->holds_addresses;
    request->names.headlines_only = request->view->hides_callers &&
                                    request->format->omits_profile && query->by == MP_BY_LINE &&
                                    !query->functions.count;
    request->names.fold_imports = !seen[MP_FLAG_INTERPRETER_FRAMES];
    request->names.mine = request->mine.items;
    request->names.mine_count = request->mine.count;
    request->names.skip = request->skip.items;
    request->names.skip_count = request->skip.count;
    request->names.resolver.debug_dirs = request->debug_dirs.items;
    request->names.resolver.debug_dir_count = request->debug_dirs.count;
    return settle_measure(request, seen);
}

mp_status mp_request_settle(mp_request *request)
{
    mp_status status = settle(request, request->seen);
    if (status == MP_OK)
        status = settle_format(request);
    return status == MP_OK ? settle_memory(request, request->seen) : status;
}

static mp_status load_suppressions(mp_request *request, const char *path, char *text)
{
    FILE *file = fopen(path, "rbe");
    size_t size = file ? fread(text, 1, LARGEST_SUPPRESSIONS + 1, file) : 0, line;
    int cause = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);
    if (cause || size > LARGEST_SUPPRESSIONS) {
        REFUSE("%s: cannot read suppressions: %s", path,
               cause ? strerror(cause) : "it is over 1 MiB");
        return MP_IO;
    }
    mp_status status = mp_suppressions_parse(&request->query.suppressions, text, size, &line);
    if (status == MP_OK || status == MP_NOMEM)
        return status;
    REFUSE("%s:%zu: not a suppression; write leak:PATTERN, or # before a comment", path, line);
    return MP_CORRUPT;
}

mp_status mp_request_load_suppressions(mp_request *request)
{
    const mp_text_list *files = &request->suppression_files;
    char *text = files->count ? malloc(LARGEST_SUPPRESSIONS + 1) : NULL;
    mp_status status = MP_OK;
    for (size_t i = 0; status == MP_OK && i < files->count; i++)
        status = text ? load_suppressions(request, files->items[i], text) : MP_NOMEM;
    free(text);
    return status;
}

mp_status mp_request_add_subject(mp_request *request, mp_reader *reader)
{
    mp_subject *subject = &request->query.subjects[request->query.subject_count++];
    subject->reader = reader;
    if (!mp_siblings_list_unnamed(reader, &subject->unnamed))
        return MP_NOMEM;
    mp_status status = mp_argument_range(&request->complaint, reader, request->from, request->to,
                                         &subject->from, &subject->to);
    for (size_t i = 0; status == MP_OK && i < request->at.count; i++) {
        const char *text = request->at.items[i];
        uint64_t *time = &subject->at[subject->at_count++];
        status = mp_argument_time(&request->complaint, reader, "--at", text, time);
        if (status == MP_OK && (*time < subject->from || *time >= subject->to))
            status = REFUSE("--at %s is not between --from and --to", text);
        else if (status == MP_OK && *time < subject->at[0])
            status = REFUSE("--at %s is earlier than --at %s", text, request->at.items[0]);
    }
    return status;
}

mp_status mp_request_refuse_interval(mp_request *request)
{
    return REFUSE("--interval gives over %s rows; use a longer one, or --from and --to",
                  mp_text_count(MP_MOST_INTERVALS).text);
}

void mp_request_begin(mp_request *request, const mp_format *format)
{
    *request = (mp_request){.format = format, .output = "-", .query.threshold = 0.01};
}

mp_status mp_request_add_input(mp_request *request, char *name)
{
    return ADD(request->inputs, name);
}

void mp_request_free(mp_request *request)
{
    for (size_t i = 0; i < request->query.subject_count; i++)
        mp_roster_free(&request->query.subjects[i].unnamed);
    free(request->query.pids.items);
    free(request->query.tids.items);
    free(request->query.functions.items);
    mp_suppressions_free(&request->query.suppressions);
    free(request->skip.items);
    free(request->mine.items);
    free(request->debug_dirs.items);
    free(request->suppression_files.items);
    free(request->at.items);
    free(request->inputs.items);
}
