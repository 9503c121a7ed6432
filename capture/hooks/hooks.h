/* The shapes that hooks have. They are macros since a hook must itself take its caller's
 * registers, and must end in a tail call when there is nothing to record. */
#ifndef MP_CAPTURE_HOOKS_H
#define MP_CAPTURE_HOOKS_H

#include "capture/hooks/allocators.h"
#include "capture/hooks/real.h"
#include "capture/session/events.h"

#define MP_HOOK __attribute__((visibility("default")))

#define MP_RETURN_ALLOCATED(call, size, real_call)                              \
    do {                                                                        \
        if (mp_skips_allocation(size, MP_CALLER) || !mp_enter(MP_CALLER, NULL)) \
            return real_call;                                                   \
        void *allocated = real_call;                                            \
        mp_leave_allocated(call, allocated, size, &MP_CALLER_REGISTERS());      \
        return allocated;                                                       \
    } while (0)

#define MP_RETURN_RESIZED(call, old, size, real_call)                                     \
    do {                                                                                  \
        if ((mp_skips_release(old, MP_CALLER) && mp_skips_allocation(size, MP_CALLER)) || \
            !mp_enter(MP_CALLER, old))                                                    \
            return real_call;                                                             \
        mp_pending pending;                                                               \
        mp_begin_resize(&pending, call, old);                                             \
        void *resized = real_call;                                                        \
        mp_leave_resized(&pending, call, resized, size, &MP_CALLER_REGISTERS());          \
        return resized;                                                                   \
    } while (0)

#define MP_RELEASE(call, block, real_call)                                                   \
    do {                                                                                     \
        if (mp_skips_release(block, MP_CALLER) || !(block) || !mp_enter(MP_CALLER, block)) { \
            real_call;                                                                       \
            break;                                                                           \
        }                                                                                    \
        mp_record_free(call, block);                                                         \
        real_call;                                                                           \
        mp_leave();                                                                          \
    } while (0)

/* As mp_enter, for a function that maps or unmaps. An allocator's arenas are left out, since they
 * would count its blocks twice. */
static inline bool mp_enter_mapping(uintptr_t caller)
{
    return mp_real_resolve_for(caller) && mp_host.skip != MP_SKIP_ALL && !mp_in_allocator(caller) &&
           !mp_in_side_allocator(caller) && mp_enter(caller, NULL);
}

/* As mp_leave_allocated, for a function that returns its error as posix_memalign does. */
static inline void mp_leave_aligned(mp_call call, int failure, void *const *block, size_t size,
                                    const mp_registers *from)
{
    int error = errno;
    errno = failure;
    mp_leave_allocated(call, failure ? NULL : *block, size, from);
    errno = error;
}

/* A product too large for memory is recorded as the largest size. */
static inline size_t mp_product(size_t count, size_t size)
{
    size_t product;
    return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

#endif
