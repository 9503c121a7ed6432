/* Shares a small volume with its tails. */
#include "tests/programs/host.h"

enum { WORKERS = 60, FILE_MIB = 400, LEVELS = 14 };

static void write_large_file(void)
{
    static char part[1 << 20];
    int fd = open("large", O_WRONLY | O_CREAT, 0600);
    for (int i = 0; i < FILE_MIB; i++)
        REQUIRE(write(fd, part, sizeof part) == sizeof part);
    REQUIRE(unlink("large") == 0 && close(fd) == 0);
}

static void idle_workers(void)
{
    int ready[2], parent[2];
    char byte;
    REQUIRE(pipe(ready) == 0 && pipe(parent) == 0);
    for (int i = 0; i < WORKERS; i++) {
        if (fork() == 0) {
            churn(5000);
            leak(FIRST, 1);
            close(ready[1]);
            close(parent[1]);
            REQUIRE(read(parent[0], &byte, 1) == 0);
            exit(0);
        }
    }
    close(ready[1]);
    REQUIRE(read(ready[0], &byte, 1) == 0);
    write_large_file();
    close(parent[1]);
    while (wait(NULL) > 0)
        ;
}

/* Leaks one block from each of 2^levels stacks. */
static NOINLINE void branch(int levels) // NOLINT(misc-no-recursion)
{
    if (!levels) {
        leak(FIRST, 1);
        return;
    }
    branch(levels - 1);
    __asm__ volatile("");
    branch(levels - 1);
    __asm__ volatile("");
}

static void gets_busy(void)
{
    await_test("ready");
    churn(300000);
    branch(LEVELS);
}

int main(int argc, char **argv)
{
    static const scenario all[] = {SCENARIO(idle_workers), SCENARIO(gets_busy)};
    (void)argc;
    return run_scenario(all, COUNT(all), argv);
}
