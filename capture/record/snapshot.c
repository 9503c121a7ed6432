#include "capture/record/snapshot.h"

#include "lib/base/os.h"
#include "lib/session/presence.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/wait.h>

enum { STACK_SIZE = 16 << 10, UNSHARE_FIRST = 2, NAP_NS = 100000000, MOST_NAPS_UNHELD = 50 };

static _Atomic long own_child; /* a copy that is yet to be reaped */

/* A detour saves only the general registers. */
#ifdef __x86_64__
#define SPARES_VECTORS __attribute__((target("general-regs-only")))
#else
#define SPARES_VECTORS
#endif

/* For kernels without close_range. The limit on descriptors may be a billion, so this goes by the
 * size of their table. */
static void close_each_descriptor(void)
{
    char status[1024];
    mp_os_read_text("/proc/self/status", status, sizeof status);
    const char label[] = "\nFDSize:\t", *size = strstr(status, label);
    for (uint64_t fd = size ? mp_parse_decimal(size + sizeof label - 1, NULL) : FD_SETSIZE; fd--;)
        syscall(SYS_close, fd);
}

/* The descriptors are shared at first, since a copy of one would keep its socket open. */
static _Noreturn __attribute__((noinline)) void be_snapshot(uint32_t searcher)
{
    /* Or a copy that is slow to end would pass for a process of the run that lives on. */
    if (mp_presence_page)
        syscall(SYS_munmap, mp_presence_page, sizeof *mp_presence_page);
    syscall(SYS_prctl, PR_SET_PTRACER, (unsigned long)searcher, 0L, 0L, 0L);
    syscall(SYS_prctl, PR_SET_NAME, "mp-snapshot");
    struct pollfd end = {.fd = -1, .events = POLLIN};
    if (syscall(SYS_close_range, 0, ~0u, UNSHARE_FIRST) == 0)
        end.fd = (int)syscall(SYS_pidfd_open, searcher, 0);
    else if (syscall(SYS_unshare, CLONE_FILES) == 0)
        close_each_descriptor();
    /* If the two together run out of memory, this is the one to go. */
    int score = mp_os_open("/proc/self/oom_score_adj", O_WRONLY, 0);
    syscall(SYS_write, score, "1000", 4L);
    mp_os_close(score);
    for (int naps = 0;
         syscall(SYS_ppoll, &end, 1L, &(struct timespec){.tv_nsec = NAP_NS}, NULL, 0L) <= 0; naps++)
        if (searcher ? syscall(SYS_kill, searcher, 0) != 0 && errno == ESRCH
                     : naps == MOST_NAPS_UNHELD)
            break;
    for (;;)
        syscall(SYS_exit_group, 0);
}

typedef struct {
    uint32_t searcher;
    long pid;
} snapshot_order;

/* The copy's end sends its parent no signal, and no ordinary wait sees it. */
SPARES_VECTORS static int fork_snapshot(void *context)
{
    snapshot_order *order = context;
    order->pid = syscall(SYS_clone, (long)(CLONE_FILES | CLONE_UNTRACED), 0L, 0L, 0L, 0L);
    if (order->pid == 0)
        be_snapshot(order->searcher);
    return 0;
}

SPARES_VECTORS static bool adopts_orphans(void)
{
    int is_subreaper = 0;
    syscall(SYS_prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper, 0L, 0L, 0L);
    return is_subreaper || syscall(SYS_getpid) == 1;
}

SPARES_VECTORS void mp_snapshot_reap(void)
{
    long child = own_child;
    if (child && syscall(SYS_wait4, child, NULL, __WCLONE | WNOHANG, NULL) != 0)
        atomic_compare_exchange_strong(&own_child, &child, 0);
}

SPARES_VECTORS uint32_t mp_snapshot_take(uint32_t searcher)
{
    static _Alignas(16) char stack[STACK_SIZE];
    snapshot_order order = {searcher, 0};
    if (adopts_orphans()) {
        mp_snapshot_reap();
        fork_snapshot(&order);
        own_child = order.pid > 0 ? order.pid : 0;
    } else {
        int go_between = clone(fork_snapshot, stack + sizeof stack,
                               CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_UNTRACED, &order);
        if (go_between > 0)
            syscall(SYS_wait4, go_between, NULL, __WCLONE, NULL);
    }
    return order.pid > 0 ? (uint32_t)order.pid : 0;
}

#ifdef __x86_64__

__attribute__((used)) static struct {
    _Alignas(16) char stack[MP_DETOUR_STACK];
    mp_detour words;
} detour __asm__("mp_detour_area");

/* It starts with all signals blocked. None of its calls disturbs what the kernel has noted of a
 * call that it is to resume, as nanosleep would. */
__attribute__((used)) SPARES_VECTORS static void run_detour(void) __asm__("mp_detour_body");

SPARES_VECTORS static void run_detour(void)
{
    int error = errno;
    detour.words.snapshot = mp_snapshot_take((uint32_t)detour.words.searcher);
    errno = error;
    detour.words.is_idle = true;
    syscall(SYS_ppoll, NULL, 0L, &(struct timespec){.tv_nsec = NAP_NS}, NULL, 0L);
    detour.words.is_idle = false;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &detour.words.signal_mask, NULL, sizeof(uint64_t));
    errno = error;
}

_Static_assert(MP_DETOUR_STACK == 65536 && offsetof(mp_detour, resume_stack) == 8, "as used below");

void mp_detour_code(void) __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
        ".globl mp_detour_code\n"
        ".hidden mp_detour_code\n"
        ".type mp_detour_code, @function\n"
        "mp_detour_code:\n"
        "pushfq; push %rax; push %rcx; push %rdx; push %rsi; push %rdi\n"
        "push %r8; push %r9; push %r10; push %r11\n"
        "cld; call mp_detour_body\n"
        "pop %r11; pop %r10; pop %r9; pop %r8\n"
        "pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rax; popfq\n"
        "mov mp_detour_area+65544(%rip), %rsp\n"
        "jmp *mp_detour_area+65536(%rip)\n"
        ".size mp_detour_code, .-mp_detour_code\n"
        ".popsection");

void mp_snapshot_locate_detour(mp_search_facts *facts)
{
    facts->detour = (uintptr_t)&detour.words;
    facts->detour_code = (uintptr_t)mp_detour_code;
}

#else

void mp_snapshot_locate_detour(mp_search_facts *facts)
{
    facts->detour = 0;
}

#endif
