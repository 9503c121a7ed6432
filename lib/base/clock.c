#include "lib/base/clock.h"

uint64_t mp_clock_read(clockid_t clock)
{
    if (mp_own_clock_read)
        return mp_own_clock_read(clock);
    struct timespec now;
    clock_gettime(clock, &now);
    return mp_nanoseconds_in(now);
}

uint64_t mp_monotonic_now(void)
{
    return mp_clock_read(CLOCK_MONOTONIC);
}
