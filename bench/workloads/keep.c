/* Programs that leave much for a replay to keep.
 *
 *   keep blocks N    holds N small blocks, then frees them in another order
 *   keep forked N    the same, with a child that holds them too for a while
 *   keep chain N     N generations, each of which allocates, forks and exits
 *   keep mappings N  makes 100 N mappings, then N children that are all alive at once */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STRIDE = 7919, BLOCKS_A_GENERATION = 100, MAPPINGS_A_CHILD = 100, PAGE = 4096 };

static void *volatile latest;

static pid_t fork_or_exit(void)
{
    pid_t pid = fork();
    if (pid < 0) {
        perror("fork");
        exit(1);
    }
    return pid;
}

/* Each allocates once, so that it has a stream, and ends when all have been forked. */
static void run_children(long count)
{
    int ends[2];
    char byte;
    if (pipe(ends))
        exit(1);
    for (long i = 0; i < count; i++) {
        if (fork_or_exit())
            continue;
        latest = malloc(16);
        close(ends[1]);
        _exit(read(ends[0], &byte, 1) != 0);
    }
    close(ends[1]);
    while (wait(NULL) > 0)
        continue;
}

static void hold_blocks(long count, long children)
{
    void **blocks = calloc((size_t)count, sizeof *blocks);
    for (long i = 0; i < count; i++)
        latest = blocks[i] = malloc(8 + (size_t)i % 3 * 16);
    run_children(children);
    for (long first = 0; first < STRIDE; first++)
        for (long i = first; i < count; i += STRIDE)
            free(blocks[i]);
    latest = blocks;
}

static void fork_chain(long generations)
{
    for (long i = 0; i < generations; i++) {
        for (int j = 0; j < BLOCKS_A_GENERATION; j++)
            latest = malloc(16);
        if (fork_or_exit())
            _exit(0);
        usleep(2000);
    }
}

static void share_mappings(long children)
{
    for (long i = 0; i < children * MAPPINGS_A_CHILD; i++)
        latest = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run_children(children);
}

int main(int argc, char **argv)
{
    long count = argc == 3 ? (uint32_t)strtoul(argv[2], NULL, 10) : 0;
    const char *mode = argc == 3 ? argv[1] : "";
    if (!strcmp(mode, "blocks") || !strcmp(mode, "forked")) {
        hold_blocks(count, !strcmp(mode, "forked"));
    } else if (!strcmp(mode, "chain")) {
        fork_chain(count);
    } else if (!strcmp(mode, "mappings")) {
        share_mappings(count);
    } else {
        fputs("usage: keep blocks|forked|chain|mappings N\n", stderr);
        return 2;
    }
    return 0;
}
