/* Every way to start, replace and end a process. */
#include "include/mp/capture.h"
#include "tests/programs/host.h"
#include "tests/programs/proc.h"

#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/time.h>

static void helper(void)
{
    leak(SECOND, 1);
    say("helper");
}

static void silent(void)
{
    say("silent");
}

static char **command_for(const char *name)
{
    static char *command[3];
    command[0] = arguments[0];
    command[1] = (char *)name;
    return command;
}

static void many_forks(void)
{
    crowd all = {.count = 8, .rest_us = 5000};
    crowd_start(&all);
    for (int i = 0; i < 1000; i++) {
        void *inherited = allocate(FIRST);
        pid_t pid = fork();
        if (pid == 0) {
            free(inherited);
            leak(SECOND, 1);
            churn(10);
            _exit(0);
        }
        await_success(pid);
        free(inherited);
    }
    crowd_stop(&all);
}

static void by_vfork(void)
{
    char **command = command_for("helper");
    leak(FIRST, 1);
    for (int fails = 0; fails < 2; fails++) {
        pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        if (pid == 0) {
            execv(fails ? "missing" : command[0], command);
            _exit(0);
        }
        await_success(pid);
    }
    leak(FIRST, 1);
}

static void with_child(pid_t (*split)(void))
{
    leak(FIRST, 1);
    pid_t pid = split();
    if (pid == 0) {
        helper();
        _exit(0);
    }
    await_success(pid);
    leak(FIRST, 1);
}

static pid_t raw_clone(void)
{
    return (pid_t)syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);
}

static pid_t spawn_helper(void)
{
    pid_t pid;
    REQUIRE(posix_spawn(&pid, arguments[0], NULL, NULL, command_for("helper"), environ) == 0);
    return pid;
}

