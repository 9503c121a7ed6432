/* Threads that allocate a little every half millisecond. For each line of its input it prints the
 * longest time, in milliseconds, that any of them has needed for one round since the last line. */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static _Atomic long longest;

static long microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void *tick(void *is_first)
{
    for (long before = microseconds(), now;; before = now) {
        free(malloc(100));
        usleep(500);
        now = microseconds();
        for (long seen = longest; now - before > seen;)
            atomic_compare_exchange_weak(&longest, &seen, now - before);
        char byte;
        ssize_t count = is_first ? read(STDIN_FILENO, &byte, 1) : -1;
        if (count == 0)
            exit(0);
        if (count > 0)
            dprintf(STDOUT_FILENO, "%.1f\n", (double)atomic_exchange(&longest, 0) / 1000);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    for (int i = 1; i < (argc > 1 ? atoi(argv[1]) : 1); i++)
        pthread_create(&(pthread_t){0}, NULL, tick, NULL);
    tick(argv);
}
