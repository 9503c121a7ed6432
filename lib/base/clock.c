#include "lib/base/clock.h"

uint64_t (*mp_clock_source)(clockid_t clock);

uint64_t mp_clock_read(clockid_t clock)
{
    if (mp_clock_source)
        return mp_clock_source(clock);
    struct timespec now;
    clock_gettime(clock, &now);
    return mp_nanoseconds_in(now);
}

uint64_t mp_monotonic_now(void)
{
    return mp_clock_read(CLOCK_MONOTONIC);
}
