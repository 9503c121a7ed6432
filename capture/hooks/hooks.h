/* All that an exported hook needs. */
#ifndef MP_CAPTURE_HOOKS_H
#define MP_CAPTURE_HOOKS_H

#include "capture/hooks/bundled.h"
#include "capture/hooks/entry_points.h"
#include "capture/hooks/python.h"
#include "capture/hooks/real.h"
#include "capture/hooks/shapes.h"

/* As mp_enter, for a function that maps or unmaps. An allocator's arenas are left out, since they
 * would count its blocks twice. */
static inline bool mp_enter_mapping(uintptr_t caller)
{
    return mp_real_resolve_for(caller) && mp_host.skip != MP_SKIP_ALL && !mp_in_allocator(caller) &&
           !mp_in_side_allocator(caller) && !mp_in_bundled_allocator(caller) &&
           mp_enter(caller, NULL);
}

#endif
