/* A library's constructors and a Python module's import run once, and may go through millions of
 * stacks, as PyTorch's do when they register its operators. Remembering those would cost memory and
 * cache misses for nothing. A stack that does come again is just defined again. */
#ifndef MP_CAPTURE_LOADING_H
#define MP_CAPTURE_LOADING_H

#include "capture/stacks/native/unwind.h"

/* Call under the definitions lock, when the trace's stack has just been defined. It forgets the
 * known stacks if loading is making many. */
void mp_forget_stacks_of_loading(const mp_trace *trace, bool in_import);

#endif
