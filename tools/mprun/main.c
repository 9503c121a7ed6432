#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/keeper/examine.h"
#include "tools/common/cli.h"
#include "tools/mprun/attaching.h"
#include "tools/mprun/closing.h"
#include "tools/mprun/destination.h"
#include "tools/mprun/find_lost.h"
#include "tools/mprun/launch.h"
#include "tools/mprun/replace.h"
#include "tools/mprun/signals.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Workers often end a moment after their parent. */
enum { GRACE_NS = 100000000, GRACE_STEP_MS = 5, IDLE_MS = 1000, SILENT_WAIT_NS = 1000000000 };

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
}

static int supervise(mp_keeper *k, int signal_fd)
{
    int status;
    struct rusage usage;
    while (!signals_handle(&status, &usage))
        mp_keeper_step(k, signal_fd, IDLE_MS);
    mp_keeper_program_ended(k, status, (uint64_t)usage.ru_maxrss << 10);
    /* That is how the loader ends if it cannot start the program. Any other end was a run, and the
     * earlier one's files must not pass for its own. */
    mp_keeper_settle_replacement(k, !WIFEXITED(status) || WEXITSTATUS(status) != EXIT_NOT_FOUND);
    return status;
}

static void say_what_is_awaited(const mp_keeper *k)
{
    size_t count = k->watches.count;
    if (count > 1)
        cli_say("waiting for process %u and %zu more; Ctrl-C ends the wait",
                k->watches.items[0]->pid, count - 1);
    else if (count)
        cli_say("waiting for process %u; Ctrl-C ends the wait", k->watches.items[0]->pid);
    else
        cli_say("waiting for processes that may yet be recorded; Ctrl-C ends the wait");
}

/* Until the run is over, or the user has had enough. */
static void await_the_rest(mp_keeper *k, int signal_fd, bool quiet)
{
    uint64_t silent_until = quiet ? UINT64_MAX : mp_monotonic_now() + SILENT_WAIT_NS;
    for (int unused; mp_keeper_is_needed(k) && !signals_interrupted();
         signals_handle(&unused, NULL)) {
        if (mp_monotonic_now() >= silent_until) {
            say_what_is_awaited(k);
            silent_until = UINT64_MAX;
        }
        mp_keeper_step(k, signal_fd, IDLE_MS);
    }
    if (mp_keeper_is_needed(k)) {
        cli_say("stopped waiting, so the capture lacks the end of the run");
        signals_forget_interruption();
    }
}

static void give_grace(mp_keeper *k)
{
    uint64_t patience = mp_monotonic_now() + GRACE_NS;
    for (int wait = 0; mp_keeper_is_needed(k) && (!wait || mp_monotonic_now() < patience);
         wait = GRACE_STEP_MS)
        mp_keeper_step(k, -1, wait);
}

/* It ends with the last process of the run, and takes no signal but SIGKILL: whatever stops those
 * processes should leave it time to finish their files. */
static _Noreturn void keep_detached(mp_keeper *k)
{
    setsid();
    signals_ignore();
    point_at_nothing(STDERR_FILENO);
    size_t earlier = k->outcomes.count;
    for (size_t i = 0; i < earlier; i++)
        k->outcomes.items[i].has_symbols = true;
    /* So as not to keep a file system busy. */
    (void)!chdir("/");
    while (mp_keeper_is_needed(k))
        mp_keeper_step(k, -1, IDLE_MS);
    mp_keeper_let_go(k);
    closing_finish_files(k);
    closing_embed_symbols(k);
    mp_keeper_store_end_of_run(k, earlier);
    _exit(0);
}

/* Leaves the processes that still run to a detached keeper, and returns how many streams go on. */
static size_t detach(mp_keeper *k, int signal_fd, bool quiet)
{
    /* Its figures would include the processes that go on. */
    mp_following_end(&k->following);
    pid_t keeper_pid = fork();
    int error = errno;
    if (keeper_pid == 0)
        keep_detached(k);
    if (keeper_pid > 0) {
        mp_keeper_hand_over(k);
        k->roster.status = (mp_run_status){k->run.address, false};
        return k->watches.count;
    }
    if (k->funnel) {
        cli_say("cannot start a keeper: %s; staying, since the stream needs one", strerror(error));
        await_the_rest(k, signal_fd, quiet);
    } else {
        cli_say("cannot start a keeper: %s; the processes that still run will finish their own "
                "files, and mprepair those of any that is killed",
                strerror(error));
    }
    mp_keeper_give_up(k, error);
    return k->watches.count;
}

