/* tree BLOCKS SIZE [serve]: builds a tree whose blocks are linked in no order of address, and loses
 * a hundredth of it. With "serve" it then ticks until its input ends, and prints the longest time,
 * in milliseconds, that a tick took. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void **volatile root;

static double milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void build(size_t count, size_t size)
{
    void ***blocks = malloc(count * sizeof *blocks);
    for (size_t i = 0; i < count; i++) {
        size_t place = (size_t)random() % (i + 1);
        blocks[i] = place < i ? blocks[place] : NULL;
        blocks[place] = memset(malloc(size), 'x', size);
    }
    for (size_t i = 1; i < count - count / 100; i++)
        blocks[(i - 1) / 2][i % 2] = blocks[i];
    root = blocks[0];
    free(blocks);
}

static void serve(void)
{
    puts("ready");
    fflush(stdout);
    double longest = 0, last = milliseconds();
    while (poll(&(struct pollfd){.events = POLLIN}, 1, 1) == 0) {
        double now = milliseconds();
        longest = now - last > longest ? now - last : longest;
        last = now;
    }
    printf("%.1f\n", longest);
}

int main(int argc, char **argv)
{
    long count = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
    long size = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (count < 1 || size < 2 * (long)sizeof root) {
        fputs("usage: tree BLOCKS SIZE [serve]\n", stderr);
        return 2;
    }
    build((size_t)count, (size_t)size);
    if (argc > 3)
        serve();
    return 0;
}
