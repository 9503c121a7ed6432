#include "capture/base/clock.h"

#include "capture/base/host.h"
#include "capture/base/linkage.h"
#include "lib/base/clock.h"
#include "lib/tail/entry.h"
#include "lib/tail/time_namespace.h"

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

static uint64_t read_run_clock(clockid_t clock)
{
    struct timespec now = {0};
    reader(clock, &now);
    return mp_nanoseconds_in(now) - (clock == CLOCK_REALTIME ? 0 : lead);
}

void mp_clock_install(void)
{
    mp_clock_source = read_run_clock;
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
    const mp_object vdso = mp_object_with_header((const void *)getauxval(AT_SYSINFO_EHDR));
    void *function = mp_object_function(&vdso, VDSO_FUNCTION);
    if (function && counter_allowed)
        reader = (clock_reader *)function;
}

bool mp_clock_may_read_counter(void)
{
    return counter_allowed;
}

bool mp_clock_leave_counter(void)
{
    reader = ask_kernel;
    bool was_allowed = atomic_exchange(&counter_allowed, false);
    mp_host.soloist = NULL;
    return was_allowed;
}

void mp_clock_note_step(uint64_t nanoseconds)
{
    lead += nanoseconds;
}
