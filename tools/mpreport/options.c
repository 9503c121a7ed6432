#include "tools/mpreport/options.h"

#include "lib/base/quantities.h"
#include "tools/common/cli.h"
#include "tools/common/flags.h"
#include "tools/mpreport/usage.h"
#include "tools/mpreport/wording.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <unistd.h>

enum { OPERAND = 1, ROWS_FOR_PEOPLE = 10, ROWS_IN_SUMMARY = 5 };

#define FLAGS(X)                                             \
    X(FROM, "from", required_argument)                       \
    X(TO, "to", required_argument)                           \
    X(AT, "at", required_argument)                           \
    X(VS, "vs", no_argument)                                 \
    X(PID, "pid", required_argument)                         \
    X(TID, "tid", required_argument)                         \
    X(FUNCTION, "function", required_argument)               \
    X(MEMORY, "memory", required_argument)                   \
    X(MEASURE, "measure", required_argument)                 \
    X(BY, "by", required_argument)                           \
    X(SORT, "sort", required_argument)                       \
    X(TOP, "top", required_argument)                         \
    X(SKIP, "skip", required_argument)                       \
    X(MINE, "mine", required_argument)                       \
    X(STACKS, "stacks", no_argument)                         \
    X(INTERPRETER_FRAMES, "interpreter-frames", no_argument) \
    X(NO_SOURCE, "no-source", no_argument)                   \
    X(INTERVAL, "interval", required_argument)               \
    X(INVERTED, "inverted", no_argument)                     \
    X(THRESHOLD, "threshold", required_argument)             \
    X(FORMAT, "format", required_argument)                   \
    X(DEBUG_DIR, "debug-dir", required_argument)             \
    X(SYSROOT, "sysroot", required_argument)                 \
    X(MAX_PEAK, "max-peak", required_argument)               \
    X(MAX_LEAKED, "max-leaked", required_argument)           \
    X(MAX_LOST, "max-lost", required_argument)               \
    X(MAX_ALLOCATIONS, "max-allocations", required_argument) \
    X(MAX_RSS, "max-rss", required_argument)                 \
    X(ALLOW_PARTIAL, "allow-partial", no_argument)           \
    X(SUPPRESSIONS, "suppressions", required_argument)       \
    X(FOLLOW, "follow", no_argument)                         \
    X(STRICT, "strict", no_argument)

#define ENUMERATOR(code, name, argument) code,
enum { LAST_LETTER = 255, FLAGS(ENUMERATOR) FLAG_LIMIT };

#define LONG_OPTION(code, name, argument) {name, argument, NULL, code},
static const struct option long_options[] = {
    FLAGS(LONG_OPTION){"output", required_argument, NULL, 'o'},
    {"force", no_argument, NULL, 'f'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0}};

#define ADD(list, item) \
    (MP_APPEND(list) ? (list).items[(list).count - 1] = (item), EXIT_DONE : cli_out_of_memory())

static int choose(const char *flag, const char *word, const char *const *words, unsigned *choice)
{
    char all[100] = "", *end = all;
    for (*choice = 0; words[*choice]; ++*choice) {
        if (strcmp(word, words[*choice]) == 0)
            return EXIT_DONE;
        end = stpcpy(stpcpy(end, !*choice             ? ""
                                 : words[*choice + 1] ? ", "
                                                      : " or "),
                     words[*choice]);
    }
    *choice = 0;
    return cli_usage_error("%s: '%s' is not %s", flag, word, all);
}

/* Digits, perhaps grouped in threes as reports print them. */
static int parse_count(const char *flag, const char *text, uint64_t *count)
{
    size_t length = strlen(text);
    bool ok = length != 0;
    *count = 0;
    for (size_t i = 0; ok && i < length; i++)
        if (!(i && (text[i] == ',' || text[i] == '_') && (length - i) % 4 == 0))
            ok = text[i] >= '0' && text[i] <= '9' && !__builtin_mul_overflow(*count, 10, count) &&
                 !__builtin_add_overflow(*count, text[i] - '0', count);
    return ok ? EXIT_DONE : cli_usage_error("%s: '%s' is not a whole number", flag, text);
}

