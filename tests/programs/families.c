/* Forks a child while four threads allocate, and that forks a grandchild. All six take 5,000 blocks
 * of 1,001 bytes, and keep each hundredth. The two start no thread: qemu 7 would crash. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, BLOCKS = 5000 };

static void *volatile kept;

static __attribute__((noinline)) void take_block(int keep)
{
    void *block = malloc(1001);
    if (keep)
        kept = block;
    else
        free(block);
}

static __attribute__((noinline)) void *work(void *unused)
{
    for (int i = 0; i < BLOCKS; i++)
        take_block(i % 100 == 0);
    return unused;
}

static int fork_descendants(void)
{
    pid_t child = fork();
    if (child == 0) {
        work(NULL);
        child = fork();
    }
    if (child == 0) {
        work(NULL);
        return 0;
    }
    int status;
    return waitpid(child, &status, 0) != child || status != 0;
}

int main(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, NULL) != 0)
            return 1;
    pid_t first = getpid();
    int status = fork_descendants();
    for (int i = 0; i < THREADS && getpid() == first; i++)
        pthread_join(threads[i], NULL);
    return status;
}
