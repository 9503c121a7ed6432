/* A worker reads a wait while it may be ending. At worst it gets a line that waited a moment ago,
 * since the record of a module is never unmapped. */
#include "capture/stacks/python/waits.h"

#include "capture/stacks/definitions.h"
#include "capture/stacks/shortcuts.h"
#include "lib/base/paths.h"

#include <sys/auxv.h>

enum { WAITS = 64 }; /* the bits of mp_host.waits */

typedef struct {
    _Atomic uint64_t stack; /* its id, and above that the serial of the definitions; 0 if unused */
    _Atomic uint64_t order;
    _Atomic(const mp_loaded_module *) module;
} wait_record;

static wait_record waits[WAITS];
static _Atomic uint64_t waits_begun;
static _Thread_local uint8_t own_wait; /* its index, plus 1 */

#define FOR_EACH_WAIT(each)                                     \
    for (uint64_t left = mp_host.waits; left; left &= left - 1) \
        for (wait_record * (each) = &waits[__builtin_ctzll(left)]; each; (each) = NULL)

/* Python's own modules wait for sockets, files and locks, though ctypes may call anything. All the
 * threads of a program belong to its executable, so a call from there says nothing of them. */
bool mp_may_have_workers(const mp_loaded_module *module)
{
    static _Thread_local uint32_t latest;
    static _Thread_local bool verdict;
    if (module->serial != latest) {
        latest = module->serial;
        verdict = (uintptr_t)module->object.segments != getauxval(AT_PHDR) &&
                  (!strstr(module->path, "/lib-dynload/") || strstr(module->path, "/_ctypes."));
    }
    return verdict;
}

void mp_wait_begin(uint32_t stack, const mp_loaded_module *module)
{
    uint64_t taken = mp_host.waits;
    do {
        if (!~taken)
            return;
    } while (!atomic_compare_exchange_weak(&mp_host.waits, &taken, taken | (taken + 1)));
    int index = __builtin_ctzll(~taken);
    own_wait = (uint8_t)(index + 1);
    atomic_store_explicit(&waits[index].module, module, memory_order_relaxed);
    atomic_store_explicit(&waits[index].order, ++waits_begun, memory_order_relaxed);
    atomic_store_explicit(&waits[index].stack, (uint64_t)mp_definitions_serial << 32 | stack,
                          memory_order_release);
}

bool mp_thread_waits(void)
{
    return own_wait;
}

void mp_wait_end(void)
{
    if (!own_wait)
        return;
    unsigned index = own_wait - 1u;
    own_wait = 0;
    atomic_store_explicit(&waits[index].stack, 0, memory_order_relaxed);
    mp_host.waits &= ~((uint64_t)1 << index);
}

uint64_t mp_waits_digest(uint64_t digest)
{
    uint64_t latest = 0, latest_stack = 0;
    FOR_EACH_WAIT(each)
    {
        uint64_t stack = each->stack, order = each->order;
        digest = mp_digest(digest, stack + (uintptr_t)each->module);
        if (order > latest) {
            latest = order;
            latest_stack = stack;
        }
    }
    return mp_digest(digest, latest_stack);
}

static bool uses(const mp_loaded_module *user, const mp_loaded_module *library)
{
    if (user == library || library->dlsym_caller == user->serial)
        return true;
    for (size_t i = 0; i < MP_MAX_NEEDED; i++)
        if (user->needed[i] && user->needed[i] == library->name_hash)
            return true;
    return false;
}

/* Of several, the latest to begin: the others may be idle, as a server's loop is. */
static uint32_t stack_that_uses(const mp_loaded_module *library)
{
    uint64_t latest = 0;
    uint32_t found = 0;
    FOR_EACH_WAIT(each)
    {
        uint64_t stack = each->stack, order = each->order;
        if (stack >> 32 == mp_definitions_serial && (uint32_t)stack && order > latest &&
            uses(each->module, library)) {
            latest = order;
            found = (uint32_t)stack;
        }
    }
    return found;
}

static bool only_starts_threads(const mp_loaded_module *module)
{
    static const char *const names[] = {"libc.", "libc-", "libpthread", "libstdc++.", "libc++."};
    const char *name = mp_base_name(module->path);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (strncmp(name, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

/* The module that started the thread. */
static const mp_loaded_module *owner_of(const mp_trace *worker)
{
    for (size_t i = 0; i < worker->depth; i++) {
        const mp_loaded_module *module = mp_module_at(worker->frames[i].pc);
        if (!module || !only_starts_threads(module))
            return module;
    }
    return NULL;
}

/* A pool may serve several libraries, as OpenMP's does, so the innermost of its users is tried
 * first. A library that the pool calls, such as zlib, says nothing of whose work this is. */
uint32_t mp_waiting_stack(const mp_trace *worker)
{
    const mp_loaded_module *owner = worker->cut ? NULL : owner_of(worker), *tried = NULL;
    if (!owner || owner->is_python)
        return 0;
    uint32_t stack = 0;
    for (size_t i = worker->depth; i-- && !stack;) {
        uintptr_t pc = worker->frames[i].pc;
        if (tried && pc >= tried->start && pc < tried->end)
            continue;
        tried = mp_module_at(pc);
        if (tried && uses(tried, owner))
            stack = stack_that_uses(tried);
    }
    return stack;
}
