/* A lane tries its shortcuts first, and walks the stack only if they fail. */
#include "capture/stacks/stacks.h"

#include "capture/stacks/epoch.h"
#include "capture/stacks/python/ids.h"

/* Shortcuts take memory, which a thread that seldom allocates would not earn back. */
enum { WALKS_BEFORE_SHORTCUTS = 256 };

void mp_stack_cache_forget(mp_stack_cache *cache)
{
    mp_trace_reset(&cache->trace);
    cache->known = cache->root = 0;
}

static __attribute__((noinline)) uint32_t walk_native_stack(mp_stack_cache *cache,
                                                            const mp_registers *from, uint64_t seed)
{
    uint32_t id = mp_walk_natives(cache, from) ? mp_native_stack_id(cache) : 0;
    if (cache->walks < WALKS_BEFORE_SHORTCUTS)
        cache->walks++;
    else if (mp_has_shortcuts(cache))
        mp_shortcuts_learn(cache->shortcuts, MP_NATIVE_SHORTCUT_BITS, &cache->trace, from, seed,
                           id);
    return id;
}

uint32_t mp_stack_id(mp_stack_cache *cache, const mp_registers *from)
{
    const mp_settings *settings = &mp_process.settings;
    mp_python_phase phase = mp_python_phase_now();
    /* An interpreter that cannot be read gets native stacks, rather than none. */
    if (MP_UNLIKELY(!settings->native_stacks) && phase != MP_PYTHON_UNKNOWN)
        return phase == MP_PYTHON_RUNNING ? mp_python_stack_id(cache, from) : 0;
    if (phase == MP_PYTHON_RUNNING && settings->python_stacks)
        return mp_mixed_stack_id(cache, from);
    uint64_t seed = mp_epoch_digest();
    uint32_t id = MP_LIKELY(cache->shortcuts)
                      ? mp_shortcuts_find(cache->shortcuts, MP_NATIVE_SHORTCUT_BITS,
                                          &cache->trace.own, from, seed)
                      : 0;
    return MP_LIKELY(id) ? id : walk_native_stack(cache, from, seed);
}

uint32_t mp_stack_id_if_in_python(mp_stack_cache *cache, const mp_registers *from)
{
    return mp_is_in_python(cache, from) ? mp_stack_id(cache, from) : 0;
}
