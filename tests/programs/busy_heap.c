/* Makes enough events for mprun to follow it. The arguments are steps, each with a number:
 *
 *     churn N    allocates and frees N blocks
 *     hold N     keeps N more, of several sizes
 *     scatter N  keeps N more, far enough apart for their table to be hashed
 *     spread N   keeps one from each of 2^N stacks
 *     lose N     loses a list of N
 *     pause N    says "ready", and waits for a line
 *     fork N     goes on in N children too
 *     late N     forks a child that churns N blocks, but only after the next pause */
#include "search.h"

#include <sys/wait.h>

static void **held;
static int gate[2] = {-1, -1};

static void turn_over(long count)
{
    void *ring[64] = {0};
    for (long i = 0; i < count + (long)COUNT(ring); i++) {
        void **slot = &ring[(size_t)i % COUNT(ring)];
        free(*slot);
        *slot = i < count ? block(16 + (size_t)(i * 7919 % 3000)) : NULL;
    }
}

static void hold(long count, size_t step)
{
    for (long i = 0; i < count; i++) {
        void **next = block(24 + (size_t)(i % 3) * step);
        *next = held;
        held = next;
    }
}

static NOINLINE void spread(long depth) /* NOLINT(misc-no-recursion) */
{
    if (depth) {
        spread(depth - 1);
        spread(depth - 1);
    } else {
        hold(1, 0);
    }
    ESCAPE(held);
}

static void pause_for_line(void)
{
    char byte = 0;
    REQUIRE(write(STDOUT_FILENO, "ready\n", 6) == 6);
    while (byte != '\n' && read(STDIN_FILENO, &byte, 1) == 1)
        continue;
    if (gate[1] >= 0)
        close(gate[1]);
    gate[1] = -1;
}

static void fork_late_child(long count)
{
    REQUIRE(pipe(gate) == 0);
    if (fork() != 0)
        return;
    close(gate[1]);
    REQUIRE(read(gate[0], &(char){0}, 1) == 0);
    turn_over(count);
    exit(0);
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        long count = strtol(argv[i + 1], NULL, 10);
        if (strcmp(argv[i], "churn") == 0)
            turn_over(count);
        else if (strcmp(argv[i], "hold") == 0)
            hold(count, 16);
        else if (strcmp(argv[i], "scatter") == 0)
            hold(count, 128);
        else if (strcmp(argv[i], "spread") == 0)
            spread(count);
        else if (strcmp(argv[i], "lose") == 0)
            lose((int)count);
        else if (strcmp(argv[i], "pause") == 0)
            pause_for_line();
        else if (strcmp(argv[i], "late") == 0)
            fork_late_child(count);
        else
            while (count-- && fork() != 0)
                continue;
    }
    while (wait(NULL) > 0)
        continue;
    wipe_stack();
    return 0;
}
