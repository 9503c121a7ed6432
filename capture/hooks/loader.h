/* The hooks of dlopen, dlmopen and dlsym. */
#ifndef MP_CAPTURE_LOADER_H
#define MP_CAPTURE_LOADER_H

#include "capture/base/linkage.h"

/* Points the loader's exports at them, and begins to examine each library that is loaded. */
void mp_redirect_loader(const mp_object *self);

/* The new value for an import that was bound before that. */
void *mp_bind_dlsym(void *bound);

#endif
