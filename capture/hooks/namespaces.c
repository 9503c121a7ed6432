/* setns, by which a process may move its monotonic clock. */
#include "capture/base/clock.h"
#include "capture/hooks/hooks.h"

#include <sched.h>
#include <stdlib.h>

/* No namespace shifts the wall clock. Of three readings, the one least disturbed by preemption. */
static uint64_t wall_less_monotonic(void)
{
    uint64_t best = 0, narrowest = UINT64_MAX;
    for (int i = 0; i < 3; i++) {
        uint64_t before = mp_monotonic_now(), wall = mp_clock_read(CLOCK_REALTIME);
        uint64_t width = mp_monotonic_now() - before;
        if (width < narrowest) {
            narrowest = width;
            best = wall - before;
        }
    }
    return best;
}

/* The step is measured, since one who joins a container's namespaces is often not in its /proc. */
MP_HOOK int setns(int fd, int kinds)
{
    enum { LEAST_STEP_NS = 100000, TIME_NAMESPACE = 0x80 }; /* older headers lack CLONE_NEWTIME */
    if (kinds && !(kinds & TIME_NAMESPACE))
        return MP_REAL(setns)(fd, kinds);
    uint64_t before = wall_less_monotonic();
    int result = MP_REAL(setns)(fd, kinds);
    uint64_t step = before - wall_less_monotonic();
    if (result == 0 && llabs((long long)step) >= LEAST_STEP_NS)
        mp_clock_note_step(step);
    return result;
}
