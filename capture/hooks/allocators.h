/* Points the exports of allocators at the hooks of entry_points.h.
 *
 * The process's allocator is the library that provides malloc. A side allocator is a mimalloc that
 * the program calls by its own names, while malloc is another library's. */
#ifndef MP_CAPTURE_ALLOCATORS_H
#define MP_CAPTURE_ALLOCATORS_H

#include "capture/base/host.h"
#include "capture/base/linkage.h"

/* For the process's allocator. */
void mp_hook_allocator(mp_edit *edit);

/* An mp_binder for all objects at the start, once the allocators have their hooks. */
void *mp_bind_to_allocators(const mp_object *importer, const char *name, void *bound);

/* For each library that is loaded later, before the loader relocates it. `serial` is its module's.
 */
void mp_consider_side_allocator(const mp_object *library, uint32_t serial);

bool mp_in_side_allocator(uintptr_t address);

/* A side allocator that was loaded later is at first bound to its own hooks. The first of them to
 * be called, which stands for `function`, undoes that. */
extern MP_HIDDEN atomic_bool mp_side_allocator_is_new;
void mp_settle_side_allocator(const void *function);

#endif