static int set_top(mp_query *query, const char *text)
{
    uint64_t rows = INT32_MAX;
    int code = strcmp(text, "all") == 0 ? EXIT_DONE : parse_count("--top", text, &rows);
    query->top = (size_t)MP_LOWER(rows ? rows : INT32_MAX, INT32_MAX / 8);
    return code;
}

static int set_threshold(mp_query *query, const char *text)
{
    char *end;
    query->threshold = strtod(text, &end) / 100;
    if (end != text && (!*end || strcmp(end, "%") == 0) && query->threshold >= 0 &&
        query->threshold <= 1)
        return EXIT_DONE;
    return cli_usage_error("--threshold: '%s' is not a percentage, such as 0.5", text);
}

static int apply_choice(mp_query *query, int option, const char *value)
{
    static const char *const orders[] = {"bytes", "count", NULL};
    unsigned choice;
    int code;
    if (option == MEMORY) {
        code = choose("--memory", value, mp_memory_names, &choice);
        query->memory = choice == MP_MEMORY_KINDS ? MP_MEMORY_HEAP : choice;
        query->unseen = choice == MP_MEMORY_KINDS ? MP_UNSEEN_ADDED : MP_UNSEEN_IGNORED;
    } else if (option == MEASURE) {
        code = choose("--measure", value, mp_measure_names, &choice);
        query->measure = choice;
    } else if (option == BY) {
        code = choose("--by", value, mp_grouping_names, &choice);
        query->by = choice;
    } else {
        code = choose("--sort", value, orders, &choice);
        query->by_count = choice != 0;
    }
    return code;
}

static int apply_to_query(mp_query *query, int option, char *value)
{
    switch (option) {
    case PID:
        return flags_ids("--pid", value, &query->pids);
    case TID:
        return flags_ids("--tid", value, &query->tids);
    case FUNCTION:
        return ADD(query->functions, value);
    case MEMORY:
    case MEASURE:
    case BY:
    case SORT:
        return apply_choice(query, option, value);
    case TOP:
        return set_top(query, value);
    case THRESHOLD:
        return set_threshold(query, value);
    case INTERVAL:
        if (mp_parse_duration(value, &query->interval) && query->interval)
            return EXIT_DONE;
        return cli_usage_error("--interval: '%s' is not a duration, such as 250ms or 10min", value);
    case MAX_PEAK:
        return flags_size("--max-peak", value, &query->budget[MP_BUDGET_PEAK]);
    case MAX_LEAKED:
        return flags_size("--max-leaked", value, &query->budget[MP_BUDGET_LEAKED]);
    case MAX_LOST:
        return flags_size("--max-lost", value, &query->budget[MP_BUDGET_LOST]);
    case MAX_RSS:
        return flags_size("--max-rss", value, &query->budget[MP_BUDGET_RSS]);
    case MAX_ALLOCATIONS:
        return parse_count("--max-allocations", value, &query->budget[MP_BUDGET_ALLOCATIONS]);
    default:
        return EXIT_DONE; /* a flag with no value only needs to be seen */
    }
}

static int add_operand(report_options *options, char *text)
{
    /* After the first operand, a file of that name comes before a view. */
    if (!options->view && mp_view_named(text) &&
        (!options->inputs.count || access(text, F_OK) != 0)) {
        options->view = mp_view_named(text);
        return EXIT_DONE;
    }
    if (options->view || options->inputs.count)
        return ADD(options->inputs, text);
    if (!strpbrk(text, "./-") && access(text, F_OK) != 0 && errno == ENOENT)
        return cli_usage_error("%s: no such view or file", text);
    return ADD(options->inputs, text);
}

