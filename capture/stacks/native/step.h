/* The general way from a frame to its caller, for frames that have no simple rule in the cache. */
#ifndef MP_UNWIND_STEP_H
#define MP_UNWIND_STEP_H

#include "capture/stacks/native/bounds.h"
#include "capture/stacks/native/rules.h"

typedef struct mp_stack_word {
    uintptr_t address, value;
} mp_stack_word;

enum { MP_MAX_STEP_READS = 3 };

/* A frame that this walk has reached, and all that the way out of it depended on. */
typedef struct mp_step {
    mp_native_frame frame;
    uintptr_t fp;
    mp_rule rule; /* if not simple, it has only the two frame pointer flags, and the rest is set */
    bool unrepeatable; /* it depended on more than the frame's own registers and these reads */
    bool from_signal;
    uint8_t read_count;
    mp_stack_word reads[MP_MAX_STEP_READS];
} mp_step;

typedef enum {
    MP_STEPPED,
    MP_AT_FIRST_FRAME,
    MP_PAST_FIRST_FRAME, /* the "frame" is only what the first one would return to */
    MP_LOST,
    MP_OUT_OF_ROOM,
} mp_step_result;

/* Call after mp_modules_init. */
void mp_step_init(void);

bool mp_is_in_c_library(uintptr_t pc);

/* Leaves `step`, whose callees run back to `leaf`. On MP_STEPPED it has set the frame and fp of
 * step[1], and moved the window to that stack. */
mp_step_result mp_step_out(const mp_step *leaf, mp_step *step, mp_own_stack *own,
                           mp_window *window);

/* Looks a rule up in the unwind tables, and caches it if it can be. */
mp_rule mp_learn_rule(uintptr_t pc);

#endif
