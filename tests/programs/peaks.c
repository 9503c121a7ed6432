/* A parent with 8 MiB forks four workers. One after the other they take 4, 3, 2 and 1 MiB, give it
 * back, and leak 1,000 bytes. With "orphans", the parent exits before they start. */
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { WORKERS = 4, MIB = 1 << 20, SHARED_BLOCKS = 8, LONGER_THAN_A_TICK_US = 5000 };

static void *volatile kept;

static __attribute__((noinline)) void load_shared(void)
{
    kept = malloc(MIB);
}

static __attribute__((noinline)) void burst(size_t size)
{
    kept = malloc(size);
    usleep(LONGER_THAN_A_TICK_US);
    free(kept);
    usleep(LONGER_THAN_A_TICK_US);
}

static __attribute__((noinline)) void forget(void)
{
    kept = malloc(1000);
}

/* A pipe reads as ended once the process whose turn it was has exited. */
static void wait_for_turn(int pipe_end)
{
    char byte;
    while (read(pipe_end, &byte, 1) > 0)
        continue;
    usleep(LONGER_THAN_A_TICK_US);
}

int main(int argc, char **argv)
{
    int turn[2], next[2];
    for (int i = 0; i < SHARED_BLOCKS; i++)
        load_shared();
    if (pipe(turn) != 0)
        return 1;
    int start = turn[1];
    for (size_t worker = 1; worker <= WORKERS; worker++) {
        if (pipe(next) != 0)
            return 1;
        if (fork() == 0) {
            close(start);
            wait_for_turn(turn[0]);
            burst((WORKERS + 1 - worker) * MIB);
            forget();
            return 0;
        }
        close(next[1]);
        turn[0] = next[0];
    }
    if (argc > 1 && strcmp(argv[1], "orphans") == 0)
        return 0;
    close(start);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
