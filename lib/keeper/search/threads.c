#include "lib/keeper/search/threads.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/keeper/attach/borrow.h"
#include "lib/keeper/attach/status.h"
#include "lib/keeper/running/tasks.h"
#include "lib/tail/owner.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

enum { PATIENCE_NS = 1000000000, NAP_NS = 1000000, EXIT_NAP_NS = 200000 };

static bool has_ended(uint32_t proc_id)
{
    char state;
    mp_stat_field_of_proc_id(proc_id, MP_STAT_STATE, &state);
    return !state || state == 'Z' || state == 'X';
}

static DIR *open_threads(uint32_t proc_id)
{
    char path[MP_PROC_PATH_MAX];
    return opendir(mp_proc_path(path, proc_id, "task"));
}

static pid_t next_thread(DIR *threads)
{
    for (const struct dirent *entry; threads && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            return (pid_t)mp_parse_decimal(entry->d_name, NULL);
    return 0;
}

size_t mp_threads_count(uint32_t proc_id)
{
    DIR *threads = open_threads(proc_id);
    size_t count = 0;
    for (pid_t tid; (tid = next_thread(threads));)
        count += !has_ended((uint32_t)tid);
    if (threads)
        closedir(threads);
    return count;
}

/* Filters are inherited and never removed, so with as many as this process it has the same. */
bool mp_thread_has_own_filter(uint32_t proc_id)
{
    uint64_t count = mp_status_number(proc_id, "Seccomp_filters");
    return mp_status_number(proc_id, "Seccomp") &&
           (!count || count != mp_status_number(0, "Seccomp_filters"));
}

typedef struct {
    uint32_t spared;
    bool minds_reads, found;
} transfer_survey;

static bool look_for_transfer(void *context, uint32_t tid)
{
    transfer_survey *survey = context;
    mp_system_call call;
    if (tid == survey->spared || !mp_thread_peek((pid_t)tid, &call))
        return true;
    bool reads = call.number == SYS_recvfrom || call.number == SYS_recvmsg ||
                 call.number == SYS_recvmmsg || call.number == SYS_io_getevents;
    survey->found =
        call.was_blocked && mp_call_may_end_short(&call) && (survey->minds_reads || !reads);
    return !survey->found;
}

bool mp_threads_are_in_transfer(uint32_t proc_id, uint32_t spared, bool minds_reads)
{
    transfer_survey survey = {spared, minds_reads, false};
    mp_tasks_visit(proc_id, look_for_transfer, &survey);
    return survey.found;
}

/* A seccomp filter may kill for the attempt, as systemd's do. */
static bool survives_ptrace(void)
{
    int status = 0;
    pid_t probe = prctl(PR_GET_SECCOMP) ? fork() : -1;
    if (probe == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        ptrace(PTRACE_INTERRUPT, getpid(), NULL, NULL);
        _exit(0);
    }
    return probe < 0 || (waitpid(probe, &status, 0) == probe && status == 0);
}

#if defined __x86_64__ && defined __LP64__

enum { CAN_TRACE = true };

/* With this code the kernel makes a call again unless a signal's handler runs first. */
enum { RESTART_UNLESS_HANDLED = 514 };

/* Any stop makes a few calls fail with EINTR, epoll_wait among them. Those are made again. */
static bool take_registers(pid_t tid, mp_thread_roots *roots)
{
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &r) != 0)
        return false;
    bool in_kernel = (long)r.orig_rax >= 0;
    if (in_kernel && (long)r.rax == -EINTR && r.orig_rax != SYS_close) {
        r.rax = (unsigned long)-RESTART_UNLESS_HANDLED;
        ptrace(PTRACE_SETREGS, tid, NULL, &r);
    }
    bool waits = in_kernel && -r.rax >= MP_FIRST_RESTART_CODE && -r.rax <= MP_LAST_RESTART_CODE &&
                 r.orig_rax != SYS_clone && r.orig_rax != SYS_clone3;
    *roots = (mp_thread_roots){
        .stack_pointer = r.rsp, .thread_pointer = r.fs_base, .waiting_at = waits ? r.rip : 0};
    memcpy(roots->general, &r, sizeof r);
    struct iovec vectors = {roots->vectors, sizeof roots->vectors};
    return ptrace(PTRACE_GETREGSET, tid, (void *)NT_X86_XSTATE, &vectors) == 0 ||
           ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRFPREG, &vectors) == 0;
}

#else

/* Elsewhere ptrace does not show the arguments of a call that a stop has made fail. */
enum { CAN_TRACE = false };

static bool take_registers(pid_t tid, mp_thread_roots *roots)
{
    (void)tid;
    (void)roots;
    return false;
}

#endif

/* The stop is left unreaped: the kernel then keeps its signal for the thread if this process dies.
 */
