#include "lib/keeper/attach/inject.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/keeper/attach/filters.h"
#include "lib/keeper/attach/job.h"
#include "lib/keeper/attach/moment.h"
#include "lib/keeper/attach/status.h"
#include "lib/keeper/death.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static __attribute__((format(printf, 2, 3))) bool refuse(mp_injection *injection,
                                                         const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    vsnprintf(injection->why, sizeof injection->why, format, rest);
    va_end(rest);
    injection->outcome = MP_INJECTION_REFUSED;
    return false;
}

#if MP_RAW_OFFSETS

enum { SECOND = 1000000000, PATIENCE_SECONDS = 3, WORK_SECONDS = 10, START_NS = 2000000 };

#define START_UNDER_MPRUN "; start it under mprun instead"

static uint64_t patience_from_now(void)
{
    return mp_monotonic_now() + (uint64_t)PATIENCE_SECONDS * SECOND;
}

static bool is_worth_awaiting(const mp_injection *injection, uint64_t deadline)
{
    if (mp_pid_has_ended(injection->pid, -1) || mp_monotonic_now() > deadline)
        return false;
    nanosleep(&(struct timespec){.tv_nsec = START_NS}, NULL);
    return true;
}

static bool may_trace_anyone(void)
{
    enum { TRACE_CAPABILITY = 19 };
    return mp_status_bits(0, "CapEff") >> TRACE_CAPABILITY & 1;
}

static uint64_t other_tracer(uint32_t pid)
{
    uint64_t tracer = mp_status_number(pid, "TracerPid");
    return tracer == (uint64_t)gettid() ? 0 : tracer;
}

static bool explain_denial(mp_injection *injection)
{
    char yama[8];
    mp_os_read_text("/proc/sys/kernel/yama/ptrace_scope", yama, sizeof yama);
    uint64_t tracer = other_tracer(injection->pid);
    if (tracer)
        return refuse(injection, "process %u is tracing it; detach that first", (unsigned)tracer);
    if (yama[0] == '3')
        return refuse(injection, "Yama forbids ptrace until the next boot "
                                 "(kernel.yama.ptrace_scope is 3)" START_UNDER_MPRUN);
    if (may_trace_anyone())
        return refuse(injection, "ptrace is forbidden in spite of CAP_SYS_PTRACE, by a seccomp "
                                 "filter, a security module or a user namespace; run mprun outside "
                                 "its container");
    if (mp_status_number(injection->pid, "Uid") != geteuid())
        return refuse(injection, "it is another user's, and mprun lacks CAP_SYS_PTRACE; use sudo");
    if (yama[0] == '1' || yama[0] == '2')
        return refuse(
            injection,
            "Yama forbids ptrace without CAP_SYS_PTRACE (kernel.yama.ptrace_scope is %c); "
            "use sudo, or set that to 0",
            yama[0]);
    return refuse(injection,
                  "it is privileged or not dumpable, and mprun lacks CAP_SYS_PTRACE; use "
                  "sudo, or for a container --cap-add=SYS_PTRACE");
}

static bool fail(mp_injection *injection, int error)
{
    if (error == ESRCH || mp_pid_has_ended(injection->pid, -1)) {
        injection->outcome = MP_INJECTION_TOO_LATE;
        return false;
    }
    if (error == EPERM || error == EACCES)
        return explain_denial(injection);
    if (error == ENOEXEC)
        return refuse(injection, "it is a 32-bit program, which mp cannot record");
    if (error == ETIMEDOUT && other_tracer(injection->pid))
        return explain_denial(injection);
    if (error == ETIMEDOUT)
        return refuse(
            injection,
            "in %d s no thread came to a safe point, outside the C library, the allocator "
            "and the loader; it is as it was, so try again",
            PATIENCE_SECONDS);
    return refuse(injection, "%s", strerror(error));
}

/* A program that has only just been started may not have its C library yet. */
static int read_layout(mp_layout *layout, uint32_t pid, uint64_t deadline)
{
    for (;;) {
        int error = mp_layout_read(layout, pid);
        if (error || !layout->loader || layout->c_library ||
            !mp_layout_export(layout, layout->loader, "_rtld_global") ||
            mp_monotonic_now() > deadline)
            return error;
        mp_layout_free(layout);
        nanosleep(&(struct timespec){.tv_nsec = START_NS}, NULL);
    }
}

static bool check_program(mp_injection *injection, const mp_layout *layout)
{
    if ((injection->request == MP_DETACH && !layout->hooks) ||
        mp_layout_export(layout, layout->program, "mp_never_capture")) {
        injection->outcome = MP_INJECTION_NEEDLESS;
        return false;
    }
    if (!mp_layout_is_current(layout))
        return fail(injection, ESRCH);
    if (!layout->loader || !layout->program)
        return refuse(injection, "it is statically linked, so it cannot load the preload library; "
                                 "link it dynamically");
    if (!layout->c_library)
        return refuse(injection, "it uses %s, and mp needs glibc",
                      layout->is_musl ? "musl" : "another C library");
    if (layout->hooks && !mp_layout_export(layout, layout->hooks, "mp_capture_attach"))
        return refuse(injection, "it has an older preload library of mp's; use that one's windows");
    return true;
}

