/* Works out the way from a frame to its caller for a module's code that has no unwind data.
 *
 * The frame pointer alone will not do: in a function that sets up none, it is still that of some
 * outer frame, and following it would drop the callers in between without a sign. */
#ifndef MP_UNWIND_INFERENCE_H
#define MP_UNWIND_INFERENCE_H

#include "capture/stacks/native/bounds.h"
#include "capture/stacks/native/image.h"
#include "capture/stacks/native/walked.h"

typedef enum {
    MP_INFERRED_NOTHING,
    MP_INFERRED_FRAME_POINTER, /* the function has one of its own */
    MP_INFERRED_ROW
} mp_inference;

/* `next` is the instruction with which the frame goes on. A row's wanted register is the frame
 * pointer. The result holds for every frame at that pc. */
mp_inference mp_infer_row(const mp_image *image, const mp_walk_step *step, uintptr_t next,
                          const mp_own_stack *own, mp_stack_window *window, mp_cfi_row *row);

#endif
