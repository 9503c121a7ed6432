/* Hooks the allocators that libraries bring under names of their own, as Arrow and DuckDB do.
 *
 * An allocator is hooked whole or not at all, and only if its users reach it through the loader.
 * One call that passed the hooks by would make a freed block look leaked. */
#ifndef MP_CAPTURE_BUNDLED_H
#define MP_CAPTURE_BUNDLED_H

#include "capture/base/linkage.h"

/* For the libraries that are there at the start, before their imports are rebound. */
void mp_hook_bundled_allocators(const mp_object *process_allocator);

/* For one that is loaded later, before the loader relocates it. `serial` is its module's. */
void mp_hook_bundled_allocator(const mp_object *library, uint32_t serial);

/* Whether code that is running is a hooked allocator's. Those map arenas outside their hooks too:
 * in a constructor, or on a thread of their own. */
bool mp_in_bundled_allocator(uintptr_t address);

#endif
