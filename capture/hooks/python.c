#include "capture/hooks/python.h"

#include "capture/hooks/hook_table.h"
#include "capture/hooks/python_waits.h"
#include "capture/hooks/shapes.h"
#include "capture/session/visits.h"
#include "capture/stacks/definitions.h"
#include "capture/stacks/python/frames.h"
#include "capture/stacks/python/interpreter.h"
#include "lib/base/os.h"

#include <string.h>

/* PyMemAllocatorEx. */
typedef struct {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *old, size_t size);
    void (*free)(void *context, void *block);
} allocator;

enum { RAW_DOMAIN, MEMORY_DOMAIN, OBJECT_DOMAIN };

static inline void *real_malloc(const allocator *real, size_t size)
{
    mp_shield before = mp_raise_shield();
    return mp_lower_shield(before, real->malloc(real->context, size));
}

static inline void *real_calloc(const allocator *real, size_t count, size_t size)
{
    mp_shield before = mp_raise_shield();
    return mp_lower_shield(before, real->calloc(real->context, count, size));
}

static inline void *real_realloc(const allocator *real, void *old, size_t size)
{
    mp_shield before = mp_raise_shield();
    return mp_lower_shield(before, real->realloc(real->context, old, size));
}

static inline void real_free(const allocator *real, void *block)
{
    mp_busy busy = mp_busy_now();
    mp_busy_set(MP_IN_CALL);
    real->free(real->context, block);
    mp_busy_set(busy);
}

static __attribute__((noinline)) void *hook_malloc(void *real, size_t size)
{
    MP_RETURN_ALLOCATED(MP_CALL_PY_MALLOC, size, real_malloc(real, size));
}

static __attribute__((noinline)) void *hook_calloc(void *real, size_t count, size_t size)
{
    MP_RETURN_ALLOCATED(MP_CALL_PY_CALLOC, mp_product(count, size), real_calloc(real, count, size));
}

static __attribute__((noinline)) void *hook_realloc(void *real, void *old, size_t size)
{
    MP_RETURN_RESIZED(MP_CALL_PY_REALLOC, old, size, real_realloc(real, old, size));
}

static __attribute__((noinline)) void hook_free(void *real, void *block)
{
    MP_RELEASE(MP_CALL_PY_FREE, block, real_free(real, block));
}

/* Whether an object is small and no sample falls on it, in which case its bytes are counted off. In
 * any other mode than recording, the full hook may have a stream to open. */
static inline bool passes_over(size_t size)
{
    return MP_LIKELY(size <= MP_SMALL_OBJECT && mp_mode_now() == MP_MODE_RECORDING) &&
           mp_passes_unsampled(size);
}

/* A failure is recorded even if its object would not have been. */
#define RETURN_UNSAMPLED(call, size, real_call)                             \
    do {                                                                    \
        void *object = real_call;                                           \
        if (MP_UNLIKELY(!object) && mp_enter(MP_CALLER, NULL))              \
            mp_record_allocation(call, NULL, size, &MP_CALLER_REGISTERS()); \
        return object;                                                      \
    } while (0)

/* These four go on to the full hooks by a tail call, which leaves those the same caller. */
static void *sampling_malloc(void *real, size_t size)
{
    if (!passes_over(size))
        return hook_malloc(real, size);
    RETURN_UNSAMPLED(MP_CALL_PY_MALLOC, size, real_malloc(real, size));
}

static void *sampling_calloc(void *real, size_t count, size_t size)
{
    if (!passes_over(mp_product(count, size)))
        return hook_calloc(real, count, size);
    RETURN_UNSAMPLED(MP_CALL_PY_CALLOC, count * size, real_calloc(real, count, size));
}

static void *sampling_realloc(void *real, void *old, size_t size)
{
    if (mp_may_be_sampled(old) || !passes_over(size))
        return hook_realloc(real, old, size);
    RETURN_UNSAMPLED(MP_CALL_PY_REALLOC, size, real_realloc(real, old, size));
}

static void sampling_free(void *real, void *block)
{
    if (MP_UNLIKELY(mp_may_be_sampled(block))) {
        hook_free(real, block);
        return;
    }
    /* Any free may give back an arena, from under another thread's walk. */
    if (!mp_alone() && !mp_busy_now())
        mp_watch_for_python_shutdown();
    real_free(real, block);
}

