#include "capture/hooks/python.h"

#include "capture/hooks/hooks.h"
#include "capture/stacks/python/interpreter.h"
#include "lib/base/os.h"

/* PyMemAllocatorEx. */
typedef struct {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *old, size_t size);
    void (*free)(void *context, void *block);
} allocator;

enum { RAW_DOMAIN, MEMORY_DOMAIN, OBJECT_DOMAIN };

typedef struct {
    uint64_t until_sample;
    uint8_t busy;
} shield;

/* Whatever the allocator asks of malloc and mmap is the same memory again. So even under a call
 * that is skipped, it must be neither recorded nor counted towards the next sample. */
static inline shield raise_shield(void)
{
    shield before = {mp_thread.until_sample, mp_thread.busy};
    mp_thread.busy = MP_IN_CALL;
    return before;
}

static inline void *lower_shield(shield before, void *result)
{
    mp_thread.until_sample = before.until_sample;
    mp_thread.busy = before.busy;
    return result;
}

static inline void *real_malloc(const allocator *real, size_t size)
{
    shield before = raise_shield();
    return lower_shield(before, real->malloc(real->context, size));
}

static inline void *real_calloc(const allocator *real, size_t count, size_t size)
{
    shield before = raise_shield();
    return lower_shield(before, real->calloc(real->context, count, size));
}

static inline void *real_realloc(const allocator *real, void *old, size_t size)
{
    shield before = raise_shield();
    return lower_shield(before, real->realloc(real->context, old, size));
}

static inline void real_free(const allocator *real, void *block)
{
    uint8_t busy = mp_thread.busy;
    mp_thread.busy = MP_IN_CALL;
    real->free(real->context, block);
    mp_thread.busy = busy;
}

static void *hook_malloc(void *real, size_t size)
{
    MP_RETURN_ALLOCATED(MP_CALL_PY_MALLOC, size, real_malloc(real, size));
}

static void *hook_calloc(void *real, size_t count, size_t size)
{
    MP_RETURN_ALLOCATED(MP_CALL_PY_CALLOC, mp_product(count, size), real_calloc(real, count, size));
}

static void *hook_realloc(void *real, void *old, size_t size)
{
    MP_RETURN_RESIZED(MP_CALL_PY_REALLOC, old, size, real_realloc(real, old, size));
}

static void hook_free(void *real, void *block)
{
    MP_RELEASE(MP_CALL_PY_FREE, block, real_free(real, block));
}

void mp_python_trace_objects(const mp_loaded_module *library)
{
    typedef void accessor(int domain, allocator *functions);
    accessor *get = (accessor *)mp_module_export(library, "PyMem_GetAllocator", NULL);
    accessor *set = (accessor *)mp_module_export(library, "PyMem_SetAllocator", NULL);
    /* The raw domain is malloc, except that from 3.15 a free-threaded build uses its own arenas. */
    const mp_python_layout *layout = &mp_python.layout;
    int first = layout->free_threaded && layout->minor >= 15 ? RAW_DOMAIN : MEMORY_DOMAIN;
    for (int domain = first; get && set && domain <= OBJECT_DOMAIN; domain++) {
        allocator current;
        get(domain, &current);
        /* The hooks of an earlier run may still be there, even beneath another's. */
        allocator *real = current.malloc == hook_malloc ? NULL : mp_os_map(sizeof *real, -1);
        if (!real)
            continue;
        *real = current;
        set(domain, &(allocator){real, hook_malloc, hook_calloc, hook_realloc, hook_free});
    }
}
