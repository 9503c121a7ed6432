#include "capture/stacks/python/ids.h"

#include "capture/stacks/epoch.h"
#include "capture/stacks/python/path.h"
#include "capture/stacks/python/waits.h"
#include "lib/base/memory.h"

/* A survey gives a stack's id, or this plus the stack's evidence of Python. No id is as high. */
#define EVIDENCE_BASE (UINT32_MAX - MP_STARTED_BY_PYTHON)

/* New stacks come in runs, in which trying and learning shortcuts is wasted. */
enum { WALKS_FOR_NEW_STACK = 4, MOST_WALKS_DUE = 256 };

static __attribute__((noinline)) void renew_path(mp_stack_cache *cache)
{
    cache->root = cache->known = 0;
    mp_os_unmap(cache->python, sizeof *cache->python);
    cache->python = mp_os_map(sizeof *cache->python, -1);
    if (cache->python)
        cache->python->serial = mp_definitions_serial;
}

/* NULL if memory is short. */
static inline mp_python_path *path_of(mp_stack_cache *cache)
{
    if (MP_UNLIKELY(!cache->python || cache->python->serial != mp_definitions_serial))
        renew_path(cache);
    return cache->python;
}

static __attribute__((noinline)) uint32_t walk_survey(mp_stack_cache *cache,
                                                      const mp_registers *from, uint64_t seed)
{
    if (!mp_walk_natives(cache, from))
        return 0;
    mp_python_evidence evidence = mp_python_evidence_in(&cache->trace);
    uint32_t found = EVIDENCE_BASE + evidence;
    if (evidence == MP_OUTSIDE_PYTHON && mp_process.settings.native_stacks)
        found = mp_native_stack_id(cache);
    else
        cache->root = cache->known = 0; /* the trace has moved on without the ids */
    mp_shortcuts_learn(cache->shortcuts, MP_PYTHON_SHORTCUT_BITS, &cache->trace, from, seed, found);
    return found;
}

/* For a thread whose state is not known to be safe. Either it has no Python frames, and then *id is
 * its stack, or the result is true and *thread is set. */
static __attribute__((noinline)) bool survey(mp_stack_cache *cache, const mp_registers *from,
                                             mp_python_thread *thread, uint32_t *id)
{
    uint64_t seed = mp_epoch_digest() + 2;
    uint32_t found =
        mp_shortcuts_find(cache->shortcuts, MP_PYTHON_SHORTCUT_BITS, &cache->trace.own, from, seed);
    found = found ? found : walk_survey(cache, from, seed);
    *id = found < EVIDENCE_BASE ? found : 0;
    if (found <= EVIDENCE_BASE)
        return false;
    if (!mp_python_read_evident(thread, found - EVIDENCE_BASE, &cache->trace.own, from))
        *thread = (mp_python_thread){0};
    return true;
}

/* For a thread with no Python frames: its stack under the line that waits for it, or else 0. */
static __attribute__((noinline)) uint32_t worker_stack_id(mp_stack_cache *cache,
                                                          const mp_registers *from)
{
    const uint32_t nobody = UINT32_MAX;
    uint64_t seed = mp_waits_digest(mp_epoch_digest() + 3);
    uint32_t id =
        mp_shortcuts_find(cache->shortcuts, MP_PYTHON_SHORTCUT_BITS, &cache->trace.own, from, seed);
    if (!id && mp_walk_natives(cache, from)) {
        cache->root = cache->known = 0; /* the trace has moved on without the ids */
        id = mp_waiting_stack(&cache->trace);
        if (!id)
            id = nobody;
        else if (mp_process.settings.native_stacks)
            id = mp_add_natives(cache, id, 0, cache->trace.depth);
        if (seed == mp_waits_digest(mp_epoch_digest() + 3))
            mp_shortcuts_learn(cache->shortcuts, MP_PYTHON_SHORTCUT_BITS, &cache->trace, from, seed,
                               id);
    }
    return id == nobody ? 0 : id;
}

static inline uint32_t id_under_waiter(mp_stack_cache *cache, const mp_registers *from)
{
    return mp_anyone_waits() ? worker_stack_id(cache, from) : 0;
}

uint32_t mp_python_stack_id(mp_stack_cache *cache, const mp_registers *from)
{
    mp_python_path *path = path_of(cache);
    if (!path || !mp_has_shortcuts(cache))
        return 0;
    mp_python_thread thread;
    uint32_t id;
    if (MP_UNLIKELY(!mp_python_read_known(&thread, &cache->trace.own, from)) &&
        !(mp_python_may_know_thread() && survey(cache, from, &thread, &id)))
        return id_under_waiter(cache, from);
    if (MP_UNLIKELY(!mp_has_frames(&thread)))
        return id_under_waiter(cache, from);
    uint64_t digest = mp_python_digest(&path->callers, &thread, mp_epoch_digest());
    mp_shortcut *known = mp_shortcut_at(cache->shortcuts, MP_PYTHON_SHORTCUT_BITS, digest);
    if (MP_UNLIKELY(known->digest != digest || !digest || !known->id))
        *known = (mp_shortcut){.digest = digest, .id = mp_find_python_stack(path, &thread)};
    return known->id;
}

static __attribute__((noinline)) uint32_t walk_mixed_stack(mp_stack_cache *cache,
                                                           const mp_registers *from,
                                                           const mp_python_thread *thread,
                                                           uint64_t seed)
{
    if (!mp_walk_natives(cache, from))
        return 0;
    mp_python_path *path = cache->python;
    uint32_t latest = mp_definitions_count(MP_TABLE_STACK);
    uint32_t id = mp_find_mixed_stack(cache, thread, seed);
    if (id > latest)
        path->walks_due = MP_LOWER(path->walks_due + WALKS_FOR_NEW_STACK, MOST_WALKS_DUE);
    else if (path->walks_due)
        path->walks_due--;
    else if (seed)
        mp_shortcuts_learn(cache->shortcuts, MP_PYTHON_SHORTCUT_BITS, &cache->trace, from, seed,
                           id);
    return id;
}

uint32_t mp_mixed_stack_id(mp_stack_cache *cache, const mp_registers *from)
{
    if (!path_of(cache) || !mp_has_shortcuts(cache))
        return mp_walk_natives(cache, from) ? mp_native_stack_id(cache) : 0;
    mp_python_thread thread;
    uint32_t id, native_id = 0;
    bool is_near_python = MP_LIKELY(mp_python_read_known(&thread, &cache->trace.own, from)) ||
                          survey(cache, from, &thread, &native_id);
    if (MP_UNLIKELY(!is_near_python || !mp_has_frames(&thread)) &&
        (id = id_under_waiter(cache, from)))
        return id;
    if (MP_UNLIKELY(!is_near_python))
        return native_id;
    uint64_t seed = mp_python_digest(&cache->python->callers, &thread, mp_epoch_digest() + 1);
    id = MP_UNLIKELY(cache->python->walks_due)
             ? 0
             : mp_shortcuts_find(cache->shortcuts, MP_PYTHON_SHORTCUT_BITS, &cache->trace.own, from,
                                 seed);
    return MP_LIKELY(id) ? id : walk_mixed_stack(cache, from, &thread, seed);
}

bool mp_is_in_python(mp_stack_cache *cache, const mp_registers *from)
{
    mp_python_thread thread;
    uint32_t native_id;
    return path_of(cache) && mp_has_shortcuts(cache) &&
           (mp_python_read_known(&thread, &cache->trace.own, from) ||
            survey(cache, from, &thread, &native_id)) &&
           mp_has_frames(&thread);
}
