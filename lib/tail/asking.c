#include "lib/tail/asking.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { NAP_NS = 20000000 };

bool mp_asking_move(mp_search_words *words, uint32_t from, mp_search_state to)
{
    if (!atomic_compare_exchange_strong(&words->state, &from, to))
        return false;
    syscall(SYS_futex, &words->state, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    return true;
}

void mp_asking_wait(mp_search_words *words, uint32_t state)
{
    syscall(SYS_futex, &words->state, FUTEX_WAIT, state, &(struct timespec){.tv_nsec = NAP_NS},
            NULL, 0);
}
