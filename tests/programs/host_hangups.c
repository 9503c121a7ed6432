/* Starts a shell in each way that there is. The shell sends itself SIGHUP, and says if it lives. */
#include "host.h"

#include <signal.h>
#include <spawn.h>
#include <wordexp.h>

#define SCRIPT "kill -HUP $$; echo alive"

static char *const shell[] = {"/bin/sh", "-c", SCRIPT, NULL};

static void report(pid_t pid)
{
    int status;
    REQUIRE(waitpid(pid, &status, 0) == pid);
    printf("%d\n", status);
}

static void by_exec(void)
{
    execv(shell[0], shell);
}

static void by_fork(void)
{
    pid_t pid = fork();
    if (!pid)
        by_exec();
    report(pid);
}

/* The child resets whatever has a handler, as Python's subprocess does. */
static void by_vfork(void)
{
    // NOLINTBEGIN(clang-analyzer-*): Linux allows these calls
    pid_t pid = vfork();
    if (!pid) {
        struct sigaction action;
        sigaction(SIGHUP, NULL, &action);
        if (action.sa_handler != SIG_IGN)
            signal(SIGHUP, SIG_DFL);
        by_exec();
    }
    // NOLINTEND(clang-analyzer-*)
    report(pid);
}

static void by_spawn(void)
{
    pid_t pid;
    REQUIRE(posix_spawn(&pid, shell[0], NULL, NULL, shell, environ) == 0);
    report(pid);
}

static void by_system(void)
{
    printf("%d\n", system(SCRIPT));
    printf("%d\n", system("kill -INT $PPID; kill -INT $$"));
}

static void by_popen(void)
{
    printf("%d\n", pclose(popen(SCRIPT, "w")));
}

static void by_wordexp(void)
{
    wordexp_t found;
    REQUIRE(wordexp("$(" SCRIPT ")", &found, 0) == 0);
    printf("%s\n", found.we_wordc ? found.we_wordv[0] : "dead");
}

static void *spawn_many(void *unused)
{
    for (int i = 0; i < 10; i++)
        by_spawn();
    return unused;
}

static void by_threads(void)
{
    pthread_t other = start_thread(spawn_many, NULL);
    spawn_many(NULL);
    pthread_join(other, NULL);
}

static void after_failure(void)
{
    REQUIRE(execl("/no/such/program", "program", NULL) == -1 && errno == ENOENT);
}

static void during_system(void)
{
    REQUIRE(system("echo started; read -r line || true") == 0);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {
        SCENARIO(by_exec),       SCENARIO(by_fork),   SCENARIO(by_vfork),   SCENARIO(by_spawn),
        SCENARIO(by_system),     SCENARIO(by_popen),  SCENARIO(by_wordexp), SCENARIO(after_failure),
        SCENARIO(during_system), SCENARIO(by_threads)};
    /* A second argument keeps the shell from being recorded. */
    if (argc > 2)
        unsetenv("LD_PRELOAD");
    int status = run_scenario(all, COUNT(all), argv);
    fflush(stdout);
    leak(FIRST, 1);
    raise(SIGHUP);
    leak(SECOND, 1);
    return status;
}