static int await_stop(mp_tracee *tracee, uint64_t deadline, mp_thread_roots *roots)
{
    sigset_t news;
    sigemptyset(&news);
    sigaddset(&news, SIGCHLD);
    sigprocmask(SIG_BLOCK, &news, NULL);
    for (;;) {
        siginfo_t stop = {0};
        int failed = waitid(P_PID, (id_t)tracee->tid, &stop,
                            WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL);
        if (!failed && stop.si_pid && stop.si_code == CLD_TRAPPED) {
            tracee->stopped = true;
            tracee->signal = stop.si_status >> 8 ? 0 : stop.si_status;
            return take_registers(tracee->tid, roots) ? 0 : ESRCH;
        }
        if (!failed && !stop.si_pid && mp_monotonic_now() >= deadline)
            return ETIMEDOUT;
        /* The end of a main thread is not reported while others live. */
        if (failed || stop.si_pid ||
            (sigtimedwait(&news, NULL, &(struct timespec){.tv_nsec = NAP_NS}) < 0 &&
             has_ended((uint32_t)tracee->tid))) {
            waitpid(tracee->tid, NULL, WNOHANG | __WALL);
            tracee->gone = true;
            return 0;
        }
    }
}

static int interrupt(mp_tracees *tracees, pid_t tid)
{
    if (!MP_RESERVE(NULL, *tracees, tracees->count + 1))
        return ENOMEM;
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0)
        return has_ended((uint32_t)tid) ? 0 : EPERM;
    ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
    tracees->items[tracees->count++] = (mp_tracee){.tid = tid};
    return 0;
}

/* The most exposed come last, and are released first. */
static int interrupt_new_threads(mp_tracees *tracees, pid_t pid, pid_t spared)
{
    MP_VECTOR(pid_t) found[MP_EXPOSED_TO_CHILDREN + 1] = {0};
    DIR *threads = open_threads((uint32_t)pid);
    int error = threads ? 0 : ESRCH;
    for (pid_t tid; !error && (tid = next_thread(threads));) {
        bool is_new = tid != spared;
        for (size_t i = 0; is_new && i < tracees->count; i++)
            is_new = tracees->items[i].tid != tid;
        mp_exposure rank = is_new ? mp_thread_exposure((uint32_t)pid, (uint32_t)tid) : 0;
        if (is_new && !MP_PUSH(NULL, found[rank], tid))
            error = ENOMEM;
    }
    if (threads)
        closedir(threads);
    for (size_t rank = 0; rank <= MP_EXPOSED_TO_CHILDREN; rank++) {
        for (size_t i = 0; !error && i < found[rank].count; i++)
            error = interrupt(tracees, found[rank].items[i]);
        MP_CLEAR(NULL, found[rank]);
    }
    return error;
}

/* Until a listing shows no new thread, since one that was still running may have started another.
 */
int mp_threads_stop(mp_tracees *tracees, pid_t pid, pid_t spared, uint64_t deadline,
                    mp_thread_list *roots)
{
    if (!CAN_TRACE || !survives_ptrace())
        return EPERM;
    for (size_t next = 0;;) {
        int error = interrupt_new_threads(tracees, pid, spared);
        if (error || next == tracees->count)
            return error;
        for (; next < tracees->count; next++) {
            if (!MP_RESERVE(NULL, *roots, roots->count + 1))
                return ENOMEM;
            error = await_stop(&tracees->items[next], deadline, &roots->items[roots->count]);
            if (error)
                return error;
            roots->count += tracees->items[next].stopped;
        }
    }
}

bool mp_thread_stop_again(mp_tracee *tracee, uint64_t deadline)
{
    mp_thread_roots unused;
    tracee->stopped = false;
    ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    return await_stop(tracee, deadline, &unused) == 0 && tracee->stopped;
}

/* The program's own locks are private futexes, and the tail's word is a shared one. */
static bool waits_for_program(uint32_t tid)
{
    mp_system_call call;
    return mp_thread_peek((pid_t)tid, &call) && call.was_blocked &&
           (call.number != SYS_futex || (int)call.arguments[1] != FUTEX_WAIT);
}

void mp_threads_await_exit(const mp_tracees *tracees, uint32_t exiting)
{
    while (tracees->count && !has_ended(exiting) && !waits_for_program(exiting))
        nanosleep(&(struct timespec){.tv_nsec = EXIT_NAP_NS}, NULL);
}

/* A thread that has not stopped yet may still have a call to be made again, so it is waited for,
 * after the others. */
void mp_threads_release(mp_tracees *tracees)
{
    for (uint64_t deadline = 0, pass = 0; pass < 2; pass++) {
        for (size_t i = tracees->count; i--;) {
            mp_tracee *tracee = &tracees->items[i];
            mp_thread_roots unused;
            if (!tracee->stopped && !tracee->gone)
                await_stop(tracee, deadline, &unused);
            if (tracee->stopped && !tracee->gone &&
                ptrace(PTRACE_DETACH, tracee->tid, NULL, (void *)(long)tracee->signal) != 0)
                waitpid(tracee->tid, NULL, WNOHANG | __WALL);
            tracee->gone |= tracee->stopped;
        }
        deadline = mp_monotonic_now() + PATIENCE_NS;
    }
    MP_CLEAR(NULL, *tracees);
}
