/* A frame that a walk has reached, with the words that it read to get further. */
#ifndef MP_CAPTURE_WALKED_H
#define MP_CAPTURE_WALKED_H

#include "capture/stacks/native/frame.h"
#include "capture/stacks/native/rules.h"

typedef struct mp_stack_word {
    uintptr_t address, value;
} mp_stack_word;

enum { MP_MAX_STEP_READS = 3 };

/* A frame that this walk has reached, and all that the way out of it depended on. */
typedef struct mp_walk_step {
    mp_native_frame frame;
    uintptr_t fp;
    mp_frame_rule
        rule; /* if not simple, it has only the two frame pointer flags, and the rest is set */
    bool unrepeatable; /* it depended on more than the frame's own registers and these reads */
    bool from_signal;
    uint8_t read_count;
    mp_stack_word reads[MP_MAX_STEP_READS];
} mp_walk_step;

#endif
