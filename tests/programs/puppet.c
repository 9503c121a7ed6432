/* Does what it is told, a line at a time, and answers each line when it is done. Allocations made
 * on command come from `leak` and `churn_on_command`; reading and answering allocate nothing. */
#include "include/mp/capture.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))

static void *volatile newest;                    /* each leaked block points to the one before */
static volatile sig_atomic_t signals_seen[NSIG]; /* by number, and all of them at 0 */

NAMED static void leak(long count, long size)
{
    while (count-- > 0) {
        void **block = malloc((size_t)size);
        *block = newest;
        newest = block;
    }
}

static void release(long count)
{
    while (count-- > 0 && newest) {
        void **block = newest;
        newest = *block;
        free(block);
    }
}

/* Sizes vary, so that the capture does not compress to nothing. */
NAMED static void churn_on_command(long count, long size)
{
    static unsigned seed;
    while (count-- > 0) {
        void *volatile block = malloc((size_t)(size + rand_r(&seed) % size));
        free(block);
    }
}

NAMED static void take_from_pool(long count, long size)
{
    char *pool = malloc((size_t)(count * size));
    for (long i = 0; i < count; i++)
        mp_capture_note_alloc(pool + i * size, (size_t)size);
    mp_capture_note_free(pool);
    newest = pool;
}

static void count_signal(int number)
{
    signals_seen[0]++;
    signals_seen[number]++;
}

static bool read_line(char *line, size_t size)
{
    size_t length = 0;
    while (length + 1 < size && TEMP_FAILURE_RETRY(read(STDIN_FILENO, line + length, 1)) == 1) {
        if (line[length++] == '\n') {
            line[length - 1] = 0;
            return true;
        }
    }
    return false;
}

/* The child takes the commands until it ends. */
static long fork_and_wait(void)
{
    pid_t child = fork();
    if (child == 0)
        return getpid();
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return 0;
}

static void *serve(void *unused);

/* Another thread takes the commands from here on. */
static void end_main_thread(void)
{
    pthread_t heir;
    pthread_create(&heir, NULL, serve, NULL);
    pthread_exit(NULL);
}

static long obey(const char *verb, char *rest)
{
    char *end;
    long first = strtol(rest, &end, 10);
    long second = strtol(end, NULL, 10);
    if (strcmp(verb, "leak") == 0)
        leak(first, second);
    else if (strcmp(verb, "free") == 0)
        release(first);
    else if (strcmp(verb, "churn") == 0)
        churn_on_command(first, second);
    else if (strcmp(verb, "pool") == 0)
        take_from_pool(first, second);
    else if (strcmp(verb, "sleep") == 0)
        usleep((useconds_t)first * 1000);
    else if (strcmp(verb, "pid") == 0)
        return getpid();
    else if (strcmp(verb, "fork") == 0)
        return fork_and_wait();
    else if (strcmp(verb, "exec") == 0)
        return execl("/proc/self/exe", "puppet", "answer", NULL);
    else if (strcmp(verb, "exit") == 0)
        exit((int)first);
    else if (strcmp(verb, "retire") == 0)
        end_main_thread();
    else if (strcmp(verb, "raise") == 0)
        return raise((int)first);
    else if (strcmp(verb, "handle") == 0)
        return signal((int)first, count_signal) == SIG_DFL;
    else if (strcmp(verb, "signals") == 0)
        return signals_seen[first];
    else if (strcmp(verb, "start") == 0)
        return mp_capture_start();
    else if (strcmp(verb, "stop") == 0)
        mp_capture_stop();
    else if (strcmp(verb, "mark") == 0)
        mp_capture_mark(rest);
    else
        abort();
    return 0;
}

static void answer(long value)
{
    char text[32];
    int length = snprintf(text, sizeof text, "%ld\n", value);
    if (write(STDOUT_FILENO, text, (size_t)length) != length)
        _exit(1);
}

static void *serve(void *unused)
{
    for (char line[256]; read_line(line, sizeof line);) {
        char *rest = strchrnul(line, ' ');
        if (*rest)
            *rest++ = 0;
        answer(obey(line, rest));
    }
    return unused;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "answer") == 0)
        answer(0);
    serve(NULL);
    return 0;
}
