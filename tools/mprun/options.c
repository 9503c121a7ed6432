#include "tools/mprun/options.h"

#include "lib/base/os.h"
#include "lib/session/run.h"
#include "tools/common/cli.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

const char MPRUN_USAGE[] =
    "Usage: mprun [OPTIONS] [--] COMMAND...\n"
    "       mprun [OPTIONS] -p PID\n"
    "Runs a program and records its memory use, and that of its children.\n"
    "\n"
    "Output\n"
    "  -o, --output FILE        default mp-NAME-PID.bin; other processes add .PID to the name.\n"
    "                           %p pid, %e program, %h host, %t start time, %r cluster job's rank\n"
    "      --output-fd N        stream all processes to this descriptor; a FIFO for -o does too\n"
    "  -f, --force              replace an earlier run's captures of that name, and nothing else\n"
    "      --max-size SIZE      end each file cleanly at this size\n"
    "      --rotate SIZE|TIME   go on in a new file that often\n"
    "      --keep SIZE|TIME     write one file that stays within this: the newest events, what "
    "was\n"
    "                           live before them, and a coarse history; both, as in 10min,1G\n"
    "      --compress CODEC     lz4 (default), zstd (smaller, for more CPU) or none\n"
    "      --parity PERCENT     spent on parity, which heals damage; default 3, or 0 for none\n"
    "  -q, --quiet              say nothing at the end, unless something was lost\n"
    "What to record\n"
    "  -p, --attach PID         a running process and its children, until --duration, Ctrl-C or\n"
    "                           its end; it then runs on as before\n"
    "      --only NAME          only programs of this name\n"
    "      --no-children        only the first process\n"
    "      --stacks KIND        all (default), native or python frames\n"
    "      --interpreter-frames\n"
    "                           the Python interpreter's own frames too, for more time and space\n"
    "      --python-objects[=WHICH]\n"
    "                           Python's small objects: sampled (default), all (if bare) or none\n"
    "      --sample SIZE        one allocation in about so many bytes\n"
    "      --min-lifetime TIME  keep only totals for blocks that are freed sooner\n"
    "      --no-resident        do not scan which pages are in RAM\n"
    "      --tick TIME          resolution of times, from 1us (default 1ms)\n"
    "When to record\n"
    "      --paused             wait for the signal, or for mp_capture_start\n"
    "      --delay TIME         wait this long\n"
    "      --start-above SIZE   wait until a process's RSS passes this\n"
    "      --duration TIME      stop after this long\n"
    "      --toggle-signal SIG  start and stop at this signal, such as USR1\n"
    "Lost blocks\n"
    "      --find-lost          always search for them: at exit, at a window's end and at marks;\n"
    "                           the default is at exit, if that takes about half a second\n"
    "      --no-find-lost       never search unasked\n"
    "      --find-lost-in PID   search now in a process that another mprun records; no COMMAND\n"
    "      --max-pause TIME     stop a process that runs on for at most so long (default 500ms)\n"
    "When to return\n"
    "      --wait               only when every recorded process has ended, not with COMMAND\n"
    "Help\n"
    "  -h, --help               print this help\n"
    "  -V, --version            print the version\n"
    "\n"
    "Ends as COMMAND does; 125 if mprun failed, 126 or 127 if COMMAND could not be run.\n";

enum { OUTPUT_FD = 256, WAIT, FIND_LOST_IN, VOLUNTEER_FD, FIRST_SETTING, OWN_OPTIONS = 9 };

/* A file takes whole blocks of its file system. */
enum { MOST_ROUNDING = 16 << 10 };

static int refuse(const mp_setting *setting, bool from_option, const char *value)
{
    cli_usage_error("%s%s is \"%s\", but must be %s", from_option ? "--" : "",
                    from_option ? setting->option : setting->variable, value,
                    setting->expected ? setting->expected : "0 or 1");
    return EXIT_MPRUN_FAILED;
}

static int apply(const mp_setting *setting, const char *value)
{
    if (!*value || !setting->parse(&(mp_settings){0}, value))
        return refuse(setting, true, value);
    if (setenv(setting->variable, value, 1) == 0)
        return -1;
    cli_say("%s", strerror(errno));
    return EXIT_MPRUN_FAILED;
}

static int parse_descriptor(int *parsed, const char *option, const char *text)
{
    const char *end;
    uint64_t fd = mp_parse_decimal(text, &end);
    if (end == text || *end || end - text > 9) {
        cli_usage_error("%s is \"%s\", but must be a descriptor's number", option, text);
        return EXIT_MPRUN_FAILED;
    }
    *parsed = (int)fd;
    return -1;
}

static int parse_pid(uint32_t *pid, const char *option, const char *text)
{
    const char *end;
    *pid = (uint32_t)mp_parse_decimal(text, &end);
    if (*pid && !*end && end - text <= 9)
        return -1;
    cli_usage_error("%s is \"%s\", but must be a process's id", option, text);
    return EXIT_MPRUN_FAILED;
}