typedef void accessor(int domain, allocator *functions);

/* While other threads run, a caller may see any mix of the old and the new fields. So the hooks of
 * an attached process leave the context as it is, and each domain has functions of its own. */
static struct {
    allocator real, hooks;
    bool is_hooked;
} domains[OBJECT_DOMAIN + 1];

#define DEFINE_DOMAIN(domain)                                                    \
    static void *domain##_malloc(void *unused, size_t size)                      \
    {                                                                            \
        (void)unused;                                                            \
        return domains[domain].hooks.malloc(&domains[domain].real, size);        \
    }                                                                            \
    static void *domain##_calloc(void *unused, size_t count, size_t size)        \
    {                                                                            \
        (void)unused;                                                            \
        return domains[domain].hooks.calloc(&domains[domain].real, count, size); \
    }                                                                            \
    static void *domain##_realloc(void *unused, void *old, size_t size)          \
    {                                                                            \
        (void)unused;                                                            \
        return domains[domain].hooks.realloc(&domains[domain].real, old, size);  \
    }                                                                            \
    static void domain##_free(void *unused, void *block)                         \
    {                                                                            \
        (void)unused;                                                            \
        domains[domain].hooks.free(&domains[domain].real, block);                \
    }
DEFINE_DOMAIN(RAW_DOMAIN)
DEFINE_DOMAIN(MEMORY_DOMAIN)
DEFINE_DOMAIN(OBJECT_DOMAIN)

#define LIST_DOMAIN(domain)                                                     \
    {                                                                           \
        NULL, domain##_malloc, domain##_calloc, domain##_realloc, domain##_free \
    }
static const allocator domain_hooks[] = {LIST_DOMAIN(RAW_DOMAIN), LIST_DOMAIN(MEMORY_DOMAIN),
                                         LIST_DOMAIN(OBJECT_DOMAIN)};

static void trace_domain_in_use(int domain, allocator current, allocator hooks, accessor *set)
{
    domains[domain].hooks = hooks;
    /* Such as tracemalloc may have come on top of the last ones, which then had to stay. */
    if (domains[domain].is_hooked && current.malloc != domains[domain].real.malloc)
        return;
    domains[domain].real = current;
    domains[domain].is_hooked = true;
    allocator own = domain_hooks[domain];
    own.context = current.context;
    atomic_thread_fence(memory_order_seq_cst);
    set(domain, &own);
}

static void stop_tracing_objects(void)
{
    accessor *get = (accessor *)mp_python_export("PyMem_GetAllocator");
    accessor *set = (accessor *)mp_python_export("PyMem_SetAllocator");
    for (int domain = RAW_DOMAIN; get && set && domain <= OBJECT_DOMAIN; domain++) {
        allocator current;
        get(domain, &current);
        if (current.malloc == domain_hooks[domain].malloc) {
            set(domain, &domains[domain].real);
            domains[domain].is_hooked = false;
        }
    }
}

/* Unless the process is attached to, the interpreter is starting, and has no other thread yet. */
static void trace_objects(void)
{
    accessor *get = (accessor *)mp_python_export("PyMem_GetAllocator");
    accessor *set = (accessor *)mp_python_export("PyMem_SetAllocator");
    /* The raw domain is malloc, except that from 3.15 a free-threaded build uses its own arenas. */
    const mp_python_layout *layout = &mp_python.layout;
    int first = layout->free_threaded && layout->minor >= 15 ? RAW_DOMAIN : MEMORY_DOMAIN;
    allocator hooks = {NULL, hook_malloc, hook_calloc, hook_realloc, hook_free};
    if (mp_samples_only_objects())
        hooks =
            (allocator){NULL, sampling_malloc, sampling_calloc, sampling_realloc, sampling_free};
    for (int domain = first; get && set && domain <= OBJECT_DOMAIN; domain++) {
        allocator current;
        get(domain, &current);
        if (mp_is_late()) {
            trace_domain_in_use(domain, current, hooks, set);
            continue;
        }
        /* The hooks of an earlier run may still be there, even beneath another's. */
        allocator *real = current.malloc == hooks.malloc ? NULL : mp_os_map(sizeof *real, -1);
        if (!real)
            continue;
        *real = current;
        hooks.context = real;
        set(domain, &hooks);
    }
}

