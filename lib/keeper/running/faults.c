#include "lib/keeper/running/faults.h"

#include "lib/base/os.h"
#include "lib/keeper/running/tasks.h"
#include "lib/keeper/running/unwinder.h"
#include "lib/tail/entry.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* The bits are perf's numbers of registers. A sample lists their values in that order. */
#ifdef __aarch64__
#define REGISTER_MASK (UINT64_C(15) << 29)
enum { FP_AT, LINK_AT, SP_AT, PC_AT, REGISTERS };
#else
#define REGISTER_MASK (UINT64_C(7) << 6)
enum { FP_AT, SP_AT, PC_AT, REGISTERS, LINK_AT = FP_AT };
#endif

enum {
    SAMPLE_PAGE_SIZE = 1 << 22, /* PERF_SAMPLE_DATA_PAGE_SIZE, of Linux 5.11 */
    SAMPLES_PER_SECOND = 1000,  /* of a thread's time, however fast it faults */
    STACK_BYTES = 8192,
    RING_BYTES = 512 << 10,
    LEAST_RING_BYTES = 64 << 10,
    MOST_THREADS = 32,
    MOST_RINGS = 64, /* of all processes */
    LOCKED_MEMORY_DIVISOR = 4,
    LEAST_FAULTS = 32,
    MOST_SILENT_RISE = 2 << 20
};

typedef struct {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t address, period, abi, registers[REGISTERS], stack_size;
    uint8_t stack[STACK_BYTES];
    uint64_t stack_used, page_size;
} fault_record;

typedef struct {
    uint32_t task, tid;
    bool is_listed;
    size_t size;
    uint64_t silent_rise;              /* of the process's RSS, since the thread's latest sample */
    struct perf_event_mmap_page *ring; /* which keeps the event alive with no descriptor */
} sampled_thread;

struct mp_fault_sampler {
    uint32_t process;
    bool renumbered;
    pid_t keeper; /* that mapped the rings */
    mp_copy_unwinder *unwinder;
    size_t count;
    sampled_thread threads[MOST_THREADS];
};

static size_t rings, ring_bytes;
static bool is_forbidden, lacks_page_sizes;

/* A thread can be named to the kernel only if /proc numbers it as the keeper does. */
mp_fault_sampler *mp_fault_sampler_new(const mp_sample_target *target)
{
    if (!MP_RAW_OFFSETS || is_forbidden || target->is_filtered ||
        mp_proc_id(target->pid) != target->pid)
        return NULL;
    mp_fault_sampler *s = calloc(1, sizeof *s);
    if (!s || !(s->unwinder = mp_copy_unwinder_new(target->definer))) {
        free(s);
        return NULL;
    }
    s->process = target->pid;
    s->renumbered = target->pid != target->own_pid;
    return s;
}

static size_t with_header(size_t size)
{
    return size + (size_t)getpagesize();
}

/* Rings count against the user's limit on locked memory, which the program may need for io_uring.
 * So they keep to a part of it, and get smaller as that fills. 0 if there is no room. */
static size_t next_ring_size(void)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    if (geteuid() != 0)
        getrlimit(RLIMIT_MEMLOCK, &limit);
    uint64_t allowed = limit.rlim_cur / LOCKED_MEMORY_DIVISOR;
    uint64_t left = allowed - MP_LOWER(ring_bytes, allowed);
    size_t size = RING_BYTES;
    while (size > LEAST_RING_BYTES && size > left / 4)
        size /= 2;
    return rings < MOST_RINGS && with_header(size) <= left ? size : 0;
}

static void forget(mp_fault_sampler *s, size_t index)
{
    ring_bytes -= with_header(s->threads[index].size);
    s->threads[index] = s->threads[--s->count];
    rings--;
}

static void let_go(mp_fault_sampler *s, size_t index)
{
    munmap(s->threads[index].ring, with_header(s->threads[index].size));
    forget(s, index);
}

/* A detached keeper is a forked copy, and a fork does not copy rings. */
static void notice_fork(mp_fault_sampler *s)
{
    pid_t self = getpid();
    while (s->keeper != self && s->count)
        forget(s, 0);
    s->keeper = self;
}

void mp_fault_sampler_free(mp_fault_sampler *s)
{
    if (!s)
        return;
    notice_fork(s);
    while (s->count)
        let_go(s, 0);
    mp_copy_unwinder_free(s->unwinder);
    free(s);
}

