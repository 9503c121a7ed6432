/* Which stack memory a walk may read.
 *
 * A thread's own stack lasts as long as the thread, so its pages are probed once. Any other stack
 * (a coroutine's, a signal's) can be unmapped at any time, so its pages are probed in each walk. */
#ifndef MP_UNWIND_BOUNDS_H
#define MP_UNWIND_BOUNDS_H

#include "capture/stacks/native/frame.h"

/* Memory that stays readable during this walk. */
typedef struct {
    uintptr_t low, high;
} mp_stack_window;

/* Reads this far above a stack pointer are not taken for part of the same stack. */
#define MP_MAX_STRIDE ((uintptr_t)1 << 20)

void mp_bounds_init(void);

static inline bool mp_is_on_own_stack(const mp_own_stack *own, uintptr_t address)
{
    return address - own->low < own->high - own->low;
}

/* The window that holds a stack pointer. It is empty if that page cannot be read, which is taken
 * on trust if it is `in_use`. */
mp_stack_window mp_window_at(mp_own_stack *own, uintptr_t sp, bool in_use);

/* Grows the window up to `end`, if that is readable and on the same stack. */
bool mp_window_extend(mp_stack_window *window, const mp_own_stack *own, uintptr_t end);

#endif
