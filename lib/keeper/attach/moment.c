#include "lib/keeper/attach/moment.h"

#include "lib/base/clock.h"
#include "lib/base/os.h"
#include "lib/keeper/attach/breakpoint.h"
#include "lib/keeper/attach/status.h"
#include "lib/keeper/death.h"
#include "lib/keeper/running/tasks.h"
#include "lib/symbols/binary.h"

#include <elfutils/libdwfl.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#if MP_RAW_OFFSETS

enum { MOST_FRAMES = 1024, MOST_REMEMBERED = 256, STACK_NEEDED = 48 << 10, REST_NS = 100000 };

enum { MOST_DENIALS = 8, MOST_MISSES = 8 };

/* Those of start_thread and clone, or of __libc_start_main, which _start calls. */
enum { MOST_FIRST_FRAMES = 3 };

/* How long threads are tried before more exposed ones are. */
enum { CHOOSINESS_NS = 120000000 };

typedef struct {
    const mp_layout *layout;
    mp_borrowed_thread *thread;
    Dwfl *unwinder;
    uint32_t pid;
    mp_exposure accepted;
    bool only_sleepers, has_tried;
    unsigned denials;
    int outcome; /* EAGAIN while the search goes on */

    uint8_t roles[MOST_FRAMES]; /* the innermost first */
    size_t depth;

    /* A thread that is nearly always inside the C library is awaited where it comes back out. */
    unsigned misses;
    pid_t awaited;
    int breakpoint;
    uint64_t way_out; /* of the latest stack: where it last left the program's code, or 0 */

    /* Sleepers that were found unfit. Stopping one again would only prolong its timeout. */
    mp_system_call unfit[MOST_REMEMBERED];
    size_t unfit_count;
} moment_search;

static int find_elf(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                    char **file_name, Elf **elf)
{
    const mp_layout *layout = *context;
    const mp_mapped_object *object = mp_layout_object_at(layout, base);
    char path[MP_PROC_PATH_MAX + PATH_MAX];
    int cause;
    snprintf(path, sizeof path, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, layout->remote.pid, base,
             object->first_end);
    if ((*elf = mp_open_elf(path, &cause)))
        return -1;
    if (object == layout->program)
        mp_proc_path(path, layout->remote.pid, "exe");
    else
        snprintf(path, sizeof path, "/proc/%u/root%s", layout->remote.pid, name);
    if ((*elf = mp_open_elf(path, &cause)) || !strstr(name, " (deleted)"))
        return -1;
    /* It reads such a one from the process's memory. */
    return dwfl_linux_proc_find_elf(module, context, name, base, file_name, elf);
}

static int find_no_debug_file(Dwfl_Module *module, void **context, const char *name,
                              Dwarf_Addr base, const char *file_name, const char *link,
                              GElf_Word sum, char **found)
{
    (void)module, (void)context, (void)name, (void)base;
    (void)file_name, (void)link, (void)sum, (void)found;
    return -1;
}

static Dwfl *new_unwinder(const mp_layout *layout)
{
    static const Dwfl_Callbacks callbacks = {find_elf, find_no_debug_file, NULL, NULL};
    Dwfl *unwinder = dwfl_begin(&callbacks);
    for (size_t i = 0; unwinder && i < layout->objects.count; i++) {
        const mp_mapped_object *object = &layout->objects.items[i];
        Dwfl_Module *module = object->has_code ? dwfl_report_module(unwinder, object->path,
                                                                    object->start, object->end)
                                               : NULL;
        void **context;
        if (module && dwfl_module_info(module, &context, NULL, NULL, NULL, NULL, NULL, NULL))
            *context = (void *)layout;
    }
    if (!unwinder || dwfl_report_end(unwinder, NULL, NULL) != 0 ||
        dwfl_linux_proc_attach(unwinder, (pid_t)layout->remote.pid, true) != 0) {
        dwfl_end(unwinder);
        return NULL;
    }
    /* Now, and not while a thread waits. */
    Dwarf_Addr bias;
    dwfl_module_eh_cfi(dwfl_addrmodule(unwinder, layout->c_library->start), &bias);
    dwfl_module_eh_cfi(dwfl_addrmodule(unwinder, layout->program->start), &bias);
    return unwinder;
}