static void explain_empty_run(const run_options *options)
{
    const mp_settings *settings = &options->settings;
    if (settings->only)
        cli_say("nothing was recorded: no program named %s allocated memory", settings->only);
    else if (settings->start_above)
        cli_say("nothing was recorded: no process allocated while its RSS was above %s",
                mp_text_bytes(settings->start_above).text);
    else if (settings->paused || settings->delay)
        cli_say("nothing was recorded: the program ended before a window opened");
    else
        cli_say("nothing was recorded: %s did not load the preload library", options->command[0]);
}

/* The launch has told the user. The files of the programs that it starts must say so too. */
static void note_unrecorded_command(const run_options *options, mp_keeper *k)
{
    char text[EXAMINE_TEXT_MAX];
    const char *only = options->settings.only;
    if ((!only || strcmp(basename(options->command[0]), only) == 0) &&
        mp_examine_command(options->command[0], text))
        mp_notes_add(&k->roster.omissions, text);
}

static int run(const run_options *options, mp_keeper *k)
{
    mp_name_facts facts = {k->run.origin, 0, mp_rank_plus_one(environ)};
    int stream_fd;
    if (!destination_open_stream(options, &facts, &stream_fd))
        return EXIT_MPRUN_FAILED;
    int signal_fd = signals_begin();
    if (signal_fd < 0 || !mp_keeper_open(k, &options->settings, stream_fd)) {
        cli_say("cannot set up: %s", strerror(errno));
        return EXIT_MPRUN_FAILED;
    }
    if (options->force && stream_fd < 0)
        mp_keeper_will_replace(k);
    int status;
    pid_t program = launch(options, &k->run, k->pinned, &status);
    if (program < 0)
        return status;
    note_unrecorded_command(options, k);
    mp_keeper_program_started(program);
    drop_inherited_descriptors();
    status = supervise(k, signal_fd);
    if (options->wait)
        await_the_rest(k, signal_fd, options->quiet);
    if (mp_keeper_is_init())
        mp_keeper_kill_the_rest(k);
    else
        give_grace(k);

    bool goes_on = !mp_keeper_is_init() && mp_keeper_is_needed(k);
    size_t running = goes_on ? detach(k, signal_fd, options->quiet) : 0;
    mp_keeper_let_go(k);
    closing_finish_files(k);
    signals_exit_if_interrupted(
        status, options->quiet ? NULL : "mprun: summary cut short; mpreport has the figures\n");
    closing_embed_symbols(k);
    if (!k->outcomes.count && !goes_on && !k->roster.unrecorded)
        explain_empty_run(options);
    else if (!options->quiet)
        closing_summary(k, running);
    mp_following_end(&k->following);
    return signals_end_like(status);
}

/* A volunteer must not find mprun among the children that it waits for or signals. */
static bool leave_parent(void)
{
    pid_t child = fork();
    if (child > 0)
        _exit(0);
    if (child < 0)
        cli_say("cannot start a process: %s", strerror(errno));
    else
        setsid();
    return child == 0;
}

int main(int argc, char **argv)
{
    cli_start("mprun", MPRUN_USAGE);
    fill_standard_descriptors();
    run_options options;
    int status = run_options_parse(&options, argc, argv);
    if (status >= 0)
        return status == EXIT_DONE ? cli_finish(status) : status;
    if (options.searched_pid)
        return find_lost_in(&options);
    if (options.volunteer_fd && !leave_parent())
        return EXIT_MPRUN_FAILED;
    static mp_keeper k;
    mp_keeper_init(&k, (mp_keeper_hooks){signals_relay, signals_interrupted, replace_earlier_run});
    k.following.is_wanted = !options.quiet;
    status = options.attached_pid ? attach_and_record(&options, &k) : run(&options, &k);
    mp_keeper_close(&k);
    return status;
}
