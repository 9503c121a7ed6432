#include "capture/base/clock.h"

#include "capture/hooks/hooks.h"
#include "capture/session/lifecycle.h"
#include "lib/base/clock.h"
#include "lib/tail/time_namespace.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#define VDSO_FUNCTION "__vdso_clock_gettime"
#else
#define VDSO_FUNCTION "__kernel_clock_gettime"
#endif

typedef int clock_reader(clockid_t clock, struct timespec *now);

static int ask_kernel(clockid_t clock, struct timespec *now)
{
    return (int)syscall(SYS_clock_gettime, clock, now);
}

static clock_reader *_Atomic reader = ask_kernel;
static atomic_bool counter_allowed;

/* How far this process's monotonic clock is ahead of the run's, modulo 2^64. */
static _Atomic uint64_t lead;

uint64_t mp_own_clock_read(clockid_t clock)
{
    struct timespec now = {0};
    reader(clock, &now);
    return mp_nanoseconds_in(now) - (clock == CLOCK_REALTIME ? 0 : lead);
}

void mp_clock_join_run(void)
{
    mp_time_offsets offsets;
    if (mp_time_offsets_read(&offsets))
        lead = (uint64_t)offsets.monotonic - mp_process.run.monotonic_offset;
}

void mp_clock_use_vdso(void)
{
    /* The setting outlasts an exec. Where the kernel has no such setting, this stays as it is. */
    int setting = PR_TSC_ENABLE;
    syscall(SYS_prctl, PR_GET_TSC, &setting, 0L, 0L, 0L);
    counter_allowed = setting == PR_TSC_ENABLE;
    const mp_loaded_module *vdso = mp_module_at(getauxval(AT_SYSINFO_EHDR));
    uintptr_t function = vdso ? mp_module_export(vdso, VDSO_FUNCTION, NULL) : 0;
    if (function && counter_allowed)
        reader = (clock_reader *)function;
}

bool mp_clock_may_read_counter(void)
{
    return counter_allowed;
}

void mp_clock_leave_counter(void)
{
    mp_visit visit = {.error = errno, .busy = mp_thread.busy};
    mp_thread.busy = MP_IN_RECORD;
    mp_lifecycle_prepare();
    bool locked = mp_lock_take(&mp_host.session_lock);
    if (atomic_exchange(&counter_allowed, false) && mp_output_tail)
        mp_stamps_leave_counter(mp_output_tail);
    reader = ask_kernel;
    if (locked)
        mp_lock_release(&mp_host.session_lock);
    mp_visit_end(&visit);
}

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
MP_NEXT(setns);
MP_HOOK int setns(int fd, int kinds)
{
    enum { LEAST_STEP_NS = 100000, TIME_NAMESPACE = 0x80 }; /* older headers lack CLONE_NEWTIME */
    if (kinds && !(kinds & TIME_NAMESPACE))
        return MP_REAL(setns)(fd, kinds);
    uint64_t before = wall_less_monotonic();
    int result = MP_REAL(setns)(fd, kinds);
    uint64_t step = before - wall_less_monotonic();
    if (result == 0 && llabs((long long)step) >= LEAST_STEP_NS)
        lead += step;
    return result;
}
