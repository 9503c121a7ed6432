/* Points the exports of allocators at the hooks of entry_points.h.
 *
 * The process's allocator is the library that provides malloc. A side allocator is a mimalloc that
 * the program calls by its own names, while malloc is another library's. */
#ifndef MP_CAPTURE_ALLOCATORS_H
#define MP_CAPTURE_ALLOCATORS_H

#include "capture/hooks/entry_points.h"

/* For the process's allocator. */
void mp_hook_allocator(mp_edit *edit);

/* For one that is there from the start. */
void mp_hook_side_allocator(const mp_object *main_allocator, const mp_object *c_library);

/* Whether an object is the process's allocator or the side allocator. */
bool mp_is_allocator(const mp_object *object);

/* An mp_binder for all objects at the start, once the allocators have their hooks. */
void *mp_bind_to_allocators(const mp_object *importer, const char *name, void *bound);

/* For each library that is loaded later, before the loader relocates it. `serial` is its module's.
 */
void mp_consider_side_allocator(const mp_object *library, uint32_t serial);

#endif
