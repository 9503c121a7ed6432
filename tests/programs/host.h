/* What the host_* programs share. Each runs the scenario that its first argument names. */
#ifndef MP_TESTS_HOST_H
#define MP_TESTS_HOST_H

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Tests count the blocks of these sizes. */
enum { FIRST = 7001, SECOND, THIRD, NOBODY = 65534 };

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define NOINLINE __attribute__((noinline))
#define REQUIRE(test) ((test) ? (void)0 : give_up(__FILE__, __LINE__, #test))

static inline _Noreturn void give_up(const char *file, int line, const char *test)
{
    dprintf(STDERR_FILENO, "%s:%d: %s failed, with errno %d\n", file, line, test, errno);
    _exit(99);
}

/* Also proves that errno is left alone. */
static inline __attribute__((always_inline)) void *allocate(size_t size)
{
    errno = EDOM;
    void *block = malloc(size);
    REQUIRE(block && errno == EDOM);
    return block;
}

static inline __attribute__((always_inline)) void leak(size_t size, int count)
{
    static void *_Atomic kept;
    while (count--)
        kept = allocate(size);
    (void)kept;
}

/* Sizes vary, so that the capture does not compress to nothing. */
static inline void churn(int rounds)
{
    static _Thread_local unsigned seed = 1;
    while (rounds--) {
        seed = seed * 1103515245 + 12345;
        free(allocate(1 + (seed >> 16) % 4000));
        REQUIRE(errno == EDOM);
    }
}

static inline void say(const char *line)
{
    REQUIRE(write(STDOUT_FILENO, line, strlen(line)) > 0 && write(STDOUT_FILENO, "\n", 1) == 1);
}

/* Lets the test act. Without input it goes straight on. */
static inline void await_test(const char *line)
{
    char byte;
    say(line);
    REQUIRE(read(STDIN_FILENO, &byte, 1) >= 0);
}

static inline void await_success(pid_t pid)
{
    int status;
    REQUIRE(pid > 0 && waitpid(pid, &status, 0) == pid && status == 0);
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

/* Threads that allocate until they are stopped. */
typedef struct {
    pthread_t threads[8];
    size_t count;
    unsigned rest_us;
    atomic_bool stop;
} crowd;

static inline void *be_in_crowd(void *context)
{
    crowd *all = context;
    while (!all->stop) {
        churn(20);
        free(realloc(allocate(100), 5000));
        if (all->rest_us)
            usleep(all->rest_us);
    }
    leak(THIRD, 1);
    return NULL;
}

static inline void crowd_start(crowd *all)
{
    for (size_t i = 0; i < all->count; i++)
        all->threads[i] = start_thread(be_in_crowd, all);
}

static inline void crowd_stop(crowd *all)
{
    all->stop = true;
    for (size_t i = 0; i < all->count; i++)
        pthread_join(all->threads[i], NULL);
}

typedef struct {
    const char *name;
    void (*run)(void);
} scenario;

#define SCENARIO(name) \
    {                  \
#name, name    \
    }

static char **arguments;

static inline int run_scenario(const scenario *all, size_t count, char **argv)
{
    arguments = argv;
    for (size_t i = 0; argv[1] && i < count; i++) {
        if (strcmp(all[i].name, argv[1]) == 0) {
            all[i].run();
            return 0;
        }
    }
    dprintf(STDERR_FILENO, "%s: no such scenario\n", argv[0]);
    return 2;
}

#endif
