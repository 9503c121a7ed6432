/* Picks allocations as if each byte had the same small chance, and remembers the picked blocks so
 * that only their frees are recorded.
 *
 * Either all blocks are sampled, at the interval that the user gave, or only small Python objects.
 * So a thread needs one count of the bytes until its next sample. */
#ifndef MP_CAPTURE_SAMPLING_H
#define MP_CAPTURE_SAMPLING_H

#include "capture/base/host.h"

enum { MP_FILTER_BITS = 18 };

/* The largest request that Python serves from its pools. */
enum { MP_SMALL_OBJECT = 512 };

static inline bool mp_samples_only_objects(void)
{
    return mp_process.settings.python_objects == MP_OBJECTS_SAMPLED &&
           !mp_process.settings.sample_interval;
}

/* How many sampled blocks hash to each element. One that reaches 255 stays there. */
extern MP_HIDDEN _Atomic uint8_t mp_sample_filter[1 << MP_FILTER_BITS];

/* With so small a factor an element covers about 120 bytes, and neighbouring blocks share a cache
 * line of the filter. It is odd, so that aligned blocks are spread too. */
static inline _Atomic uint8_t *mp_filter_for(uintptr_t address)
{
    return &mp_sample_filter[(uint32_t)address * 139 >> (32 - MP_FILTER_BITS)];
}

static inline bool mp_may_be_sampled(const void *block)
{
    return atomic_load_explicit(mp_filter_for((uintptr_t)block), memory_order_relaxed);
}

/* Counts the bytes off and returns true, if no sample falls among them. */
static inline bool mp_passes_unsampled(size_t size)
{
    uint64_t left;
    if (MP_UNLIKELY(__builtin_sub_overflow(mp_thread.until_sample, size, &left)))
        return false;
    mp_thread.until_sample = left;
    return true;
}

/* Decides for a block whose bytes have not been counted off, and remembers it if it is picked. */
bool mp_sampling_pick(uintptr_t address, size_t size);

/* Why a block is remembered. */
typedef enum { MP_NOT_PICKED, MP_PICKED_BY_CHANCE, MP_PICKED_FOR_SURE } mp_pick;

/* False if memory is short, which counts as a dropped event. */
bool mp_sampling_remember(uintptr_t address, mp_pick pick);

mp_pick mp_sampling_forget(uintptr_t address);

void mp_sampling_after_fork(void);

#endif
