#include "capture/stacks.h"

#include "capture/definitions.h"
#include "libfmt/os.h"

enum { REGION_BITS = 16, REGIONS = 1024, CUT_KEY = 1 };

/* Added to an address to make its key. It changes when code there is unloaded. Regions that share
 * an element only get their frames defined again. */
static _Atomic uint64_t salts[REGIONS];

void mp_stacks_note_unload(uintptr_t start, uintptr_t end)
{
    size_t first = start >> REGION_BITS;
    for (size_t region = first; region <= end >> REGION_BITS && region - first < REGIONS; region++)
        atomic_fetch_add(&salts[region % REGIONS], 0x9e3779b97f4a7c15u);
}

static inline uint64_t key_of(uintptr_t pc)
{
    return pc + atomic_load_explicit(&salts[(pc >> REGION_BITS) % REGIONS], memory_order_relaxed);
}

void mp_stack_cache_forget(mp_stack_cache *cache)
{
    mp_trace_reset(&cache->trace);
    cache->known = 0;
}

static uint32_t native_frame(uint64_t key, uintptr_t pc)
{
    uint32_t id = mp_known_frame(key);
    if (id)
        return id;
    const mp_loaded_module *module = mp_module_at(pc);
    mp_frame frame = {.kind = MP_FRAME_NATIVE, .module = module ? mp_define_module(module) : 0};
    frame.address = module && frame.module ? pc - module->bias : pc;
    return mp_define_frame(key, &frame);
}

static uint32_t cut_stack(void)
{
    uint32_t id = mp_known_stack(0, CUT_KEY);
    if (id)
        return id;
    mp_lock_take(&mp_host.definitions_lock);
    uint32_t frame = mp_known_frame(CUT_KEY);
    frame = frame ? frame : mp_define_frame(CUT_KEY, &(mp_frame){.kind = MP_FRAME_CUT});
    id = mp_define_stack(0, CUT_KEY, frame);
    mp_lock_release(&mp_host.definitions_lock);
    return id;
}

/* Below a new stack all are new, so the lock is taken once. */
static __attribute__((noinline)) uint32_t define_rest(mp_stack_cache *cache, uint32_t id)
{
    mp_lock_take(&mp_host.definitions_lock);
    for (; cache->known < cache->trace.depth; cache->ids[cache->known++] = id) {
        uintptr_t pc = cache->trace.frames[cache->known].pc;
        uint64_t key = key_of(pc);
        id = mp_define_stack(id, key, native_frame(key, pc));
        if (!id)
            break;
    }
    mp_lock_release(&mp_host.definitions_lock);
    return id;
}

uint32_t mp_stack_id(mp_stack_cache *cache, const mp_registers *from)
{
    if (MP_UNLIKELY(!cache->ids) && !(cache->ids = mp_os_map(MP_MAX_DEPTH * sizeof(uint32_t), -1)))
        return 0;
    const mp_trace *trace = &cache->trace;
    mp_unwind(&cache->trace, *from);

    uint32_t known = trace->kept < cache->known ? trace->kept : cache->known;
    known = trace->cut == cache->cut ? known : 0;
    cache->cut = trace->cut;
    uint32_t id = known ? cache->ids[known - 1] : trace->cut ? cut_stack() : 0;
    for (; known < trace->depth; known++) {
        uint32_t next = mp_known_stack(id, key_of(trace->frames[known].pc));
        if (MP_UNLIKELY(!next)) {
            cache->known = known;
            return define_rest(cache, id);
        }
        cache->ids[known] = id = next;
    }
    cache->known = known;
    return id;
}
