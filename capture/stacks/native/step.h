/* The general way from a frame to its caller, for frames that have no simple rule in the cache. */
#ifndef MP_UNWIND_STEP_H
#define MP_UNWIND_STEP_H

#include "capture/stacks/native/bounds.h"
#include "capture/stacks/native/image.h"
#include "capture/stacks/native/walked.h"

typedef enum {
    MP_STEPPED,
    MP_AT_FIRST_FRAME,
    MP_PAST_FIRST_FRAME, /* the "frame" is only what the first one would return to */
    MP_LOST,
    MP_OUT_OF_ROOM,
} mp_step_result;

/* Call after mp_modules_init. */
void mp_step_init(void);

/* Leaves `step`, whose callees run back to `leaf`. On MP_STEPPED it has set the frame and fp of
 * step[1], and moved the window to that stack. */
mp_step_result mp_step_out(const mp_walk_step *leaf, mp_walk_step *step, mp_own_stack *own,
                           mp_stack_window *window);

/* Looks a rule up in the unwind tables, and caches it if it can be. */
mp_frame_rule mp_learn_rule(uintptr_t pc);

/* Where a module's innermost frames on the calling thread's stack return to, or 0. They must be
 * close to `from`, with sound unwind data all the way. */
uintptr_t mp_return_address_out_of(const mp_loaded_module *module, mp_registers from);

#endif