static int apply(report_options *options, int option, char *value)
{
    switch (option) {
    case OPERAND:
        return add_operand(options, value);
    case VS:
        options->first_run_inputs = options->inputs.count;
        return EXIT_DONE;
    case FROM:
        options->from = value;
        return EXIT_DONE;
    case TO:
        options->to = value;
        return EXIT_DONE;
    case 'o':
        options->output = value;
        return EXIT_DONE;
    case AT:
        return ADD(options->at, value);
    case SKIP:
        return ADD(options->skip, value);
    case MINE:
        return ADD(options->mine, value);
    case SUPPRESSIONS:
        return ADD(options->suppression_files, value);
    case DEBUG_DIR:
        return flags_directory("--debug-dir", value) ? EXIT_USAGE : ADD(options->debug_dirs, value);
    case SYSROOT:
        options->names.resolver.sysroot = value;
        return flags_directory("--sysroot", value);
    case FORMAT:
        options->format = mp_format_named(value);
        return options->format ? EXIT_DONE
                               : cli_usage_error("--format: '%s' is not text, html, json, csv, "
                                                 "folded, svg, pprof, speedscope or massif",
                                                 value);
    default:
        return apply_to_query(&options->query, option, value);
    }
}

/* A page repeats these in the commands that it suggests. */
static int note_wording(mp_wording *wording, int option, const char *value)
{
    switch (option) {
    case PID:
    case TID:
    case FUNCTION:
    case SKIP:
    case MINE:
    case SUPPRESSIONS:
    case INTERPRETER_FRAMES:
    case DEBUG_DIR:
    case SYSROOT:
        return wording_add_option(&wording->filters, long_options[option - FROM].name, value);
    case FROM:
    case TO:
    case AT:
    case MEASURE:
    case MEMORY:
    case BY:
    case SORT:
        return wording_add_option(&wording->question, long_options[option - FROM].name, value);
    default:
        return EXIT_DONE;
    }
}

static int note_inputs(report_options *options)
{
    mp_sentences *words = &options->query.wording.inputs;
    int code = EXIT_DONE;
    for (size_t i = 0; !code && i < options->inputs.count; i++) {
        if (i && i == options->first_run_inputs && options->inputs.count > 2)
            code = wording_add_option(words, "vs", NULL);
        code = code ? code : wording_add_file(words, options->inputs.items[i]);
    }
    return code;
}

static bool is_view(const report_options *options, const char *name)
{
    return strcmp(options->view->name, name) == 0;
}

static int settle_diff(report_options *options, const bool *seen)
{
    size_t inputs = options->inputs.count;
    if (!seen[VS] && options->at.count == 2)
        return EXIT_DONE;
    if (!seen[VS] && inputs == 2)
        options->first_run_inputs = 1;
    if (!options->first_run_inputs || options->first_run_inputs == inputs || options->at.count > 1)
        return cli_usage_error("diff compares two runs (A B, or A... --vs B...), or two times of "
                               "one (--at T1 --at T2)");
    return EXIT_DONE;
}

static int settle_measure(report_options *options, const bool *seen)
{
    const mp_view *view = options->view;
    mp_query *query = &options->query;
    if (seen[MEASURE] && !view->any_measure)
        return cli_usage_error("--measure is for tree and diff, not %s", view->name);
    if (!seen[MEASURE])
        query->measure = seen[AT] && view->any_measure ? MP_MEASURE_LIVE : view->measure;
    if (query->measure == MP_MEASURE_LIVE && !seen[AT] && !seen[FOLLOW])
        return cli_usage_error("live at what time? Add --at TIME");
    if (query->measure != MP_MEASURE_LIVE && query->measure != MP_MEASURE_RESIDENT &&
        query->measure != MP_MEASURE_LOST && seen[AT])
        return cli_usage_error("--at asks about one moment, so it is for fragmentation, lost, "
                               "live, resident, tree and diff");
    if (is_view(options, "diff"))
        return settle_diff(options, seen);
    if (seen[VS] || options->at.count > 1)
        return cli_usage_error("%s is for diff", seen[VS] ? "--vs" : "a second --at");
    return EXIT_DONE;
}

