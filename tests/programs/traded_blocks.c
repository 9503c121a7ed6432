/* Threads free each other's blocks, while more are live than the tables of sampling and culling
 * have room for at first. All are freed in the end. */
#include "host.h"

enum { THREADS = 4, LIVE = 300000, ROUNDS = 200000, SIZE = 77 };

static void *_Atomic slots[LIVE];

static void *trade(void *number)
{
    unsigned seed = (unsigned)(size_t)number;
    for (int i = 0; i < ROUNDS; i++)
        free(atomic_exchange(&slots[rand_r(&seed) % LIVE], allocate(SIZE)));
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = start_thread(trade, (void *)(i + 1));
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < LIVE; i++)
        free(slots[i]);
    return 0;
}