static pid_t fork_and_drop_privileges(void)
{
    pid_t pid = fork();
    if (pid == 0)
        REQUIRE(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    return pid;
}

static pid_t fork_and_change_root(void)
{
    pid_t pid = fork();
    if (pid == 0)
        REQUIRE(chroot(".") == 0);
    return pid;
}

#define WITH_CHILD(name, split) \
    static void name(void)      \
    {                           \
        with_child(split);      \
    }
WITH_CHILD(by_fork, fork)
WITH_CHILD(by_bare_fork, _Fork)
WITH_CHILD(by_clone, raw_clone)
WITH_CHILD(by_spawn, spawn_helper)
WITH_CHILD(unprivileged_child, fork_and_drop_privileges)
WITH_CHILD(confined_child, fork_and_change_root)

static void unprivileged_parent(void)
{
    leak(FIRST, 1);
    REQUIRE(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    churn(100000);
    by_fork();
}

/* No hook sees it. A mark has the keeper look. */
static void quietly_unprivileged(void)
{
    REQUIRE(syscall(SYS_setuid, NOBODY) == 0);
    usleep(100000);
    mp_capture_mark("dropped");
    by_fork();
}

static void by_system(void)
{
    leak(FIRST, 1);
    REQUIRE(setenv("SELF", arguments[0], 1) == 0);
    REQUIRE(system("\"$SELF\" helper") == 0); // NOLINT(cert-env33-c)
    leak(FIRST, 1);
}

static void silent_helpers(void)
{
    leak(FIRST, 1);
    for (int execs = 0; execs < 2; execs++) {
        pid_t pid = fork();
        if (pid == 0 && execs)
            execv(arguments[0], command_for("silent"));
        if (pid == 0)
            _exit(0);
        await_success(pid);
    }
}

static void failed_exec(void)
{
    leak(FIRST, 1);
    REQUIRE(execl("missing", "missing", NULL) == -1 && errno == ENOENT);
    REQUIRE(execvp("/", arguments) == -1 && errno == EACCES);
    leak(FIRST, 1);
    execv(arguments[0], command_for("helper"));
}

static void exec_unrecorded(void)
{
    leak(FIRST, 1);
    execve(arguments[0], command_for("helper"), (char *[]){NULL});
}

static void exec_among_threads(void)
{
    static crowd all = {.count = 4};
    crowd_start(&all);
    churn(50000);
    leak(FIRST, 1);
    execv(arguments[0], command_for("helper"));
}

static void exec_unrecorded_among_threads(void)
{
    static crowd all = {.count = 8};
    crowd_start(&all);
    churn(5000);
    exec_unrecorded();
}

static void daemonise(void)
{
    char launcher[16], name[16];
    snprintf(launcher, sizeof launcher, "%d", (int)getppid());
    bool has_mprun = read_proc(launcher, "comm", name, sizeof name) && !strcmp(name, "mprun\n");
    leak(FIRST, 1);
    if (fork())
        return;
    REQUIRE(setsid() > 0);
    pid_t parent = getpid();
    if (fork())
        _exit(0);
    while (getppid() == parent)
        usleep(1000);
    REQUIRE(chdir("/") == 0);
    closefrom(STDERR_FILENO + 1);
    REQUIRE(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    while (has_mprun && state_of(launcher) != 'Z')
        usleep(1000);
    churn(100000);
    helper();
}

/* In a pid namespace of its own. */
static void pid_reuse(void)
{
    for (int i = 0; i < 5; i++) {
        int fd = open("/proc/sys/kernel/ns_last_pid", O_WRONLY);
        REQUIRE(write(fd, "499", 3) == 3 && close(fd) == 0);
        pid_t pid = fork();
        if (pid == 0) {
            dprintf(STDOUT_FILENO, "%d\n", getpid());
            leak(FIRST, 1);
            execv(arguments[0], command_for("helper"));
        }
        await_success(pid);
    }
}

static void *outlive_main(void *main_thread)
{
    REQUIRE(pthread_join(*(pthread_t *)main_thread, NULL) == 0);
    churn(100000);
    leak(FIRST, 3);
    return NULL;
}

static void ends(void)
{
    static pthread_t self;
    const char *how = arguments[2];
    if (strcmp(how, "pthread_exit") == 0) {
        self = pthread_self();
        start_thread(outlive_main, &self);
        pthread_exit(NULL);
    }
    leak(FIRST, 3);
    if (strcmp(how, "_exit") == 0)
        _exit(7);
    if (strcmp(how, "quick_exit") == 0)
        quick_exit(7);
    abort();
}

static void user_namespace(void)
{
    leak(FIRST, 1);
    dprintf(STDOUT_FILENO, "%d\n", unshare(CLONE_NEWUSER));
    by_fork();
}

static volatile sig_atomic_t forks_left = 50;

static void fork_now(int number)
{
    (void)number;
    int error = errno;
    pid_t pid = forks_left ? _Fork() : -1;
    if (pid > 0)
        await_success(pid);
    forks_left = pid > 0 ? forks_left - 1 : 0;
    if (forks_left)
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, NULL);
    errno = error;
}

/* Each child returns into whatever the signal interrupted. */
static void forks_in_handler(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = fork_now}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, NULL);
    while (forks_left)
        churn(1);
    leak(FIRST, 1);
}

static void exit_now(int number)
{
    (void)number;
    _exit(0);
}

static void exits_in_handler(void)
{
    signal(SIGALRM, exit_now);
    for (int i = 0; i < 30; i++) {
        pid_t pid = fork();
        if (pid == 0) {
            leak(FIRST, 1);
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100 + 37 * i}, NULL);
            for (;;)
                churn(1);
        }
        await_success(pid);
    }
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(helper),
                                   SCENARIO(silent),
                                   SCENARIO(many_forks),
                                   SCENARIO(by_fork),
                                   SCENARIO(by_vfork),
                                   SCENARIO(by_bare_fork),
                                   SCENARIO(by_clone),
                                   SCENARIO(by_spawn),
                                   SCENARIO(by_system),
                                   SCENARIO(silent_helpers),
                                   SCENARIO(failed_exec),
                                   SCENARIO(exec_unrecorded),
                                   SCENARIO(daemonise),
                                   SCENARIO(pid_reuse),
                                   SCENARIO(ends),
                                   SCENARIO(user_namespace),
                                   SCENARIO(confined_child),
                                   SCENARIO(unprivileged_child),
                                   SCENARIO(forks_in_handler),
                                   SCENARIO(exits_in_handler),
                                   SCENARIO(exec_among_threads),
                                   SCENARIO(unprivileged_parent),
                                   SCENARIO(quietly_unprivileged),
                                   SCENARIO(exec_unrecorded_among_threads)};
    (void)argc;
    return run_scenario(all, COUNT(all), argv);
}