static bool identify(void)
{
    if (mp_python.identified)
        return true;
    bool known = mp_python_identify();
    if (known && mp_process.settings.python_stacks) {
        mp_python_watch_code();
        mp_hook_interpreter_lock();
    }
    return known;
}

/* Each stream gets the warning, since each may be read alone. */
static void note_unknown_version(void)
{
    static _Atomic uint32_t noted;
    uint32_t stream = mp_definitions_serial;
    if (mp_mode_now() != MP_MODE_RECORDING || noted == stream ||
        atomic_exchange(&noted, stream) == stream)
        return;
    char text[192];
    char *end = stpcpy(text, "this build of Python");
    for (int shift = 16; shift >= 0; shift -= 8)
        end =
            mp_put_decimal(stpcpy(end, shift == 16 ? " " : "."), mp_python.version >> shift & 0xff);
    stpcpy(end, " is not one that mp knows (CPython 3.8 to 3.15), so it has native stacks only, "
                "and its objects are not traced");
    mp_busy_scope scope = mp_busy_begin(MP_IDLE);
    mp_record_text(MP_EVENT_NOTE,
                   mp_process.settings.python_objects == MP_OBJECTS_ALL ? MP_NOTE_BLOCKS
                                                                        : MP_NOTE_REMARK,
                   text);
    mp_busy_end(scope);
}

/* Python has room for only 32 such functions. */
static bool awaits_finalisation;

static void after_finalisation(void)
{
    awaits_finalisation = false;
    mp_python_enter_phase(MP_PYTHON_AWAITED);
}

/* Start-up chooses the allocators before it makes an interpreter, and makes objects only after. */
static bool has_started(void)
{
    void *(*main_interpreter)(void) = (void *(*)(void))mp_python_export("PyInterpreterState_Main");
    return main_interpreter && main_interpreter() && !mp_python.is_finalizing();
}

static void begin_run(void)
{
    int (*at_exit)(void (*)(void)) = (int (*)(void (*)(void)))mp_python_export("Py_AtExit");
    if (at_exit && !awaits_finalisation)
        awaits_finalisation = at_exit(after_finalisation) == 0;
    if (mp_process.settings.python_objects)
        trace_objects();
    mp_python_forget_code();
    mp_python.walks_ended = false;
    mp_python_enter_phase(MP_PYTHON_RUNNING);
}

static atomic_bool has_left;

static void see_if_started(void)
{
    if (!mp_python_claim())
        return;
    if (!identify())
        mp_python_enter_phase(MP_PYTHON_UNKNOWN);
    else if (has_started())
        begin_run();
    else
        atomic_store(&mp_python.phase, MP_PYTHON_AWAITED);
}

void mp_python_attend(uintptr_t caller)
{
    mp_busy_scope scope = mp_busy_begin(MP_IN_CALL);
    /* A call that was on its way when the process was detached from must not hook it again. */
    if (mp_in_range(&mp_python.module, caller) && !has_left)
        see_if_started();
    if (mp_python_phase_now() == MP_PYTHON_UNKNOWN)
        note_unknown_version();
    mp_busy_end(scope);
}

void mp_python_start(void)
{
    if (!mp_lock_take(&mp_host.definitions_lock))
        return;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        const mp_loaded_module *module = mp_module_at((uintptr_t)map->l_ld);
        if (module)
            mp_python_note_module(module, true);
    }
    mp_lock_release(&mp_host.definitions_lock);
    /* Many programs link an interpreter that they never start, so wait only where it is needed. */
    if (mp_process.settings.python_objects || !mp_python_claim())
        return;
    if (identify())
        mp_python_enter_phase(MP_PYTHON_RUNNING);
    else
        mp_python_enter_phase(MP_PYTHON_UNKNOWN);
}

void mp_python_join(void)
{
    mp_python_start();
    see_if_started();
    has_left = false;
}

void mp_python_leave(void)
{
    has_left = true;
    if (!mp_python.identified)
        return;
    stop_tracing_objects();
    mp_python_stop_watching_code();
    mp_python.identified = false;
    mp_python_enter_phase(MP_PYTHON_AWAITED);
}
