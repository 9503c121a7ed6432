/* A library's constructors run once, and may go through millions of stacks, as PyTorch's do when
 * they register its operators. Remembering those would cost memory and cache misses for nothing. */
#ifndef MP_CAPTURE_CONSTRUCTORS_H
#define MP_CAPTURE_CONSTRUCTORS_H

#include "capture/stacks/native/unwind.h"

/* Call under the definitions lock, with the trace whose stack has just been defined. It
 * forgets the known stacks if constructors are making many. */
void mp_forget_stacks_of_constructors(const mp_trace *trace);

#endif
