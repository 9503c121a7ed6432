/* The C library's allocation functions. */
#include "capture/hooks/hooks.h"
#include "capture/hooks/loader.h"

#include <malloc.h>
#include <stdlib.h>

/* The loader allocates through malloc, calloc, realloc and free, which so learn of new libraries.
 */
static inline bool enter(uintptr_t caller, const void *released)
{
    return mp_enter_examining(caller, released, mp_examine_library);
}

/* Out of line, so that passing a call on costs no stack frame. As a tail call it has the hook's
 * caller for its own. */
static __attribute__((noinline)) void *record_malloc(size_t size)
{
    MP_RECORD_ALLOCATED_VIA(enter, MP_CALL_MALLOC, size, mp_real.malloc(size));
}

MP_HOOK void *malloc(size_t size)
{
    if (mp_skips_allocation(size, MP_CALLER))
        return mp_real.malloc(size);
    return record_malloc(size);
}

static inline __attribute__((always_inline)) void release(void *block, mp_call call,
                                                          uintptr_t caller)
{
    bool recording = block && enter(caller, block);
    if (recording)
        mp_record_free(call, block);
    mp_real.free(block);
    if (recording)
        mp_leave();
}

static __attribute__((noinline)) void record_free(void *block)
{
    release(block, MP_CALL_FREE, MP_CALLER);
}

MP_HOOK void free(void *block)
{
    if (mp_skips_release(block, MP_CALLER))
        mp_real.free(block);
    else
        record_free(block);
}

/* C23 lets the sized frees act as free, and older C libraries have neither. */
static void release_sized(void *block, mp_call call, uintptr_t caller)
{
    mp_real_resolve();
    if (mp_program_has_malloc)
        free(block);
    else if (mp_skips_release(block, caller))
        mp_real.free(block);
    else
        release(block, call, caller);
}

void free_sized(void *block, size_t size);
MP_HOOK void free_sized(void *block, size_t size)
{
    (void)size;
    release_sized(block, MP_CALL_FREE_SIZED, MP_CALLER);
}

void free_aligned_sized(void *block, size_t alignment, size_t size);
MP_HOOK void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment;
    (void)size;
    release_sized(block, MP_CALL_FREE_ALIGNED_SIZED, MP_CALLER);
}

static __attribute__((noinline)) void *record_calloc(size_t count, size_t size)
{
    MP_RECORD_ALLOCATED_VIA(enter, MP_CALL_CALLOC, mp_product(count, size),
                            mp_real.calloc(count, size));
}

MP_HOOK void *calloc(size_t count, size_t size)
{
    if (mp_skips_allocation(mp_product(count, size), MP_CALLER))
        return mp_real.calloc(count, size);
    return record_calloc(count, size);
}

static __attribute__((noinline)) void *record_realloc(void *old, size_t size)
{
    /* If this is the first allocation, the capture must have started before it is entered. */
    if (MP_UNLIKELY(!old))
        mp_real_resolve();
    MP_RECORD_RESIZED_VIA(enter, MP_CALL_REALLOC, old, size, mp_real.realloc(old, size));
}

MP_HOOK void *realloc(void *old, size_t size)
{
    if (mp_skips_resize(old, size, MP_CALLER))
        return mp_real.realloc(old, size);
    return record_realloc(old, size);
}

/* glibc's own calls realloc, which would count the bytes again, and which may be the program's. */
MP_HOOK void *reallocarray(void *old, size_t count, size_t size)
{
    size_t bytes = mp_product(count, size);
    mp_real_resolve();
    if (mp_program_has_malloc)
        return realloc(old, bytes); // NOLINT(clang-analyzer-optin.portability.UnixAPI)
    MP_RETURN_RESIZED(MP_CALL_REALLOCARRAY, old, bytes, mp_real.realloc(old, bytes));
}

MP_HOOK int posix_memalign(void **block, size_t alignment, size_t size)
{
    if (mp_skips_allocation(size, MP_CALLER) || !mp_enter(MP_CALLER, NULL))
        return MP_REAL_ALLOCATOR(posix_memalign)(block, alignment, size);
    int failure = MP_REAL_ALLOCATOR(posix_memalign)(block, alignment, size);
    MP_LEAVE_ALIGNED(MP_CALL_POSIX_MEMALIGN, failure, block, size);
    return failure;
}

MP_HOOK void *aligned_alloc(size_t alignment, size_t size)
{
    MP_RETURN_ALLOCATED(MP_CALL_ALIGNED_ALLOC, size,
                        MP_REAL_ALLOCATOR(aligned_alloc)(alignment, size));
}

MP_HOOK void *memalign(size_t alignment, size_t size)
{
    MP_RETURN_ALLOCATED(MP_CALL_MEMALIGN, size, MP_REAL_ALLOCATOR(memalign)(alignment, size));
}

MP_HOOK void *valloc(size_t size)
{
    MP_RETURN_ALLOCATED(MP_CALL_VALLOC, size, MP_REAL_ALLOCATOR(valloc)(size));
}

MP_HOOK void *pvalloc(size_t size)
{
    MP_RETURN_ALLOCATED(MP_CALL_PVALLOC, size, MP_REAL_ALLOCATOR(pvalloc)(size));
}
