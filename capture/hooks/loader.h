/* The hooks of dlopen, dlmopen and dlsym. */
#ifndef MP_CAPTURE_LOADER_H
#define MP_CAPTURE_LOADER_H

#include "capture/base/host.h"
#include "capture/stacks/native/image.h"

/* It is not exported, since sanitizers and allocators call dlsym before any hook can work. */
MP_HIDDEN void *mp_dlsym_hook(void *handle, const char *name);

/* Points the loader's exports at the three hooks. */
void mp_redirect_loader(void);

/* An mp_module_examiner: hooks an allocator, and notes a library whose calls would go unseen. */
void mp_examine_library(const mp_loaded_module *module, bool in_first_namespace);

#endif
