#include "tools/mpcat/options.h"

#include "tools/common/cli.h"
#include "tools/common/flags.h"

#include <getopt.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: mpcat [OPTION]... [FILE]...\n"
    "Print the events of captures on one timeline. No FILE, or -, is standard input.\n"
    "\n"
    "      --format=FORMAT       text (default), csv or jsonl\n"
    "      --stacks              print whole stacks, innermost frame first\n"
    "      --interpreter-frames  keep the interpreter's own frames in Python stacks;\n"
    "                            most need the same option of mprun\n"
    "      --follow              go on as the files grow, and as their run adds more\n"
    "      --from=TIME           start at TIME\n"
    "      --to=TIME             stop just before TIME\n"
    "      --events=LIST         these events (default: alloc,free,map,unmap,gap), or all\n"
    "      --pid=LIST            only these processes\n"
    "      --tid=LIST            only these threads\n"
    "      --min-size=SIZE       only events of at least SIZE bytes, such as 512K\n"
    "      --max-size=SIZE       only events of at most SIZE bytes\n"
    "      --function=PATTERN    only stacks with such a function; may be repeated\n"
    "      --debug-dir=DIR       look for debug files in DIR too; may be repeated\n"
    "      --sysroot=DIR         look for the profiled machine's files under DIR\n"
    "      --strict              exit with 1 if an input is unfinished or has a loss\n"
    "  -h, --help                print this help\n"
    "  -V, --version             print the version\n"
    "\n"
    "TIME is like " MP_TIME_EXAMPLES ".\n"
    "A free has no size and no stack, so filters on those leave it out. Gaps pass them.\n"
    "Other events: start, end, fork, exec, exec-failed, thread, module, failed, gauge,\n"
    "mark, note, held, held-map, culled, scan, region, pages, running, search,\n"
    "unreached, total, territory, claim.\n"
    "\n"
    "Exit status: 0 done, 1 failed --strict, 2 usage or I/O error, 3 an input is\n"
    "corrupt (all that is readable was printed), 4 not a capture or unsupported.\n";

enum {
    FORMAT = 256,
    STACKS,
    FOLLOW,
    INTERPRETER_FRAMES,
    FROM,
    TO,
    EVENTS,
    PID,
    TID,
    MIN_SIZE,
    MAX_SIZE,
    FUNCTION,
    DEBUG_DIR,
    SYSROOT,
    STRICT
};

static const struct option long_options[] = {
    {"format", required_argument, NULL, FORMAT},
    {"follow", no_argument, NULL, FOLLOW},
    {"stacks", no_argument, NULL, STACKS},
    {"interpreter-frames", no_argument, NULL, INTERPRETER_FRAMES},
    {"from", required_argument, NULL, FROM},
    {"to", required_argument, NULL, TO},
    {"events", required_argument, NULL, EVENTS},
    {"pid", required_argument, NULL, PID},
    {"tid", required_argument, NULL, TID},
    {"min-size", required_argument, NULL, MIN_SIZE},
    {"max-size", required_argument, NULL, MAX_SIZE},
    {"function", required_argument, NULL, FUNCTION},
    {"debug-dir", required_argument, NULL, DEBUG_DIR},
    {"sysroot", required_argument, NULL, SYSROOT},
    {"strict", no_argument, NULL, STRICT},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0}};

static int set_format(cat_options *options, const char *name)
{
    const row_format *formats[] = {&text_format, &csv_format, &jsonl_format, NULL};
    for (size_t i = 0; (options->format = formats[i]); i++)
        if (strcmp(formats[i]->name, name) == 0)
            return EXIT_DONE;
    return cli_usage_error("--format: '%s' is not text, csv or jsonl", name);
}

static int apply(cat_options *options, int option, char *value)
{
    mp_filter_rules *rules = &options->rules;
    switch (option) {
    case FORMAT:
        return set_format(options, value);
    case EVENTS:
        rules->chose_types = true;
        return flags_events(value, rules->types);
    case PID:
        return flags_ids("--pid", value, &rules->pids);
    case TID:
        return flags_ids("--tid", value, &rules->tids);
    case MIN_SIZE:
        rules->by_size = true;
        return flags_size("--min-size", value, &rules->min_size);
    case MAX_SIZE:
        rules->by_size = true;
        return flags_size("--max-size", value, &rules->max_size);
    case DEBUG_DIR:
        options->debug_dirs[options->names.resolver.debug_dir_count++] = value;
        return flags_directory("--debug-dir", value);
    case SYSROOT:
        options->names.resolver.sysroot = value;
        return flags_directory("--sysroot", value);
    case FUNCTION:
        rules->functions[rules->function_count++] = value;
        break;
    case STACKS:
        options->stacks = options->names.keep_offsets = true;
        break;
    case INTERPRETER_FRAMES:
        options->names.keep_interpreter = true;
        break;
    case FROM:
        options->from = value;
        break;
    case TO:
        options->to = value;
        break;
    case FOLLOW:
        options->follow = true;
        break;
    case STRICT:
        options->strict = true;
        break;
    default:
        break;
    }
    return EXIT_DONE;
}

bool cat_options_parse(int argc, char **argv, cat_options *options, int *status)
{
    cli_start("mpcat", usage);
    *options = (cat_options){.format = &text_format, .rules.max_size = UINT64_MAX};
    *status = EXIT_DONE;
    options->rules.functions = calloc((size_t)argc, sizeof(char *));
    options->names.resolver.debug_dirs = options->debug_dirs = calloc((size_t)argc, sizeof(char *));
    if (!options->rules.functions || !options->debug_dirs) {
        cli_say("out of memory");
        *status = EXIT_USAGE;
    }
    for (int option;
         !*status && (option = getopt_long(argc, argv, ":hV", long_options, NULL)) > 0;) {
        if (option < FORMAT) {
            *status = cli_other_option(option, argv);
            return false;
        }
        *status = apply(options, option, optarg);
    }
    mp_filter_rules *rules = &options->rules;
    if (!*status && rules->min_size > rules->max_size)
        *status = cli_usage_error("--min-size is above --max-size");
    if (!rules->chose_types)
        mp_argument_default_events(rules->types);
    options->inputs = argv + optind;
    options->input_count = (size_t)(argc - optind);
    return *status == EXIT_DONE;
}

void cat_options_free(cat_options *options)
{
    free(options->rules.pids.items);
    free(options->rules.tids.items);
    free(options->rules.functions);
    free(options->debug_dirs);
}
