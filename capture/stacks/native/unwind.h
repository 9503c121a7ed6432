/* Native stack walking for code that runs inside malloc.
 *
 * Works without frame pointers, from each module's .eh_frame or else its code. Never allocates
 * through malloc, takes no loader lock, opens no descriptor that it keeps, writes nothing to the
 * host's stack, never faults, and needs under 2 KiB of the caller's stack. errno may change. */
#ifndef MP_CAPTURE_UNWIND_H
#define MP_CAPTURE_UNWIND_H

#include "capture/stacks/native/frame.h"
#include "capture/stacks/native/modules.h"

#include <stddef.h>
#include <stdint.h>

/* One thread's latest stack. Zero is a valid first state. It may pass to another thread after
 * mp_trace_reset. Only the fields down to `cut` are for callers. */
typedef struct {
    const mp_native_frame *frames; /* outermost first */
    uint32_t depth;
    uint32_t kept; /* this many outermost frames are the same as after the previous walk */
    bool cut;      /* the walk ended before the thread's first frame */

    uint8_t ending;
    bool anchored;     /* simple rules alone lead to the base of a makecontext stack */
    uint32_t first;    /* the index of `frames` in `all` */
    uint32_t reusable; /* this many outermost frames of `all` can be confirmed by their checks */
    uint32_t capacity; /* of the four arrays, in frames; they share one mapping */
    uint64_t epoch;
    uintptr_t reach; /* the checks of the reusable frames read nothing from here up */
    mp_own_stack own;
    mp_native_frame *all;
    struct mp_frame_proof *proofs;
    struct mp_stack_word *checks;
    struct mp_walk_step *steps;
} mp_trace;

/* Call once, before anything else here. False if memory is short. */
bool mp_unwind_init(void);

void mp_unwind(mp_trace *trace, mp_registers from);
void mp_trace_reset(mp_trace *trace);

/* Lists the stack words that the latest walk, from `sp`, depended on, in words above that. Until a
 * module comes or goes, a walk from the same registers that finds the same words there has the same
 * frames. They stay readable for as long as the thread lives. 0 if there are too many, or if it
 * depended on more than the thread's own stack. */
size_t mp_trace_footprint(const mp_trace *trace, uintptr_t sp, uint16_t *offsets, size_t capacity,
                          bool *needs_fp);

#endif