static int settle_format(report_options *options)
{
    const mp_format *format = options->format;
    mp_query *query = &options->query;
    bool timeline = is_view(options, "timeline");
    if (format->content != MP_HOLDS_ANY_VIEW && options->follow)
        return cli_usage_error("%s holds one report, and --follow makes many", format->name);
    if (format->content == MP_HOLDS_STACKS && timeline)
        return cli_usage_error("%s holds stacks, not a timeline; try allocations, or "
                               "--format=massif",
                               format->name);
    if (format->content != MP_HOLDS_SNAPSHOTS)
        return EXIT_DONE;
    if (timeline)
        query->measure = MP_MEASURE_PEAK;
    if (is_view(options, "diff") ||
        (query->measure != MP_MEASURE_PEAK && query->measure != MP_MEASURE_LIVE))
        return cli_usage_error("%s holds what is live over time; try peak, timeline or live, or "
                               "--format=pprof",
                               format->name);
    if (query->by_count)
        return cli_usage_error("%s holds only bytes, so it takes no --sort=count", format->name);
    /* The summary has the same profile, and the series to go with it. */
    if (query->measure == MP_MEASURE_PEAK && !timeline)
        options->view = mp_view_named("summary");
    return EXIT_DONE;
}

/* Scripts that read JSON or CSV get the heap alone under the keys that have always meant that. */
static int settle_memory(report_options *options, const bool *seen)
{
    mp_query *query = &options->query;
    bool has_blocks_only = query->measure == MP_MEASURE_TEMPORARY;
    if (is_view(options, "lifetimes") && (query->unseen || query->memory > MP_MEMORY_POOL))
        return cli_usage_error("only blocks have lifetimes, so use --memory=heap or pool");
    has_blocks_only |= is_view(options, "lifetimes");
    if (query->unseen && has_blocks_only)
        return cli_usage_error("only blocks can be temporary, so leave out --memory=all");
    if (query->memory != MP_MEMORY_HEAP && is_view(options, "fragmentation"))
        return cli_usage_error("fragmentation is about the heap, so leave out --memory");
    bool of_lost = query->measure == MP_MEASURE_LOST;
    if ((of_lost || seen[MAX_LOST]) && query->memory != MP_MEMORY_HEAP)
        return cli_usage_error("only the heap is searched for lost blocks, so leave out --memory");
    if (of_lost)
        query->unseen = MP_UNSEEN_IGNORED;
    else if (!seen[MEMORY] && !has_blocks_only && !query->by_count)
        query->unseen = options->format->has_keys ? MP_UNSEEN_APART : MP_UNSEEN_ADDED;
    return EXIT_DONE;
}

