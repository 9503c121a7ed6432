#include "libfmt/tail/entry.h"
#include "tools/common/cli.h"
#include "tools/mprun/closing.h"
#include "tools/mprun/destination.h"
#include "tools/mprun/launch.h"
#include "tools/mprun/signals.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Workers often end a moment after their parent. */
enum { GRACE_NS = 100000000, GRACE_STEP_MS = 5, IDLE_MS = 1000 };

/* Otherwise a descriptor of ours could take the place of one that the program expects closed. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) != fd)
            return;
}

static void point_at_nothing(int fd)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing >= 0 && nothing != fd) {
        dup2(nothing, fd);
        close(nothing);
    }
}

/* Whoever is at the other end of the program's pipes must see them close when the program closes
 * them. Ours are the ones that close on exec. */
static void drop_inherited_descriptors(void)
{
    point_at_nothing(STDIN_FILENO);
    point_at_nothing(STDOUT_FILENO);
    DIR *open_ones = opendir("/proc/self/fd");
    for (const struct dirent *entry; open_ones && (entry = readdir(open_ones));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
            close(fd);
    }
    if (open_ones)
        closedir(open_ones);

    /* Each profiled process takes three. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int supervise(keeper *k, int signal_fd)
{
    int status;
    while (!signals_handle(&status))
        keeper_step(k, signal_fd, IDLE_MS);
    keeper_program_ended(k, status);
    uint64_t patience = mp_monotonic_now() + GRACE_NS;
    for (int wait = 0;
         keeper_is_needed(k) && (!wait || mp_monotonic_now() < patience || keeper_is_init());
         wait = GRACE_STEP_MS)
        keeper_step(k, -1, wait);
    signals_end();
    return status;
}

/* It ends with the last process of the run, and takes no signal but SIGKILL: whatever stops those
 * processes should leave it time to finish their files. */
static _Noreturn void keep_detached(keeper *k)
{
    setsid();
    point_at_nothing(STDERR_FILENO);
    for (size_t i = 0; i < k->outcomes.count; i++)
        k->outcomes.items[i].has_symbols = true;
    /* So as not to keep a file system busy. */
    (void)!chdir("/");
    while (keeper_is_needed(k))
        keeper_step(k, -1, IDLE_MS);
    closing_finish_files(k);
    _exit(0);
}

static void explain_empty_run(const run_options *options)
{
    const mp_settings *settings = &options->settings;
    if (settings->only)
        cli_say("nothing was recorded: no program named %s allocated memory", settings->only);
    else if (settings->paused || settings->delay)
        cli_say("nothing was recorded: the program ended before a window opened");
    else
        cli_say("nothing was recorded: %s did not load the preload library", options->command[0]);
}

static int run(const run_options *options, keeper *k)
{
    k->run = mp_run_new();
    mp_name_facts facts = {k->run.origin, 0, mp_rank_plus_one(environ)};
    int stream_fd;
    if (!destination_open_stream(options, &facts, &stream_fd))
        return EXIT_MPRUN_FAILED;
    int signal_fd = signals_begin();
    if (signal_fd < 0 || !keeper_open(k, &options->settings, stream_fd)) {
        cli_say("cannot set up: %s", strerror(errno));
        return EXIT_MPRUN_FAILED;
    }
    int status;
    pid_t program = launch(options, &k->run, k->pinned, &status);
    if (program < 0)
        return status;
    signals_relay_to(program);
    distrust_tail_sizes(program);
    drop_inherited_descriptors();
    status = supervise(k, signal_fd);

    bool goes_on = keeper_is_needed(k);
    size_t running = k->watches.count;
    if (goes_on && fork() == 0)
        keep_detached(k);
    if (goes_on && k->funnel) {
        funnel_abandon(k->funnel);
        k->funnel = NULL;
    }
    keeper_let_go(k);
    /* A closed pipe or a size limit must not replace the program's exit status. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signals_restore();
    closing_finish_files(k);
    if (!k->outcomes.count && !goes_on && !k->unrecorded)
        explain_empty_run(options);
    else if (!options->quiet)
        closing_summary(k, running);
    return signals_end_like(status);
}

int main(int argc, char **argv)
{
    cli_start("mprun", MPRUN_USAGE);
    fill_standard_descriptors();
    run_options options;
    int status = options_parse(&options, argc, argv);
    if (status >= 0)
        return status == EXIT_DONE ? cli_finish(status) : status;
    static keeper k = {.listener = -1, .presence = -1};
    status = run(&options, &k);
    keeper_close(&k);
    return status;
}
