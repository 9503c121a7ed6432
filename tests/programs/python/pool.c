/* A library that does its work on other threads, for ctypes. Each function leaks `size` there. */
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_int idlers;
static sem_t asked, done;
static size_t wanted;
static _Thread_local void *volatile leaked;

static void *leak(void *size)
{
    return leaked = malloc((size_t)size);
}

static void *serve(void *unused)
{
    while (sem_wait(&asked) == 0 && leak((void *)wanted))
        sem_post(&done);
    return unused;
}

void start(void)
{
    pthread_t thread;
    sem_init(&asked, 0, 0);
    sem_init(&done, 0, 0);
    pthread_create(&thread, NULL, serve, NULL);
}

void in_pool(size_t size)
{
    wanted = size;
    sem_post(&asked);
    sem_wait(&done);
}

void in_parallel(size_t size)
{
#pragma omp parallel num_threads(3)
    leak((void *)size);
}

void idle(void)
{
    for (idlers++;;)
        pause();
}

int count_idlers(void)
{
    return idlers;
}
