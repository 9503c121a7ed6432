/* Does what sets a sanitizer's interceptors off: threads, a fork, signals, and text in the heap. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, ROUNDS = 1000, SIZE = 12345 };

static void *work(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        char *volatile text = calloc(1, SIZE);
        char *volatile copy = text ? strdup(text) : NULL;
        free(copy);
        free(text);
    }
    return unused;
}

int main(void)
{
    signal(SIGUSR1, SIG_IGN);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (fork() == 0)
        _exit(7);
    int status = 0;
    wait(&status);
    printf("%d\n", WEXITSTATUS(status));
    return 0;
}
