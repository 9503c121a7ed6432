/* The ids of stacks in a process whose interpreter is running. The caller holds the lane that has
 * the cache. */
#ifndef MP_CAPTURE_PYTHON_IDS_H
#define MP_CAPTURE_PYTHON_IDS_H

#include "capture/stacks/cache.h"

/* Python frames alone. */
uint32_t mp_python_stack_id(mp_stack_cache *cache, const mp_registers *from);

/* Python frames among the native ones. */
uint32_t mp_mixed_stack_id(mp_stack_cache *cache, const mp_registers *from);

bool mp_is_in_python(mp_stack_cache *cache, const mp_registers *from);

#endif
