#include "lib/keeper/attach/borrow.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/keeper/attach/breakpoint.h"
#include "lib/keeper/running/remote.h"
#include "lib/tail/owner.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

bool mp_thread_peek(pid_t tid, mp_system_call *call)
{
    char path[MP_PROC_PATH_MAX], text[256], state = 0, *at;
    *call = (mp_system_call){.number = -1};
    mp_proc_stat_field((uint32_t)tid, MP_STAT_STATE, &state);
    if (!state || !strchr("RSTt", state))
        return false;
    mp_os_read_text(mp_proc_path(path, (uint32_t)tid, "syscall"), text, sizeof text);
    long number = strtol(text, &at, 10);
    if (at == text || number < 0)
        return true;
    call->number = number;
    for (size_t i = 0; i < sizeof call->arguments / sizeof *call->arguments; i++)
        call->arguments[i] = strtoull(at, &at, 16);
    call->sp = strtoull(at, &at, 16);
    call->pc = strtoull(at, &at, 16);
    call->was_blocked = state == 'S';
    return true;
}

bool mp_call_may_end_short(const mp_system_call *call)
{
    static const long numbers[] = {SYS_write,    SYS_writev,   SYS_pwritev2,    SYS_sendto,
                                   SYS_sendmsg,  SYS_sendmmsg, SYS_sendfile,    SYS_splice,
                                   SYS_vmsplice, SYS_recvmmsg, SYS_io_getevents};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (call->number == numbers[i])
            return true;
    return (call->number == SYS_recvfrom && call->arguments[3] & MSG_WAITALL) ||
           (call->number == SYS_recvmsg && call->arguments[2] & MSG_WAITALL);
}

mp_exposure mp_thread_exposure(uint32_t pid, uint32_t tid)
{
    char path[MP_PROC_PATH_MAX], first[2];
    snprintf(path, sizeof path, "/proc/%u/task/%u/children", pid, tid);
    if (mp_os_read_text(path, first, sizeof first))
        return MP_EXPOSED_TO_CHILDREN;
    return tid == pid ? MP_EXPOSED_TO_KILL : MP_NOT_EXPOSED;
}

mp_sequence_place mp_thread_sequence(pid_t tid, const mp_remote *remote, uint64_t pc)
{
    const long get_configuration = 0x420f;
    struct {
        uint64_t area, unused[2];
    } registration;
    struct {
        uint64_t unused, start, size;
    } sequence = {0};
    uint64_t current = 0;
    if (syscall(SYS_ptrace, get_configuration, (long)tid, sizeof registration, &registration) < 0)
        return MP_SEQUENCE_UNKNOWN;
    if (registration.area &&
        (!mp_remote_read(remote, registration.area + sizeof current, &current, sizeof current) ||
         (current && !mp_remote_read(remote, current, &sequence, sizeof sequence))))
        return MP_SEQUENCE_UNKNOWN;
    return pc - sequence.start < sequence.size ? MP_IN_SEQUENCE : MP_OUTSIDE_SEQUENCES;
}

#if MP_RAW_OFFSETS

enum { RED_ZONE = 128, FRAME_ALIGNMENT = 64, RECHECK_NS = 20000000, BREAKPOINT_NS = 10000000 };

static int await_stop(pid_t tid, uint64_t deadline, int *status)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    for (;;) {
        pid_t found = waitpid(tid, status, __WALL | WNOHANG);
        if (found)
            return found > 0 && WIFSTOPPED(*status) ? 0 : ESRCH;
        if (mp_monotonic_now() > deadline)
            return ETIMEDOUT;
        sigtimedwait(&child, NULL, &(struct timespec){.tv_nsec = RECHECK_NS});
    }
}

/* 0 for a stop that delivers none. */
static long signal_of(int status)
{
    return status >> 16 == PTRACE_EVENT_STOP ? 0 : WSTOPSIG(status);
}

