#include "capture/stacks/cache.h"

#include "capture/stacks/definitions.h"
#include "capture/stacks/loading.h"
#include "capture/stacks/python/frames.h"
#include "lib/base/memory.h"
#include "lib/base/os.h"

enum { REGION_BITS = 16, REGIONS = 1024, CUT_KEY = 1 };

/* A call through a bad pointer leaves a frame at an address such as 0, in the stack of the signal's
 * handler. This keeps its key from being 0, which a table takes for an unused id's, or CUT_KEY. */
enum { KEY_BIAS = 0x5bd1e995 };

/* Added to an address to make its key. It changes when code there is unloaded. Regions that share
 * an element only get their frames defined again. */
static _Atomic uint64_t salts[REGIONS];

/* The stacks of unloaded code would pile up. Those that are still of use get defined again, so the
 * more there are, the more unloads it takes. */
static void forget_after_many_unloads(void)
{
    enum { LEAST_UNLOADS = 1024, STACKS_PER_UNLOAD = 256 };
    static uint32_t unloads, stacks_before;
    const uint32_t stacks = mp_definitions_count(MP_TABLE_STACK);
    stacks_before = MP_LOWER(stacks_before, stacks); /* a new stream counts afresh */
    if (++unloads < MP_HIGHER(LEAST_UNLOADS, (stacks - stacks_before) / STACKS_PER_UNLOAD))
        return;
    unloads = 0;
    stacks_before = stacks;
    mp_definitions_forget();
}

void mp_stacks_note_unload(uintptr_t start, uintptr_t end)
{
    forget_after_many_unloads();
    size_t first = start >> REGION_BITS;
    for (size_t region = first; region <= end >> REGION_BITS && region - first < REGIONS; region++)
        atomic_fetch_add(&salts[region % REGIONS], 0x9e3779b97f4a7c15u);
    mp_code_epoch++;
}

static inline uint64_t key_of(uintptr_t pc)
{
    return pc + KEY_BIAS +
           atomic_load_explicit(&salts[(pc >> REGION_BITS) % REGIONS], memory_order_relaxed);
}

static uint32_t native_frame(uint64_t key, uintptr_t pc)
{
    uint32_t id = mp_known_frame(key);
    if (id)
        return id;
    const mp_loaded_module *module = mp_module_at(pc);
    mp_frame frame = {.kind = MP_FRAME_NATIVE, .module = module ? mp_define_module(module) : 0};
    if (mp_python.identified && mp_process.settings.python_stacks &&
        mp_in_range(&mp_python.module, pc))
        frame.kind = MP_FRAME_INTERPRETER;
    frame.address = module && frame.module ? pc - module->object.bias : pc;
    return mp_define_frame(key, &frame);
}

uint32_t mp_cut_stack(void)
{
    uint32_t id = mp_known_stack(0, CUT_KEY);
    if (id)
        return id;
    if (!mp_lock_take(&mp_host.definitions_lock))
        return 0;
    uint32_t frame = mp_known_frame(CUT_KEY);
    frame = frame ? frame : mp_define_frame(CUT_KEY, &(mp_frame){.kind = MP_FRAME_CUT});
    id = mp_define_stack(0, CUT_KEY, frame);
    mp_lock_release(&mp_host.definitions_lock);
    return id;
}

/* Follows the frames from *from for as long as their stacks are known. */
static inline uint32_t find_natives(mp_stack_cache *cache, uint32_t id, uint32_t *from, uint32_t to)
{
    const mp_native_frame *frames = cache->trace.frames;
    uint32_t *ids = cache->ids, i = *from;
    for (uint32_t next; i < to && (next = mp_known_stack(id, key_of(frames[i].pc))); i++)
        ids[i] = id = next;
    *from = i;
    return id;
}

/* Defines the stacks from *from on, under *id, for as far as that works. Without the lock, it stops
 * at a chain that has a new frame. */
static inline __attribute__((always_inline)) void
define_chains(mp_stack_cache *cache, uint32_t *id, uint32_t *from, uint32_t to, bool locked)
{
    while (*from < to) {
        mp_keyed_frame chain[MP_LONGEST_CHAIN];
        uint32_t count = MP_LOWER(to - *from, MP_LONGEST_CHAIN);
        for (uint32_t i = 0; i < count; i++) {
            uintptr_t pc = cache->trace.frames[*from + i].pc;
            uint64_t key = key_of(pc);
            chain[i] = (mp_keyed_frame){key, locked ? native_frame(key, pc) : mp_known_frame(key)};
            if (!chain[i].frame)
                return;
        }
        uint32_t first = (locked ? mp_define_chain : mp_define_chain_alone)(*id, chain, count);
        if (!first)
            return;
        for (uint32_t i = 0; i < count; i++)
            cache->ids[(*from)++] = *id = first + i;
    }
}

/* Below a new stack all are new, so the lock is taken at most once. */
static __attribute__((noinline)) uint32_t define_natives(mp_stack_cache *cache, uint32_t id,
                                                         uint32_t from, uint32_t to)
{
    if (mp_alone())
        define_chains(cache, &id, &from, to, false);
    if (from < to && mp_lock_take(&mp_host.definitions_lock)) {
        id = find_natives(cache, id, &from, to);
        define_chains(cache, &id, &from, to, true);
        mp_forget_stacks_of_loading(&cache->trace, cache->in_import);
        mp_lock_release(&mp_host.definitions_lock);
    }
    return from < to ? 0 : id;
}

uint32_t mp_add_natives(mp_stack_cache *cache, uint32_t id, uint32_t from, uint32_t to)
{
    id = find_natives(cache, id, &from, to);
    return from < to ? define_natives(cache, id, from, to) : id;
}

uint32_t mp_add_native(uint32_t parent, uintptr_t pc)
{
    uint64_t key = key_of(pc);
    uint32_t id = mp_known_stack(parent, key);
    if (id || !mp_lock_take(&mp_host.definitions_lock))
        return id;
    id = mp_define_stack(parent, key, native_frame(key, pc));
    mp_lock_release(&mp_host.definitions_lock);
    return id;
}

uint32_t mp_native_stack_id(mp_stack_cache *cache)
{
    const mp_trace *trace = &cache->trace;
    uint32_t known = trace->kept < cache->known ? trace->kept : cache->known;
    known = trace->cut == cache->root ? known : 0;
    cache->root = trace->cut;
    uint32_t id = known ? cache->ids[known - 1] : trace->cut ? mp_cut_stack() : 0;
    id = mp_add_natives(cache, id, known, trace->depth);
    cache->known = id ? trace->depth : 0;
    return id;
}

bool mp_walk_natives(mp_stack_cache *cache, const mp_registers *from)
{
    if (MP_UNLIKELY(!cache->ids) && !(cache->ids = mp_os_map(MP_MAX_DEPTH * sizeof(uint32_t), -1)))
        return false;
    mp_unwind(&cache->trace, *from);
    return true;
}