/* Refuses what the view would ignore, and fills in the defaults. */
static int settle(report_options *options, const bool *seen)
{
    mp_query *query = &options->query;
    const char *dot = strrchr(options->output, '.');
    if (!seen[FORMAT] && dot && mp_format_named(dot + 1))
        options->format = mp_format_named(dot + 1);
    if (!options->view)
        options->view = mp_view_named(seen[FOLLOW] ? "live" : "summary");
    if (seen[FOLLOW] && (seen[AT] || seen[TO] || seen['o'] || is_view(options, "diff")))
        return cli_usage_error(
            "--follow shows the present on standard output, so it takes no --at, --to, -o or diff");
    if (seen[FOLLOW] && options->format->needs_history)
        return cli_usage_error("--format=%s writes one page, so it takes no --follow",
                               options->format->name);
    options->follow = seen[FOLLOW];
    bool tree = is_view(options, "tree"), timeline = is_view(options, "timeline");
    if ((seen[INVERTED] || seen[THRESHOLD]) && !tree)
        return cli_usage_error("%s is for tree", seen[INVERTED] ? "--inverted" : "--threshold");
    if (seen[INTERVAL] && !timeline)
        return cli_usage_error("--interval is for timeline");
    if (seen[TOP] && (tree || timeline))
        return cli_usage_error("%s takes %s, not --top", options->view->name,
                               tree ? "--threshold" : "--interval");
    if (!seen[TOP] && options->format->for_people)
        query->top = is_view(options, "summary") ? ROWS_IN_SUMMARY : ROWS_FOR_PEOPLE;
    query->terse = !seen[TOP] && options->format->for_people &&
                   (is_view(options, "summary") || is_view(options, "fragmentation"));
    options->fills_screen = seen[FOLLOW] && !seen[TOP] && query->top == ROWS_FOR_PEOPLE;
    query->whole_stacks = seen[STACKS];
    query->shows_source = options->format->for_people && !seen[NO_SOURCE];
    query->inverted = seen[INVERTED];
    query->has_budget[MP_BUDGET_PEAK] = seen[MAX_PEAK];
    query->has_budget[MP_BUDGET_LEAKED] = seen[MAX_LEAKED];
    query->has_budget[MP_BUDGET_ALLOCATIONS] = seen[MAX_ALLOCATIONS];
    query->has_budget[MP_BUDGET_LOST] = seen[MAX_LOST];
    query->has_budget[MP_BUDGET_RSS] = seen[MAX_RSS];
    query->allow_partial = seen[ALLOW_PARTIAL];
    query->strict = seen[STRICT];
    options->force = seen['f'];
    options->names.keep_interpreter = seen[INTERPRETER_FRAMES];
    options->names.keep_offsets = options->format->holds_addresses;
    options->names.headlines_only = options->view->hides_callers &&
                                    options->format->omits_profile && query->by == MP_BY_LINE &&
                                    !query->functions.count;
    options->names.fold_imports = !seen[INTERPRETER_FRAMES];
    options->names.mine = options->mine.items;
    options->names.mine_count = options->mine.count;
    options->names.skip = options->skip.items;
    options->names.skip_count = options->skip.count;
    options->names.resolver.debug_dirs = options->debug_dirs.items;
    options->names.resolver.debug_dir_count = options->debug_dirs.count;
    return settle_measure(options, seen);
}

bool report_options_parse(int argc, char **argv, report_options *options, int *status)
{
    cli_start("mpreport", report_usage);
    *options =
        (report_options){.format = mp_format_named("text"), .output = "-", .query.threshold = 0.01};
    bool seen[FLAG_LIMIT] = {false};
    *status = EXIT_DONE;
    /* The leading - keeps files in order with --vs. */
    for (int option;
         !*status && (option = getopt_long(argc, argv, "-:o:fhV", long_options, NULL)) > 0;) {
        if (option <= LAST_LETTER && strchr("hV:?", option)) {
            *status = cli_other_option(option, argv);
            return false;
        }
        seen[option] = true;
        *status = note_wording(&options->query.wording, option, optarg);
        if (!*status)
            *status = apply(options, option, optarg);
    }
    for (int i = optind; !*status && i < argc; i++)
        *status = ADD(options->inputs, argv[i]);
    if (!*status)
        *status = settle(options, seen);
    if (!*status)
        *status = settle_format(options);
    if (!*status)
        *status = settle_memory(options, seen);
    if (!*status && options->format->needs_history)
        *status = note_inputs(options);
    return *status == EXIT_DONE;
}

void report_options_free(report_options *options)
{
    free(options->query.pids.items);
    free(options->query.tids.items);
    free(options->query.functions.items);
    mp_suppressions_free(&options->query.suppressions);
    wording_free(&options->query.wording);
    free(options->skip.items);
    free(options->mine.items);
    free(options->debug_dirs.items);
    free(options->suppression_files.items);
    free(options->at.items);
    free(options->inputs.items);
}