static bool check_filters(mp_injection *injection, uint64_t deadline)
{
    const char *call;
    switch (mp_judge_filters(injection->pid, deadline, &call)) {
    case MP_FILTERS_STRICT:
        return refuse(injection, "it is in seccomp's strict mode, where recording would kill it");
    case MP_FILTERS_KILL:
        return refuse(injection,
                      "its seccomp filter may kill it for calling %s, which recording does; "
                      "allow that call, or have it fail with an errno",
                      call);
    case MP_FILTERS_UNREADABLE:
        return refuse(injection,
                      "it has a seccomp filter, which may kill it, and reading that "
                      "takes CAP_SYS_ADMIN and no filter on mprun; use sudo on the host");
    default:
        return true;
    }
}

/* False if the library could not be loaded. */
static bool judge_result(mp_injection *injection, const mp_job *job)
{
    mp_attach_result result;
    const char *complaint = mp_job_result(job, &result);
    if (complaint)
        return refuse(injection, "it could not load the preload library: %.400s", complaint);
    if (result == MP_ATTACH_BUSY)
        refuse(injection, "it is being recorded already; end that capture first");
    else if (result == MP_ATTACH_NO_FILE)
        refuse(injection, "it could not open its capture, or could not reach mprun");
    else
        injection->outcome = result == MP_ATTACH_DONE ? MP_INJECTED : MP_INJECTION_NEEDLESS;
    return true;
}

static int finish_job(mp_job *job, mp_borrowed_thread *thread)
{
    thread->deadline = mp_monotonic_now() + (uint64_t)WORK_SECONDS * SECOND;
    int error = mp_job_start(job, thread);
    mp_thread_release(thread);
    while (!error && !mp_job_is_done(job))
        error = mp_monotonic_now() > thread->deadline ? ETIMEDOUT
                : mp_layout_is_current(job->layout)   ? 0
                                                      : ESRCH;
    if (error == ESRCH && job->page && mp_job_is_done(job))
        return 0;
    if (error)
        mp_job_cancel(job);
    return error && !mp_layout_is_current(job->layout) ? ESRCH : error;
}

/* False if it is worth trying to get the library there in the other way. */
static bool run_job(mp_injection *injection, mp_job *job)
{
    mp_borrowed_thread thread = {.deadline = patience_from_now()};
    int error = mp_await_safe_moment(job->layout, injection->pid, &thread);
    bool has_begun = !error;
    if (has_begun && !(error = finish_job(job, &thread)))
        return judge_result(injection, job);
    if (!has_begun || error == ESRCH)
        fail(injection, error);
    else if (error == ETIMEDOUT)
        refuse(injection,
               "for %d s another of its threads held a lock of the loader or the "
               "allocator; try again once that thread has gone on",
               WORK_SECONDS);
    else
        refuse(injection, "it could not take the preload library: %s", strerror(error));
    return true;
}

static bool try_job(mp_injection *injection, const mp_layout *layout, bool hands_library_over)
{
    mp_job job = {layout, injection->library, injection->request, injection->variables,
                  .hands_library_over = hands_library_over};
    const char *lack = mp_job_plan(&job);
    if (lack)
        refuse(injection, "%s", lack);
    bool is_settled = lack || injection->only_checks || run_job(injection, &job);
    mp_job_free(&job);
    return is_settled;
}

/* A security module may forbid it either the path or code in a file in memory. */
static void inject_into(mp_injection *injection, const mp_layout *layout)
{
    const uint32_t pid = layout->remote.pid;
    bool hands_over = !mp_shares_files(pid);
    if (!try_job(injection, layout, hands_over) &&
        (!hands_over || mp_sees_same_file(pid, injection->library)))
        try_job(injection, layout, !hands_over);
}

/* It begins again if the process goes on to another program meanwhile. */
static void *inject(void *context)
{
    mp_injection *injection = context;
    uint64_t deadline = patience_from_now();
    do {
        mp_layout layout;
        injection->outcome = MP_INJECTED;
        int error = read_layout(&layout, injection->pid, deadline);
        if (error)
            fail(injection, error);
        else if (check_program(injection, &layout) && check_filters(injection, deadline))
            inject_into(injection, &layout);
        if (!error && injection->outcome == MP_INJECTION_REFUSED && !mp_layout_is_current(&layout))
            injection->outcome = MP_INJECTION_TOO_LATE;
        mp_layout_free(&layout);
    } while (injection->outcome == MP_INJECTION_TOO_LATE && is_worth_awaiting(injection, deadline));
    return NULL;
}

void mp_inject(mp_injection *injection)
{
    pthread_t tracer;
    int error = pthread_create(&tracer, NULL, inject, injection);
    if (error)
        refuse(injection, "mprun cannot start a thread: %s", strerror(error));
    else
        pthread_join(tracer, NULL);
}

#else

void mp_inject(mp_injection *injection)
{
    refuse(injection, "mp records only on x86-64 and aarch64");
}

#endif
