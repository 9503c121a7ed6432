#include "lib/keeper/search/detour.h"

#if defined __x86_64__ && defined __LP64__

#include "lib/base/clock.h"
#include "lib/keeper/attach/borrow.h"
#include "lib/keeper/attach/filters.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <unistd.h>

enum { SYSCALL_SIZE = 2, NAP_NS = 100000 };

static long trace(long request, pid_t tid, uint64_t address, uint64_t data)
{
    return syscall(SYS_ptrace, request, (long)tid, address, data);
}

/* Kernels that cannot tell (before 5.13) may also give the wrong signal mask, so get no detour. */
static bool is_outside_sequences(pid_t tid, const mp_address_space *space, uint64_t pc)
{
    return mp_thread_sequence(tid, &(mp_remote){.fd = space->fd}, pc) == MP_OUTSIDE_SEQUENCES;
}

static bool may_fork(pid_t tid)
{
    static const uint32_t calls[] = {
        SYS_clone,       SYS_wait4,      SYS_prctl,          SYS_getpid,         SYS_ppoll,
        SYS_close_range, SYS_pidfd_open, SYS_unshare,        SYS_openat,         SYS_write,
        SYS_kill,        SYS_exit,       SYS_rt_sigprocmask, SYS_restart_syscall};
    return !mp_thread_has_own_filter((uint32_t)tid) ||
           mp_filters_allow(tid, calls, sizeof calls / sizeof *calls);
}

/* None, if one is still on the detour of a searcher that died. */
static mp_tracee *choose_thread(mp_tracees *tracees, const mp_address_space *space, uint64_t detour,
                                struct user_regs_struct *registers)
{
    mp_tracee *chosen = NULL;
    for (size_t i = 0; i < tracees->count; i++) {
        mp_tracee *tracee = &tracees->items[i];
        struct user_regs_struct r;
        if (!tracee->stopped || ptrace(PTRACE_GETREGS, tracee->tid, NULL, &r) != 0)
            continue;
        if (detour - r.rsp <= MP_DETOUR_STACK)
            return NULL;
        if (!chosen && !tracee->signal && is_outside_sequences(tracee->tid, space, r.rip) &&
            may_fork(tracee->tid)) {
            chosen = tracee;
            *registers = r;
        }
    }
    return chosen;
}

/* Does what the kernel would, as it lets a thread go on whose system call a stop has broken off. */
static void prepare_restart(struct user_regs_struct *r)
{
    if ((long)r->orig_rax >= 0 && -r->rax >= MP_FIRST_RESTART_CODE &&
        -r->rax <= MP_LAST_RESTART_CODE) {
        r->rax = -r->rax == MP_LAST_RESTART_CODE ? SYS_restart_syscall : r->orig_rax;
        r->rip -= SYSCALL_SIZE;
    }
    r->orig_rax = (unsigned long)-1;
}

/* Until the registers are set nothing has changed, and from then on the thread needs no help. */
static bool send_off(pid_t tid, struct user_regs_struct r, uint64_t mask, uint32_t searcher,
                     const mp_search_facts *facts)
{
    prepare_restart(&r);
    const uint64_t words[] = {r.rip, r.rsp, mask, searcher, 0, 0};
    _Static_assert(sizeof words == sizeof(mp_detour), "these are its members");
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        if (trace(PTRACE_POKEDATA, tid, facts->detour + i * sizeof *words, words[i]) != 0)
            return false;
    r.rip = facts->detour_code;
    r.rsp = facts->detour;
    if (ptrace(PTRACE_SETREGS, tid, NULL, &r) != 0)
        return false;
    trace(PTRACE_SETSIGMASK, tid, sizeof mask, (uintptr_t) & (uint64_t){UINT64_MAX});
    ptrace(PTRACE_CONT, tid, NULL, NULL);
    return true;
}

/* A thread of a process that job control had stopped stops once more. False for a signal. */
static bool keep_going(pid_t tid)
{
    siginfo_t stop;
    return ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop) != 0 ||
           (stop.si_code >> 8 == PTRACE_EVENT_STOP && ptrace(PTRACE_CONT, tid, NULL, NULL) == 0);
}

uint32_t mp_detour_take_snapshot(mp_tracees *tracees, const mp_address_space *space,
                                 const mp_search_facts *facts, uint32_t searcher, uint64_t deadline,
                                 bool *has_run_on)
{
    struct user_regs_struct before;
    uint64_t mask;
    mp_tracee *thread =
        facts->detour ? choose_thread(tracees, space, facts->detour, &before) : NULL;
    if (!thread || trace(PTRACE_GETSIGMASK, thread->tid, sizeof mask, (uintptr_t)&mask) != 0 ||
        !send_off(thread->tid, before, mask, searcher, facts))
        return 0;
    mp_detour now = {0};
    while (mp_space_peek(space, facts->detour, &now, sizeof now) && !now.is_idle &&
           mp_monotonic_now() < deadline && keep_going(thread->tid))
        nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    /* With its own registers again, the thread is told of signals as if it had never left. */
    bool is_back = mp_thread_stop_again(thread, deadline) &&
                   mp_space_peek(space, facts->detour, &now, sizeof now) && now.is_idle &&
                   trace(PTRACE_SETSIGMASK, thread->tid, sizeof mask, (uintptr_t)&mask) == 0 &&
                   ptrace(PTRACE_SETREGS, thread->tid, NULL, &before) == 0;
    *has_run_on = !is_back;
    return (uint32_t)now.snapshot;
}

#else

uint32_t mp_detour_take_snapshot(mp_tracees *tracees, const mp_address_space *space,
                                 const mp_search_facts *facts, uint32_t searcher, uint64_t deadline,
                                 bool *has_run_on)
{
    (void)tracees;
    (void)space;
    (void)facts;
    (void)searcher;
    (void)deadline;
    *has_run_on = false;
    return 0;
}

#endif
