#include "lib/tail/entry.h"
#include "lib/base/clock.h"

enum { SECOND = 1000000000 };

/* 1 - e^-x, without libm, which the host may not have loaded. */
static double chance(double x)
{
    int halvings = 0;
    for (; x > 1.0 / 1024; halvings++)
        x /= 2;
    double p = x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4)));
    for (; halvings; halvings--)
        p *= 2 - p;
    return p;
}

uint64_t mp_sample_weight(uint64_t size, uint64_t interval)
{
    if (!size || !interval)
        return 0;
    if (size / 64 > interval || (size | interval) >> 62)
        return size;
    double half = 0.5;
    return (uint64_t)((double)size / chance((double)size / (double)interval) + half);
}

/* A coarse clock would give dependent events equal stamps, so each stamp tops the one before. */
static uint64_t logical_stamp_at(mp_tail *tail, uint64_t nanoseconds)
{
    mp_instant base = tail->constants.base;
    uint64_t rate = tail->stamps_per_second, elapsed = nanoseconds - base.nanoseconds;
    uint64_t now = rate == SECOND
                       ? base.stamp + elapsed
                       : base.stamp + elapsed / SECOND * rate + elapsed % SECOND * rate / SECOND;
    uint64_t latest = atomic_load_explicit(&tail->logical_clock, memory_order_relaxed);
    uint64_t stamp;
    do
        stamp = now > latest ? now : latest + 1;
    while (!atomic_compare_exchange_weak(&tail->logical_clock, &latest, stamp));
    return stamp;
}

uint64_t mp_logical_stamp(mp_tail *tail)
{
    return logical_stamp_at(tail, mp_monotonic_now());
}

void mp_stamps_leave_counter(mp_tail *tail)
{
    if (!mp_stamps_use_counter(tail))
        return;
    double rate = SECOND / mp_nanoseconds_per_stamp(&tail->constants, mp_counter_instant());
    tail->logical_clock = mp_read_stamp_counter(true);
    tail->stamps_per_second = (uint64_t)rate;
}

mp_instant mp_counter_instant(void)
{
    /* Being preempted between the two readings would skew the rate, so keep the tightest pair. */
    mp_instant best = {0};
    uint64_t best_width = UINT64_MAX;
    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t before = mp_read_stamp_counter(true);
        uint64_t nanoseconds = mp_monotonic_now();
        uint64_t width = mp_read_stamp_counter(true) - before;
        if (width < best_width) {
            best = (mp_instant){before, nanoseconds};
            best_width = width;
        }
    }
    return best;
}

mp_instant mp_instant_now(mp_tail *tail)
{
    if (mp_stamps_use_counter(tail))
        return mp_counter_instant();
    uint64_t now = mp_monotonic_now();
    return (mp_instant){logical_stamp_at(tail, now), now};
}

double mp_nanoseconds_per_stamp(const mp_tail_constants *constants, mp_instant now)
{
    mp_instant base = constants->base;
    if (now.stamp <= base.stamp || now.nanoseconds <= base.nanoseconds)
        return 1;
    return (double)(now.nanoseconds - base.nanoseconds) / (double)(now.stamp - base.stamp);
}
