/* Three generations of processes, each forked while its parent's four threads allocate. Every
 * thread takes 5,000 blocks of 1,001 bytes, and keeps each hundredth. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { GENERATIONS = 3, THREADS = 4, BLOCKS = 5000 };

static void *volatile kept;

static __attribute__((noinline)) void take_block(int keep)
{
    void *block = malloc(1001);
    if (keep)
        kept = block;
    else
        free(block);
}

static void *work(void *unused)
{
    for (int i = 0; i < BLOCKS; i++)
        take_block(i % 100 == 0);
    return unused;
}

int main(void)
{
    for (int generation = 1;; generation++) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            if (pthread_create(&threads[i], NULL, work, NULL) != 0)
                return 1;
        pid_t child = generation < GENERATIONS ? fork() : -1;
        if (child == 0)
            continue;
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
        int status = 0;
        if (generation < GENERATIONS && waitpid(child, &status, 0) != child)
            return 1;
        return status != 0;
    }
}
