#ifndef MP_UNWIND_MODULES_H
#define MP_UNWIND_MODULES_H

#include "capture/stacks/native/image.h"

bool mp_modules_init(void);

/* As mp_module_at. */
const mp_image *mp_image_at(uintptr_t pc);

#endif
