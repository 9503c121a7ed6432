#include "capture/record/halt.h"

#include "capture/base/descriptors.h"
#include "capture/base/host.h"
#include "lib/base/clock.h"
#include "lib/base/os.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

enum {
    SET_ID_SIGNAL = 33,
    MOST_THREADS = 4096,
    PATIENCE_NS = 1000000000,
    /* The last flush of stdio could be waiting for the thread that is kept. */
    LONGEST_KEPT_SECONDS = 2,
    LEAST_KEPT_NS = 100000000
};

/* As the kernel has it. glibc's sigaction refuses this signal. */
typedef struct {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
} kernel_action;

static struct halted_threads {
    uint32_t count, tids[MOST_THREADS];
    atomic_bool stopped[MOST_THREADS];
    mp_thread_roots roots[MOST_THREADS];
} * halted;

static kernel_action glibc_action;
static _Atomic uint32_t is_over;

/* Returns whether a system call has failed because of the signal. */
static bool take_roots(mp_thread_roots *roots, const mcontext_t *context)
{
    roots->in_call = false;
    roots->thread_pointer = (uintptr_t)__builtin_thread_pointer();
#ifdef __x86_64__
    enum { LEGACY_SIZE = 512, SIZE_FIELD = 480, MAGIC_FIELD = 464, MAGIC = 0x46505853 };
    const greg_t *r = context->gregs;
    const uint32_t *vectors = (const uint32_t *)context->fpregs;
    size_t size = vectors[MAGIC_FIELD / 4] == MAGIC ? vectors[SIZE_FIELD / 4] : LEGACY_SIZE;
    memcpy(roots->general, r, (REG_RIP + 1) * sizeof *r);
    memcpy(roots->vectors, vectors, size < sizeof roots->vectors ? size : sizeof roots->vectors);
    roots->stack_pointer = (uint64_t)r[REG_RSP];
    /* The syscall instruction, of two bytes, leaves the address after it in rcx. */
    bool failed = r[REG_RAX] == -EINTR && r[REG_RCX] == r[REG_RIP];
    bool restarts =
        r[REG_RCX] == r[REG_RIP] + 2 && r[REG_RAX] != SYS_clone && r[REG_RAX] != SYS_clone3;
    roots->waiting_at = failed || restarts ? (uint64_t)r[REG_RIP] : 0;
    return failed;
#else
    memcpy(roots->general, context->regs, sizeof context->regs);
    memcpy(roots->vectors, context->__reserved, sizeof roots->vectors);
    roots->stack_pointer = context->sp;
    return (long)context->regs[0] == -EINTR;
#endif
}

static void on_signal(int number, siginfo_t *information, void *context)
{
    if (information->si_code != SI_QUEUE) {
        glibc_action.handler(number, information, context);
        return;
    }
    int error = errno;
    unsigned index = (unsigned)information->si_value.sival_int % MOST_THREADS;
    const ucontext_t *interrupted = context;
    bool failed = take_roots(&halted->roots[index], &interrupted->uc_mcontext);
    halted->stopped[index] = true;
    while (!is_over)
        syscall(SYS_futex, &is_over, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0);
    struct timespec kept = {failed ? LONGEST_KEPT_SECONDS : 0, LEAST_KEPT_NS};
    syscall(SYS_ppoll, NULL, 0L, &kept, NULL, 0L);
    errno = error;
}

/* glibc has installed its handler if it has started a thread, and ours borrows its way back. */
static bool install(void)
{
    if (syscall(SYS_rt_sigaction, SET_ID_SIGNAL, NULL, &glibc_action, sizeof(uint64_t)) != 0 ||
        !(glibc_action.flags & SA_SIGINFO))
        return false;
    kernel_action ours = {on_signal, glibc_action.flags | SA_RESTART | SA_ONSTACK,
                          glibc_action.restorer, UINT64_MAX};
    return syscall(SYS_rt_sigaction, SET_ID_SIGNAL, &ours, NULL, sizeof(uint64_t)) == 0;
}

static bool main_thread_has_ended(void)
{
    char text[128];
    mp_os_read_text("/proc/self/stat", text, sizeof text);
    const char *name_end = strrchr(text, ')');
    return name_end && name_end[1] && name_end[2] == 'Z';
}

/* Sends the signal, once. */
static bool has_stopped(uint32_t tid)
{
    for (uint32_t i = 0; i < halted->count; i++)
        if (halted->tids[i] == tid)
            return halted->stopped[i];
    if (halted->count < MOST_THREADS) {
        siginfo_t information = {.si_signo = SET_ID_SIGNAL, .si_code = SI_QUEUE};
        information.si_value.sival_int = (int)halted->count;
        halted->roots[halted->count].in_call = true; /* in case it ends instead */
        halted->tids[halted->count++] = tid;
        syscall(SYS_rt_tgsigqueueinfo, mp_host.pid, tid, SET_ID_SIGNAL, &information);
    }
    return false;
}

/* The caller must be in the listing, or else /proc numbers threads in another way. */
static bool all_have_stopped(uint32_t own_tid)
{
    _Alignas(struct dirent64) char entries[1024];
    int fd = mp_os_open("/proc/self/task", O_RDONLY | O_DIRECTORY, 0);
    bool all = true, saw_self = false;
    for (long size; (size = syscall(SYS_getdents64, fd, entries, sizeof entries)) > 0;) {
        for (const char *at = entries; at < entries + size;) {
            const struct dirent64 *entry = (const struct dirent64 *)at;
            uint32_t tid = (uint32_t)mp_parse_decimal(entry->d_name, NULL);
            saw_self |= tid == own_tid;
            if (tid && tid != own_tid && !(tid == mp_host.pid && main_thread_has_ended()))
                all &= has_stopped(tid);
            at += entry->d_reclen;
        }
    }
    mp_os_close(fd);
    return all && saw_self;
}

void mp_halt_threads(mp_search_facts *facts)
{
    if (halted || !(halted = mp_os_map(sizeof *halted, -1)) || !install())
        return;
    uint32_t own_tid = (uint32_t)syscall(SYS_gettid);
    uint64_t deadline = mp_monotonic_now() + PATIENCE_NS;
    /* Twice, since the last to stop may have started a thread that a listing had passed. */
    for (unsigned attempt = 0, in_a_row = 0; mp_monotonic_now() < deadline; attempt++) {
        mp_descriptors_lock();
        in_a_row = all_have_stopped(own_tid) ? in_a_row + 1 : 0;
        mp_descriptors_unlock();
        if (in_a_row == 2) {
            facts->halted = (uintptr_t)halted->roots;
            facts->halted_count = halted->count;
            return;
        }
        mp_back_off(attempt);
    }
}

void mp_halt_end(void)
{
    if (halted && !atomic_exchange(&is_over, true))
        syscall(SYS_futex, &is_over, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
