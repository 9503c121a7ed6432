/* Has children that are killed.
 *
 * host_children HOW: HOW names the call that waits for them, or is "never". */
#include "tests/programs/host.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>

enum { CHILDREN = 3 };

static void reap(const char *how, pid_t child)
{
    int status = SIGKILL;
    siginfo_t end;
    errno = EDOM;
    if (strcmp(how, "wait") == 0)
        REQUIRE(wait(NULL) == child);
    else if (strcmp(how, "waitpid") == 0)
        REQUIRE(waitpid(child, &status, 0) == child);
    else if (strcmp(how, "wait3") == 0)
        REQUIRE(wait3(&status, 0, NULL) == child);
    else if (strcmp(how, "wait4") == 0)
        REQUIRE(wait4(child, &status, 0, &(struct rusage){0}) == child);
    else if (strcmp(how, "waitid") == 0)
        REQUIRE(waitid(P_PID, (id_t)child, &end, WEXITED) == 0 && end.si_status == SIGKILL);
    REQUIRE(status == SIGKILL && errno == EDOM);
}

/* It stays until its parent has gone. */
static void start_survivor(void)
{
    int ready[2], parent[2];
    char byte;
    REQUIRE(pipe(ready) == 0 && pipe(parent) == 0);
    if (fork() == 0) {
        leak(THIRD, 1);
        close(ready[1]);
        close(parent[1]);
        REQUIRE(read(parent[0], &byte, 1) == 0);
        leak(THIRD, 1);
        exit(0);
    }
    close(ready[1]);
    REQUIRE(read(ready[0], &byte, 1) == 0);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    leak(FIRST, 1);
    start_survivor();
    for (int i = 0; i < CHILDREN; i++) {
        pid_t child = fork();
        if (child == 0) {
            leak(SECOND, 10);
            raise(SIGKILL);
        }
        reap(argv[1], child);
    }
    say("killed");
    /* Only a parent that never waits gets to allocate again. */
    while (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 20) == 0)
        if (strcmp(argv[1], "never") == 0)
            churn(1);
    return 0;
}