static int take_option(run_options *options, int option, char **argv)
{
    if (option == 'o')
        return apply(&mp_setting_table[0], optarg);
    if (option >= FIRST_SETTING)
        return apply(&mp_setting_table[option - FIRST_SETTING], optarg ? optarg : "1");
    if (option == OUTPUT_FD)
        return parse_descriptor(&options->output_fd, "--output-fd", optarg);
    if (option == VOLUNTEER_FD)
        return parse_descriptor(&options->volunteer_fd, "--volunteer-fd", optarg);
    if (option == FIND_LOST_IN)
        return parse_pid(&options->searched_pid, "--find-lost-in", optarg);
    if (option == 'p')
        return parse_pid(&options->attached_pid, "-p", optarg);
    if (option == 'f')
        options->force = true;
    else if (option == 'q')
        options->quiet = true;
    else if (option == WAIT)
        options->wait = true;
    else
        return cli_other_option(option, argv) == EXIT_DONE ? EXIT_DONE : EXIT_MPRUN_FAILED;
    return -1;
}

static const char *find_conflict(const run_options *options)
{
    const mp_settings *settings = &options->settings;
    if (options->searched_pid)
        return options->command[0] ? "give either --find-lost-in or a command" : NULL;
    if (settings->find_lost && settings->no_find_lost)
        return "give either --find-lost or --no-find-lost";
    if (options->attached_pid && options->command[0])
        return "give either -p or a command";
    if (options->volunteer_fd && !options->attached_pid)
        return "--volunteer-fd is for mp_profiler.track, which also gives -p";
    if (options->volunteer_fd &&
        (settings->paused || settings->delay || settings->toggle_signal || settings->start_above))
        return "a block is recorded from its start; leave out --paused, --delay, --start-above and "
               "--toggle-signal";
    if (options->attached_pid && (settings->paused || settings->delay || settings->toggle_signal))
        return "-p records from now on; leave out --paused, --delay and --toggle-signal";
    if (!options->command[0] && !options->attached_pid)
        return "no command to run";
    if (settings->output && options->output_fd >= 0)
        return "give either -o or --output-fd";
    if (settings->output && strcmp(settings->output, "-") == 0)
        return "standard output is the program's; use --output-fd to stream a capture";
    if (settings->paused && settings->delay)
        return "give either --paused or --delay";
    if (settings->paused && settings->start_above)
        return "give either --paused or --start-above";
    if (mp_settings_keep(settings) &&
        (settings->max_size || mp_settings_rotate(settings) || options->output_fd >= 0))
        return "--keep bounds the output by itself; leave out --max-size, --rotate and --output-fd";
    if (settings->max_size && settings->rotate_size >= settings->max_size)
        return "--rotate must be below --max-size";
    return NULL;
}

int run_options_parse(run_options *options, int argc, char **argv)
{
    struct option known[OWN_OPTIONS + MP_SETTING_COUNT + 1] = {
        {"attach", required_argument, NULL, 'p'},
        {"force", no_argument, NULL, 'f'},
        {"quiet", no_argument, NULL, 'q'},
        {"wait", no_argument, NULL, WAIT},
        {"output-fd", required_argument, NULL, OUTPUT_FD},
        {"find-lost-in", required_argument, NULL, FIND_LOST_IN},
        {"volunteer-fd", required_argument, NULL, VOLUNTEER_FD},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'}};
    for (int i = 0; i < MP_SETTING_COUNT; i++) {
        const mp_setting *setting = &mp_setting_table[i];
        int argument = setting->may_be_bare ? optional_argument
                       : setting->expected  ? required_argument
                                            : no_argument;
        known[OWN_OPTIONS + i] =
            (struct option){setting->option, argument, NULL, FIRST_SETTING + i};
        /* Inside another run, the variables are that run's. */
        if (getenv(MP_RUN_VARIABLE))
            unsetenv(setting->variable);
    }
    *options = (run_options){.output_fd = -1};
    for (int option; (option = getopt_long(argc, argv, "+:o:p:fqhV", known, NULL)) != -1;) {
        int status = take_option(options, option, argv);
        if (status >= 0)
            return status;
    }
    options->command = argv + optind;
    const mp_setting *bad = mp_settings_read(&options->settings, environ);
    if (bad)
        return refuse(bad, false, getenv(bad->variable));
    const char *conflict = find_conflict(options);
    if (conflict)
        cli_usage_error("%s", conflict);
    /* For what the keeper adds to the finished file. The program does not see this. */
    if (options->settings.keep_size)
        options->settings.max_size = options->settings.keep_size - MOST_ROUNDING;
    return conflict ? EXIT_MPRUN_FAILED : -1;
}
