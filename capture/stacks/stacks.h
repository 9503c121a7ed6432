/* Turns the calling thread's stack into a stack id. */
#ifndef MP_CAPTURE_STACKS_H
#define MP_CAPTURE_STACKS_H

#include "capture/stacks/cache.h"

/* For another thread or another stream. */
void mp_stack_cache_forget(mp_stack_cache *cache);

/* The caller holds the lane that has this cache. */
uint32_t mp_stack_id(mp_stack_cache *cache, const mp_registers *from);

/* The same, but 0 unless the thread has Python frames. The interpreter is running. */
uint32_t mp_stack_id_if_in_python(mp_stack_cache *cache, const mp_registers *from);

#endif
