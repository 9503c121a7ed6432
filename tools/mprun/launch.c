#include "tools/mprun/launch.h"

#include "lib/base/os.h"
#include "lib/keeper/examine.h"
#include "lib/session/programs.h"
#include "tools/common/cli.h"
#include "tools/common/permissions.h"
#include "tools/mprun/destination.h"
#include "tools/mprun/signals.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIBRARY MP_LIBRARY_NAME

char *launch_find_library(void)
{
    static const char *const places[] = {"/../lib/mp/" LIBRARY, "/../lib/" LIBRARY};
    char path[PATH_MAX + 32] = "";
    char *slash = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
    for (size_t i = 0; slash && i < sizeof places / sizeof *places; i++) {
        stpcpy(slash, places[i]);
        char *found = realpath(path, NULL);
        if (found)
            return found;
    }
    cli_say("cannot find " LIBRARY " in ../lib/mp or ../lib beside mprun; run make, or reinstall");
    return NULL;
}

static bool prepend(const char *variable, const char *item)
{
    const char *rest = getenv(variable);
    char *value;
    if (rest && strncmp(rest, item, strlen(item)) == 0 && strchr(":", rest[strlen(item)]))
        return true;
    if (asprintf(&value, "%s%s%s", item, rest && *rest ? ":" : "", rest ? rest : "") < 0)
        return false;
    bool done = setenv(variable, value, 1) == 0;
    free(value);
    return done;
}

/* The loader splits LD_PRELOAD at spaces and colons, and its search path only at colons. */
static bool set_preload(void)
{
    char *library = launch_find_library();
    bool done = false;
    if (library && strpbrk(library, ":;")) {
        cli_say("%s: the loader cannot preload from a path with : or ; in it; move it", library);
    } else if (library && strchr(library, ' ')) {
        *strrchr(library, '/') = 0;
        done = prepend("LD_LIBRARY_PATH", library) && prepend("LD_PRELOAD", LIBRARY);
    } else if (library) {
        done = prepend("LD_PRELOAD", library);
    }
    free(library);
    return done;
}

static bool pin(const run_options *options, mp_run *run, char pinned[PATH_MAX], pid_t pid)
{
    run->first_pid = (uint64_t)pid;
    return mp_template_pin(pinned, options->settings.output, options->command[0], (uint32_t)pid);
}

/* No file of the run is more open than the capture that -f replaces. */
static void narrow_umask(const run_options *options, mp_run *run, pid_t pid)
{
    mp_name_facts facts = {run->origin, (uint32_t)pid, mp_rank_plus_one(environ)};
    char pinned[PATH_MAX], path[PATH_MAX];
    if (options->force && pin(options, run, pinned, pid) &&
        mp_capture_name(path, pinned, &facts, 0))
        run->umask |= permissions_denied_by(path);
}

/* By the shells' rule: its first line is not text. */
static bool is_binary(const char *path)
{
    char head[128];
    size_t size = mp_os_read_text(path, head, sizeof head);
    for (size_t i = 0; i < size && head[i] != '\n'; i++)
        if (!head[i] || head[i] == '\x7f')
            return true;
    return false;
}

/* execvp would hand even a binary that the kernel refuses to the shell, as a script. */
static void exec_command(char **command)
{
    char path[PATH_MAX];
    if (mp_program_find(path, command[0], true) && is_binary(path) && execv(path, command) != 0 &&
        errno == ENOEXEC)
        return;
    execvp(command[0], command);
}

/* The default name holds the pid, so this waits until there is one. Returns an exit code. */
static int become_program(const run_options *options, mp_run *run, char pinned[PATH_MAX])
{
    mp_name_facts facts = {run->origin, (uint32_t)getpid(), mp_rank_plus_one(environ)};
    char path[PATH_MAX];
    if (!pin(options, run, pinned, getpid()) || !mp_capture_name(path, pinned, &facts, 0)) {
        cli_say("the output's path is too long, or its directory is gone; choose another with -o");
        return EXIT_MPRUN_FAILED;
    }
    narrow_umask(options, run, getpid());
    char why[EXAMINE_TEXT_MAX];
    mp_obstacle obstacle = mp_examine_command(options->command[0], why);
    if (obstacle)
        cli_say("%s", why);
    bool preloaded = !mp_obstacle_forbids_preload(obstacle);
    char shared[MP_RUN_TEXT_MAX];
    mp_run_format(run, shared);
    if ((preloaded && !set_preload()) || setenv("MP_OUTPUT", pinned, 1) ||
        setenv(MP_RUN_VARIABLE, shared, 1) ||
        ((!run->streamed || mp_settings_keep(&options->settings)) &&
         !destination_check(path, options->force)))
        return EXIT_MPRUN_FAILED;
    signals_restore();
    exec_command(options->command);
    int error = errno;
    cli_say("%s: %s", options->command[0],
            error == ENOENT && !strchr(options->command[0], '/') ? "command not found"
                                                                 : strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

pid_t launch(const run_options *options, mp_run *run, char pinned[PATH_MAX], int *status)
{
    /* For the files that the keeper creates. The child repeats it, once it has a pid for %p. */
    narrow_umask(options, run, 0);
    /* A successful exec closes it, and a failure writes the exit code. */
    int report[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, report) == 0 ? fork() : -1;
    *status = EXIT_MPRUN_FAILED;
    if (pid < 0) {
        cli_say("cannot start a process: %s", strerror(errno));
        return -1;
    }
    uint8_t code;
    if (pid == 0) {
        close(report[0]);
        /* Until the relay is ready, a signal to the whole group would reach the program twice. */
        (void)!read(report[1], &code, 1);
        code = (uint8_t)become_program(options, run, pinned);
        _exit(write(report[1], &code, 1) == 1 ? code : EXIT_MPRUN_FAILED);
    }
    close(report[1]);
    signals_relay_to(pid);
    shutdown(report[0], SHUT_WR);
    bool failed = TEMP_FAILURE_RETRY(read(report[0], &code, 1)) == 1;
    close(report[0]);
    if (failed) {
        *status = code;
        waitpid(pid, NULL, 0);
        return -1;
    }
    pin(options, run, pinned, pid);
    return pid;
}