int mp_thread_stop_at(mp_borrowed_thread *thread, const mp_system_call *before, int breakpoint)
{
    int status, error = ETIMEDOUT;
    thread->is_diverted = false;
    if (ptrace(PTRACE_SEIZE, thread->tid, NULL, NULL) != 0)
        return errno;
    if (breakpoint >= 0) {
        mp_breakpoint_arm(breakpoint);
        error = await_stop(thread->tid, mp_monotonic_now() + BREAKPOINT_NS, &status);
        mp_breakpoint_disarm(breakpoint);
    }
    if (error == ETIMEDOUT) {
        ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
        error = await_stop(thread->tid, thread->deadline, &status);
    }
    if (error)
        return error;
    long signal = breakpoint >= 0 && signal_of(status) == SIGURG ? 0 : signal_of(status);
    thread->is_of_stopped_process = !signal_of(status) && WSTOPSIG(status) != SIGTRAP;
    if (mp_context_read(thread->tid, &thread->context, before, &thread->call) && !signal)
        return 0;
    ptrace(PTRACE_DETACH, thread->tid, NULL, signal);
    return EAGAIN;
}

int mp_thread_stop(mp_borrowed_thread *thread, const mp_system_call *before)
{
    return mp_thread_stop_at(thread, before, -1);
}

/* Unlike ptrace, this does not write through a guard page. */
static bool write_memory(pid_t tid, uint64_t address, const void *data, size_t size)
{
    return process_vm_writev(tid, &(struct iovec){(void *)data, size}, 1,
                             &(struct iovec){(void *)address, size}, 1, 0) == (ssize_t)size;
}

static bool place_stub(const mp_borrowed_thread *thread)
{
    size_t size;
    const uint8_t *code = mp_stub_code(&size);
    for (size_t at = 0; at < size; at += sizeof(long)) {
        long word = 0;
        memcpy(&word, code + at, size - at < sizeof word ? size - at : sizeof word);
        if (ptrace(PTRACE_POKETEXT, thread->tid, thread->start.stub + at, word) != 0)
            return false;
    }
    return true;
}

bool mp_thread_prepare(mp_borrowed_thread *thread)
{
    if (!mp_context_complete(thread->tid, &thread->context))
        return false;
    uint8_t frame[MP_LARGEST_SIGNAL_FRAME] = {0};
    size_t size = mp_signal_frame_size(&thread->context);
    mp_stub_start *start = &thread->start;
    start->calls = (thread->context.sp - RED_ZONE - sizeof(mp_stub_calls)) & -(uint64_t)16;
    start->frame = (start->calls - size) & -(uint64_t)FRAME_ALIGNMENT;
    mp_signal_frame_fill(frame, start->frame, &thread->context);
    return write_memory(thread->tid, start->frame, frame, size) && place_stub(thread);
}

uint64_t mp_thread_address_of(const mp_borrowed_thread *thread, const mp_stub_calls *list,
                              const void *part)
{
    return thread->start.calls + ((uintptr_t)part - (uintptr_t)list);
}

int mp_thread_call(mp_borrowed_thread *thread, mp_stub_calls *list)
{
    if (!write_memory(thread->tid, thread->start.calls, list, sizeof *list) ||
        !mp_context_divert(thread->tid, &thread->context, &thread->start))
        return errno;
    ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(uint64_t), &(uint64_t){UINT64_MAX});
    /* Only SIGSTOP can come from outside. The thread joins that stop once it is released. */
    long signal = 0;
    do {
        int status;
        ptrace(PTRACE_CONT, thread->tid, NULL, signal);
        int error = await_stop(thread->tid, thread->deadline, &status);
        /* It may be anywhere in its calls by now, so it must find its own way back. */
        thread->is_diverted = !error;
        if (error)
            return error;
        signal = signal_of(status);
    } while (!signal || signal == SIGSTOP);
    const mp_remote remote = {.pid = (uint32_t)thread->tid, .fd = -1};
    return signal == SIGURG && mp_remote_read(&remote, thread->start.calls, list, sizeof *list)
               ? 0
               : EFAULT;
}

void mp_thread_release(mp_borrowed_thread *thread)
{
    if (thread->is_diverted)
        mp_context_restore(thread->tid, &thread->context);
    ptrace(PTRACE_DETACH, thread->tid, NULL, NULL);
}

#endif
