#include "lib/keeper/attach/filters.h"

#include "lib/base/os.h"
#include "lib/keeper/attach/borrow.h"
#include "lib/keeper/attach/status.h"
#include "lib/keeper/running/tasks.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/ptrace.h>

#if MP_RAW_OFFSETS

#ifdef __x86_64__
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#define OLDER_CALLS(X) X(access) X(readlink) X(unlink)
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#define OLDER_CALLS(X)
#endif

/* Of the stub, of dlopen and pthread_create, and of the preload library. */
/* clang-format off */
#define NEEDED_CALLS(X) OLDER_CALLS(X) \
    X(memfd_create) X(mmap) X(munmap) X(mprotect) X(mremap) X(madvise) X(brk) X(getpid) X(gettid) \
    X(tgkill) X(rt_sigprocmask) X(rt_sigreturn) X(openat) X(close) X(read) X(pread64) X(pwrite64) \
    X(fstat) X(newfstatat) X(fstatfs) X(statfs) X(fcntl) X(flock) X(ioctl) X(ftruncate) \
    X(fallocate) X(faccessat) X(readlinkat) X(unlinkat) X(getdents64) X(getcwd) X(socket) \
    X(connect) X(getsockopt) X(sendmsg) X(recvmsg) X(ppoll) X(futex) X(sched_yield) \
    X(sched_getscheduler) X(clock_gettime) X(getrandom) X(getrusage) X(prlimit64) X(prctl) X(uname) \
    X(getppid) X(getuid) X(geteuid) X(getgid) X(getegid) X(munlock) X(rt_sigaction) X(set_robust_list)
/* clang-format on */

#define DESCRIBE(name) {#name, SYS_##name},
static const struct {
    const char *name;
    uint32_t number;
} needed[] = {NEEDED_CALLS(DESCRIBE)};

/* What the filter's accumulator may hold at an instruction. */
enum { HOLDS_NUMBER = 1, HOLDS_ARCHITECTURE = 2, HOLDS_UNKNOWN = 4 };

static bool is_harmless(const struct sock_filter *step)
{
    uint32_t action = step->k & SECCOMP_RET_ACTION_FULL;
    return BPF_RVAL(step->code) == BPF_K && action != SECCOMP_RET_KILL_PROCESS &&
           action >= SECCOMP_RET_ERRNO;
}

static bool jump_is_taken(const struct sock_filter *step, uint32_t value)
{
    switch (BPF_OP(step->code)) {
    case BPF_JEQ:
        return value == step->k;
    case BPF_JGT:
        return value > step->k;
    case BPF_JGE:
        return value >= step->k;
    default:
        return value & step->k;
    }
}

/* `next` is for the instruction after the jump. */
static void follow_jump(const struct sock_filter *step, uint8_t held, uint32_t number,
                        uint8_t *next)
{
    for (unsigned one = HOLDS_NUMBER; one <= HOLDS_UNKNOWN; one *= 2) {
        bool is_known = one != HOLDS_UNKNOWN && BPF_SRC(step->code) == BPF_K;
        bool taken = jump_is_taken(step, one == HOLDS_NUMBER ? number : OWN_ARCHITECTURE);
        next[step->jt] |= !is_known || taken ? (uint8_t)(held & one) : 0;
        next[step->jf] |= !is_known || !taken ? (uint8_t)(held & one) : 0;
    }
}

static uint8_t held_after(const struct sock_filter *step, uint8_t held)
{
    if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k <= offsetof(struct seccomp_data, arch))
        return step->k ? HOLDS_ARCHITECTURE : HOLDS_NUMBER;
    int kind = BPF_CLASS(step->code);
    return kind == BPF_LD || kind == BPF_ALU || kind == BPF_MISC ? HOLDS_UNKNOWN : held;
}

/* With any arguments. The kernel has checked that every jump goes forward, and stays inside. */
static bool may_kill(const struct sock_filter *program, size_t count, uint32_t number)
{
    uint8_t held[BPF_MAXINSNS + 1] = {HOLDS_UNKNOWN};
    for (size_t i = 0; i < count; i++) {
        const struct sock_filter *step = &program[i];
        if (!held[i])
            continue;
        if (BPF_CLASS(step->code) == BPF_RET && !is_harmless(step))
            return true;
        if (step->code == (BPF_JMP | BPF_JA))
            held[i + 1 + step->k] |= held[i];
        else if (BPF_CLASS(step->code) == BPF_JMP)
            follow_jump(step, held[i], number, &held[i + 1]);
        else if (BPF_CLASS(step->code) != BPF_RET)
            held[i + 1] |= held_after(step, held[i]);
    }
    return false;
}

typedef struct {
    mp_borrowed_thread thread;
    uint64_t judged_count; /* of the filters of a thread that was found harmless */
    mp_filter_verdict verdict;
    const char *call;
} filter_survey;

static mp_filter_verdict judge_stopped_thread(filter_survey *survey)
{
    struct sock_filter program[BPF_MAXINSNS];
    for (long index = 0;; index++) {
        long count = ptrace(PTRACE_SECCOMP_GET_FILTER, survey->thread.tid, index, program);
        if (count < 0)
            return index && errno == ENOENT ? MP_FILTERS_HARMLESS : MP_FILTERS_UNREADABLE;
        for (size_t i = 0; i < sizeof needed / sizeof *needed; i++) {
            survey->call = needed[i].name;
            if (may_kill(program, (size_t)count, needed[i].number))
                return MP_FILTERS_KILL;
        }
    }
}

bool mp_filters_allow(pid_t tid, const uint32_t *numbers, size_t count)
{
    struct sock_filter program[BPF_MAXINSNS];
    for (long index = 0;; index++) {
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, program);
        if (length < 0)
            return index && errno == ENOENT;
        for (size_t i = 0; i < count; i++)
            if (may_kill(program, (size_t)length, numbers[i]))
                return false;
    }
}

static bool judge_thread(void *context, uint32_t tid)
{
    filter_survey *survey = context;
    uint64_t mode = mp_status_number(tid, "Seccomp");
    if (mode == SECCOMP_MODE_STRICT)
        survey->verdict = MP_FILTERS_STRICT;
    if (mode != SECCOMP_MODE_FILTER)
        return !survey->verdict;
    uint64_t count = mp_status_number(tid, "Seccomp_filters");
    if (count && count == survey->judged_count)
        return true;
    int error = EAGAIN;
    survey->thread.tid = (pid_t)tid;
    for (mp_system_call before; error == EAGAIN; error = mp_thread_stop(&survey->thread, &before))
        mp_thread_peek((pid_t)tid, &before);
    if (error) {
        survey->verdict = error == ESRCH ? MP_FILTERS_HARMLESS : MP_FILTERS_UNREADABLE;
        return !survey->verdict;
    }
    survey->verdict = judge_stopped_thread(survey);
    survey->judged_count = count;
    mp_thread_release(&survey->thread);
    return !survey->verdict;
}

mp_filter_verdict mp_judge_filters(uint32_t pid, uint64_t deadline, const char **call)
{
    /* A process that has filters may read none. With as many as the other, it is taken to be in the
     * same container, whose filters let it do all this itself. */
    filter_survey survey = {.thread.deadline = deadline,
                            .judged_count = mp_status_number(0, "Seccomp_filters")};
    mp_tasks_visit(pid, judge_thread, &survey);
    *call = survey.call;
    return survey.verdict;
}

#endif
