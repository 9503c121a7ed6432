/* The loaded modules, as the dynamic loader has them now. */
#ifndef MP_UNWIND_MODULES_H
#define MP_UNWIND_MODULES_H

#include "capture/stacks/native/registry.h"

bool mp_modules_init(void);

/* Learns what was loaded and unloaded while no hook was in place. Needs the loader's lock. */
void mp_modules_catch_up(void);

/* Call in the child of a fork, where other threads may have died half-way through an update. */
void mp_modules_after_fork(void);

/* The module that holds a pc of the calling thread's stack, or NULL for generated code. */
const mp_loaded_module *mp_module_at(uintptr_t pc);

/* The serial of the module that is known to hold any address, or 0. It may still be loading. */
uint32_t mp_module_serial_at(uintptr_t address);

/* As mp_module_at. */
const mp_image *mp_image_at(uintptr_t pc);

bool mp_is_in_c_library(uintptr_t pc);

/* Whether a hook was called by the dynamic loader. One comparison. */
static inline bool mp_called_by_loader(uintptr_t return_address)
{
    return return_address - mp_loader.start < mp_loader.size;
}

/* Sees a module that the loader has mapped and not yet relocated. It may not wait for anything. */
typedef void mp_module_examiner(const mp_loaded_module *module, bool in_first_namespace);

/* Hooks call this when the loader calls them, with the block if it is freeing one. It is how
 * loads and unloads are noticed, since wrapping dlopen would change its search path. An unload
 * voids cached rules and makes `kept` 0 in every thread's next walk.
 *
 * Call it before the real free, and for every call of the loader's, recorded or not: the loader's
 * list is safe to read only because its nodes cannot be freed while this function runs.
 * `examine`, unless NULL, sees each new module meanwhile. */
void mp_modules_note_loader_call(const void *freed, mp_module_examiner *examine);

#endif
