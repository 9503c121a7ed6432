/* What the shortcuts of all kinds of stack have in common. */
#ifndef MP_CAPTURE_STACK_EPOCH_H
#define MP_CAPTURE_STACK_EPOCH_H

#include "capture/stacks/cache.h"
#include "capture/stacks/definitions.h"
#include "capture/stacks/python/frames.h"
#include "capture/stacks/shortcuts.h"
#include "lib/base/os.h"

/* Changes whenever the same frames may no longer have the same id. */
static inline uint64_t mp_epoch_digest(void)
{
    uint64_t epochs = atomic_load_explicit(&mp_code_epoch, memory_order_relaxed) +
                      atomic_load_explicit(&mp_loader.epoch, memory_order_acquire) +
                      atomic_load_explicit(&mp_definitions_serial, memory_order_relaxed);
    return epochs * 0xd6e8feb86659fd93u;
}

static inline bool mp_has_shortcuts(mp_stack_cache *cache)
{
    return MP_LIKELY(cache->shortcuts) ||
           (cache->shortcuts = mp_os_map(sizeof *cache->shortcuts, -1));
}

#endif