/* Minor faults are counted once they are served, when the size of their page is known. */
static int open_event(uint32_t task)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_PAGE_FAULTS_MIN,
                                    .sample_freq = SAMPLES_PER_SECOND,
                                    .freq = 1,
                                    .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_ADDR |
                                                   PERF_SAMPLE_PERIOD | PERF_SAMPLE_REGS_USER |
                                                   PERF_SAMPLE_STACK_USER |
                                                   (lacks_page_sizes ? 0 : SAMPLE_PAGE_SIZE),
                                    .sample_regs_user = REGISTER_MASK,
                                    .sample_stack_user = STACK_BYTES,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
    return (int)syscall(SYS_perf_event_open, &event, task, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

static void start_on(mp_fault_sampler *s, uint32_t task, size_t size)
{
    int fd = open_event(task);
    if (fd < 0 && errno == EINVAL && !lacks_page_sizes) {
        lacks_page_sizes = true;
        fd = open_event(task);
    }
    /* Trying the keeper itself shows whether all processes are refused, or only this one. */
    if (fd < 0 && errno != ESRCH && errno != EMFILE) {
        int own = open_event(0);
        is_forbidden = own < 0;
        mp_os_close(own);
    }
    for (; fd >= 0 && size >= LEAST_RING_BYTES; size /= 2) {
        void *ring = mmap(NULL, with_header(size), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (ring == MAP_FAILED)
            continue;
        uint32_t tid = s->renumbered ? mp_task_inner_id(s->process, task) : task;
        s->threads[s->count++] = (sampled_thread){task, tid, true, size, 0, ring};
        rings++;
        ring_bytes += with_header(size);
        break;
    }
    mp_os_close(fd);
}

static bool visit_thread(void *context, uint32_t task)
{
    mp_fault_sampler *s = context;
    for (size_t i = 0; i < s->count; i++)
        if (s->threads[i].task == task)
            return s->threads[i].is_listed = true;
    mp_task_stat stat;
    size_t size = s->count < MOST_THREADS ? next_ring_size() : 0;
    if (size && mp_task_read(s->process, task, &stat) &&
        (!stat.asleep || stat.faults >= LEAST_FAULTS))
        start_on(s, task, size);
    return !is_forbidden;
}

/* After a burst of faults the kernel skips hundreds before it shortens the period again. With huge
 * pages that is a gigabyte without a sample. A new event samples its first fault. */
static bool may_be_skipping(const sampled_thread *thread)
{
    return thread->ring->data_tail && thread->silent_rise >= MOST_SILENT_RISE;
}

void mp_fault_sampler_follow_threads(mp_fault_sampler *s, const mp_sample_target *target,
                                     uint64_t rise)
{
    if (is_forbidden)
        return;
    notice_fork(s);
    for (size_t i = 0; i < s->count; i++) {
        s->threads[i].is_listed = false;
        s->threads[i].silent_rise += rise;
    }
    if (s->count == 1 && s->threads[0].task == s->process && mp_tasks_count(s->process) == 1)
        s->threads[0].is_listed = true;
    else
        mp_tasks_visit(s->process, visit_thread, s);
    mp_fault_sampler_collect(s, target);
    for (size_t i = s->count; i--;) {
        sampled_thread thread = s->threads[i];
        if (thread.is_listed && !may_be_skipping(&thread))
            continue;
        let_go(s, i);
        if (thread.is_listed)
            start_on(s, thread.task, thread.size);
    }
}

static void copy_out(const sampled_thread *thread, uint64_t position, void *to, size_t size)
{
    const uint8_t *data = (const uint8_t *)thread->ring + getpagesize();
    size_t at = (size_t)(position % thread->size), first = MP_LOWER(size, thread->size - at);
    memcpy(to, data + at, first);
    memcpy((uint8_t *)to + first, data, size - first);
}

static void publish(mp_fault_sampler *s, const mp_sample_target *target, uint32_t tid,
                    const fault_record *fault)
{
    mp_stack_copy copy = {.pc = fault->registers[PC_AT],
                          .sp = fault->registers[SP_AT],
                          .fp = fault->registers[FP_AT],
                          .link = fault->registers[LINK_AT],
                          .data = fault->stack,
                          .size = (size_t)MP_LOWER(fault->stack_used, STACK_BYTES)};
    uint64_t page = MP_HIGHER(fault->page_size, (uint64_t)getpagesize());
    mp_entry entry = {.address = fault->address / page * page,
                      .size = fault->period * page,
                      .stack = mp_copy_unwind(s->unwinder, &copy),
                      .label = mp_label(tid, MP_EVENT_RUNNING, MP_RUNNING_FAULT)};
    if (entry.stack)
        target->publish(target->context, entry);
}

void mp_fault_sampler_collect(mp_fault_sampler *s, const mp_sample_target *target)
{
    size_t whole = sizeof(fault_record) - (lacks_page_sizes ? sizeof(uint64_t) : 0);
    notice_fork(s);
    for (size_t i = 0; i < s->count; i++) {
        sampled_thread *thread = &s->threads[i];
        uint64_t head = __atomic_load_n(&thread->ring->data_head, __ATOMIC_ACQUIRE);
        fault_record fault;
        fault.page_size = 0;
        for (uint64_t at = thread->ring->data_tail; at < head; at += fault.header.size) {
            copy_out(thread, at, &fault.header, sizeof fault.header);
            if (fault.header.type != PERF_RECORD_SAMPLE || fault.header.size != whole)
                continue;
            copy_out(thread, at, &fault, whole);
            thread->silent_rise = 0;
            if (mp_copy_unwinder_refresh(s->unwinder, target->proc_id, target->code_changes))
                publish(s, target, thread->tid, &fault);
        }
        __atomic_store_n(&thread->ring->data_tail, head, __ATOMIC_RELEASE);
    }
}
