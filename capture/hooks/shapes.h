/* The shapes that hooks have. They are macros since a hook must itself take its caller's
 * registers, and must end in a tail call when there is nothing to record. */
#ifndef MP_CAPTURE_SHAPES_H
#define MP_CAPTURE_SHAPES_H

#include "capture/session/events.h"

/* These two are for a call that is not skipped. */
#define MP_RECORD_ALLOCATED_VIA(enter, call, size, real_call)              \
    do {                                                                   \
        if (!enter(MP_CALLER, NULL))                                       \
            return real_call;                                              \
        void *allocated = real_call;                                       \
        mp_leave_allocated(call, allocated, size, &MP_CALLER_REGISTERS()); \
        return allocated;                                                  \
    } while (0)

#define MP_RECORD_RESIZED_VIA(enter, call, old, size, real_call)                 \
    do {                                                                         \
        if (!enter(MP_CALLER, old))                                              \
            return real_call;                                                    \
        mp_pending pending;                                                      \
        mp_begin_resize(&pending, call, old);                                    \
        void *resized = real_call;                                               \
        mp_leave_resized(&pending, call, resized, size, &MP_CALLER_REGISTERS()); \
        return resized;                                                          \
    } while (0)

#define MP_RETURN_ALLOCATED(call, size, real_call)                \
    do {                                                          \
        if (mp_skips_allocation(size, MP_CALLER))                 \
            return real_call;                                     \
        MP_RECORD_ALLOCATED_VIA(mp_enter, call, size, real_call); \
    } while (0)

#define MP_RETURN_RESIZED(call, old, size, real_call)                \
    do {                                                             \
        if (mp_skips_resize(old, size, MP_CALLER))                   \
            return real_call;                                        \
        MP_RECORD_RESIZED_VIA(mp_enter, call, old, size, real_call); \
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

typedef struct {
    uint64_t until_sample;
    mp_busy busy;
} mp_shield;

/* Whatever an allocator asks of malloc and mmap is the same memory again. So even under a call
 * that is skipped, it must be neither recorded nor counted towards the next sample. */
static inline mp_shield mp_raise_shield(void)
{
    mp_shield before = {mp_thread.until_sample, mp_busy_now()};
    mp_busy_set(MP_IN_CALL);
    return before;
}

static inline void *mp_lower_shield(mp_shield before, void *result)
{
    mp_thread.until_sample = before.until_sample;
    mp_busy_set(before.busy);
    return result;
}

/* A product too large for memory is recorded as the largest size. */
static inline size_t mp_product(size_t count, size_t size)
{
    size_t product;
    return __builtin_mul_overflow(count, size, &product) ? SIZE_MAX : product;
}

/* As mp_leave_allocated, for a function that returns its error as posix_memalign does. */
#define MP_LEAVE_ALIGNED(call, failure, block, size)                                     \
    do {                                                                                 \
        int error = errno;                                                               \
        errno = failure;                                                                 \
        mp_leave_allocated(call, errno ? NULL : *(block), size, &MP_CALLER_REGISTERS()); \
        errno = error;                                                                   \
    } while (0)

#endif