static int note_frame(Dwfl_Frame *frame, void *context)
{
    moment_search *search = context;
    Dwarf_Addr pc;
    if (!dwfl_frame_pc(frame, &pc, NULL))
        return DWARF_CB_ABORT;
    search->roles[search->depth] = (uint8_t)mp_layout_role_at(search->layout, pc - !!search->depth);
    if (!search->way_out && search->depth && search->roles[search->depth] == MP_CODE_PROGRAM &&
        search->roles[search->depth - 1] == MP_CODE_C_LIBRARY)
        search->way_out = pc;
    return ++search->depth < MOST_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

/* The C library's locks, those of malloc among them, wait while their word is 2. */
static bool waits_for_lock(const mp_system_call *call)
{
    return call->number == SYS_futex && (int)(call->arguments[1] & 0x7f) == FUTEX_WAIT &&
           (int)call->arguments[2] == 2;
}

/* dlopen and its kin take that lock before they do anything, so its waiters hold no other. It is
 * the first of the recursive locks that lie side by side in the loader's data. */
static bool waits_for_loader(const mp_layout *layout, const mp_system_call *call)
{
    pthread_mutex_t locks[3];
    return waits_for_lock(call) &&
           mp_layout_object_at(layout, call->arguments[0]) == layout->loader &&
           mp_remote_read(&layout->remote, call->arguments[0] - sizeof(pthread_mutex_t), locks,
                          sizeof locks) &&
           locks[0].__data.__kind != PTHREAD_MUTEX_RECURSIVE_NP &&
           locks[1].__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP &&
           locks[2].__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP;
}

static size_t skip_roles(const moment_search *search, size_t frame, unsigned roles)
{
    while (frame < search->depth && roles >> search->roles[frame] & 1)
        frame++;
    return frame;
}

static bool is_on_main_stack(const mp_layout *layout, uint64_t sp)
{
    return sp >= layout->stack_start && sp < layout->stack_end;
}

static bool has_stack_room(const mp_layout *layout, uint64_t sp)
{
    char room[STACK_NEEDED];
    return mp_remote_read(&layout->remote, sp - sizeof room, room, sizeof room);
}

static bool has_safe_stack(const moment_search *search)
{
    const mp_system_call *call = &search->thread->call;
    bool at_loader = call->was_blocked && waits_for_loader(search->layout, call);
    bool is_idle = at_loader || (call->was_blocked && !waits_for_lock(call));
    bool awaits_child = is_idle && (call->number == SYS_wait4 || call->number == SYS_waitid);
    size_t inner = skip_roles(search, 0,
                              1u << MP_CODE_C_LIBRARY | (unsigned)at_loader << MP_CODE_LOADER |
                                  (unsigned)awaits_child << MP_CODE_HOOKS);
    /* A system call that returns straight to the program leaves the C library nothing to finish. */
    if (inner && !is_idle && (inner > 1 || call->number < 0 || call->was_blocked))
        return false;
    size_t outer = skip_roles(
        search, inner, 1u << MP_CODE_PROGRAM | (unsigned)is_idle << MP_CODE_PROGRAM_WITH_MALLOC);
    /* Any other frame of the C library is a callback's caller, or a signal's. */
    size_t end = skip_roles(search, outer, 1u << MP_CODE_C_LIBRARY);
    bool reaches_start =
        end > outer && end - outer <= MOST_FIRST_FRAMES && end + 1 >= search->depth;
    uint64_t sp = search->thread->context.sp;
    /* A stack that cannot be followed to its start may be a coroutine's, with no room beneath. */
    if (is_on_main_stack(search->layout, sp))
        return reaches_start || (outer == search->depth && outer > inner);
    return reaches_start && has_stack_room(search->layout, sp);
}

bool mp_thread_works_alone(const mp_borrowed_thread *thread)
{
    return thread->is_of_stopped_process || mp_status_number((uint32_t)thread->tid, "Threads") == 1;
}

/* Its holder may be stopped, or may have been left behind by a fork, and then never lets go. */
static bool is_loader_locked(const mp_layout *layout)
{
    enum { MOST_WORDS = 1024 };
    uint64_t words[MOST_WORDS], start = mp_layout_export(layout, layout->loader, "_rtld_global");
    size_t size = start ? MP_LOWER(layout->loader->end - start, sizeof words) : 0;
    if (!mp_remote_read(&layout->remote, start, words, size))
        return false;
    for (size_t at = 0; at + sizeof(pthread_mutex_t) <= size; at += sizeof *words) {
        pthread_mutex_t lock;
        memcpy(&lock, (char *)words + at, sizeof lock);
        if (lock.__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP && lock.__data.__owner > 0 &&
            lock.__data.__nusers == 1 && !lock.__data.__list.__prev && !lock.__data.__list.__next &&
            lock.__data.__count && (lock.__data.__lock == 1 || lock.__data.__lock == 2))
            return true;
    }
    return false;
}

static bool is_at_safe_point(moment_search *search)
{
    const mp_borrowed_thread *thread = search->thread;
    mp_code_role role = mp_layout_role_at(search->layout, thread->context.pc);
    bool is_hopeless = role != MP_CODE_PROGRAM && thread->call.number < 0;
    search->way_out = search->depth = 0;
    if (is_hopeless && search->misses++ < MOST_MISSES)
        return false;
    search->awaited = thread->tid;
    dwfl_getthread_frames(search->unwinder, thread->tid, note_frame, search);
    search->misses++;
    return !is_hopeless && has_safe_stack(search) &&
           !(mp_thread_works_alone(thread) && is_loader_locked(search->layout));
}

static bool is_known_unfit(const moment_search *search, const mp_system_call *call)
{
    for (size_t i = 0; i < MP_LOWER(search->unfit_count, MOST_REMEMBERED); i++)
        if (search->unfit[i].sp == call->sp && search->unfit[i].pc == call->pc &&
            search->unfit[i].arguments[0] == call->arguments[0])
            return true;
    return false;
}

static int stop_thread(moment_search *search, const mp_system_call *before)
{
    pid_t tid = search->thread->tid;
    mp_os_close(search->breakpoint);
    search->breakpoint = search->misses > MOST_MISSES && search->way_out &&
                                 search->awaited == tid && !before->was_blocked
                             ? mp_breakpoint_open(tid, search->way_out)
                             : -1;
    return mp_thread_stop_at(search->thread, before, search->breakpoint);
}

static bool try_thread(void *context, uint32_t tid)
{
    moment_search *search = context;
    mp_borrowed_thread *thread = search->thread;
    mp_system_call before;
    if (!mp_thread_peek((pid_t)tid, &before) || (search->only_sleepers && !before.was_blocked) ||
        (before.was_blocked && (mp_call_may_end_short(&before) || is_known_unfit(search, &before))))
        return true;
    if (mp_thread_exposure(search->pid, tid) > search->accepted)
        return true;
    search->has_tried = true;
    thread->tid = (pid_t)tid;
    int error = stop_thread(search, &before);
    if (!error && !mp_layout_is_current(search->layout)) {
        mp_thread_release(thread);
        search->outcome = ESRCH;
        return false;
    }
    if (!error && mp_thread_exposure(search->pid, tid) > search->accepted) {
        mp_thread_release(thread);
        return true;
    }
    if (!error && !is_at_safe_point(search)) {
        mp_thread_release(thread);
        if (thread->call.was_blocked)
            search->unfit[search->unfit_count++ % MOST_REMEMBERED] = thread->call;
        error = EAGAIN;
    }
    /* A thread that is ending refuses too, as does one that a search is holding for a moment. */
    if (error == ESRCH || (error == EPERM && (mp_status_number(tid, "TracerPid") ||
                                              !mp_thread_peek((pid_t)tid, &before) ||
                                              search->denials++ < MOST_DENIALS)))
        error = EAGAIN;
    search->outcome = error == EAGAIN && mp_monotonic_now() > thread->deadline ? ETIMEDOUT : error;
    return search->outcome == EAGAIN;
}

/* Sleepers first, since a stop costs them nothing. */
static void try_all_threads(moment_search *search)
{
    search->has_tried = false;
    for (int pass = 0; pass < 2 && search->outcome == EAGAIN; pass++) {
        search->only_sleepers = pass == 0;
        mp_tasks_visit(search->pid, try_thread, search);
    }
}

/* A parent is so likely to get a signal that even a sleeper which is unfit now gets its time. */
static bool is_worth_waiting(const moment_search *search)
{
    return search->has_tried || (search->accepted == MP_EXPOSED_TO_KILL && search->unfit_count);
}

int mp_await_safe_moment(const mp_layout *layout, uint32_t pid, mp_borrowed_thread *thread)
{
    moment_search search = {layout,          thread, new_unwinder(layout), pid, .outcome = EAGAIN,
                            .breakpoint = -1};
    if (!search.unwinder)
        return ESRCH;
    for (uint64_t since = mp_monotonic_now(); try_all_threads(&search), search.outcome == EAGAIN;) {
        uint64_t now = mp_monotonic_now();
        if (mp_pid_has_ended(pid, -1) || now > thread->deadline) {
            search.outcome = now > thread->deadline ? ETIMEDOUT : ESRCH;
        } else if (search.accepted < MP_EXPOSED_TO_CHILDREN &&
                   (!is_worth_waiting(&search) || now > since + CHOOSINESS_NS)) {
            search.accepted++;
            since = now;
        } else {
            nanosleep(&(struct timespec){.tv_nsec = REST_NS}, NULL);
        }
    }
    mp_os_close(search.breakpoint);
    dwfl_end(search.unwinder);
    return search.outcome;
}

#endif
