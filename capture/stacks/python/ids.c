#include "capture/stacks/python/ids.h"

#include "capture/stacks/epoch.h"
#include "capture/stacks/python/waits.h"
#include "capture/stacks/python/walk.h"

/* With a frame's id, it makes a key that no address is. */
#define PYTHON_KEY ((uint64_t)1 << 63)

/* The bits of a root. Above them is the number of native frames that are left out. */
enum { ROOT_CUT = 1, ROOT_MIXED = 2, ROOT_BITS = 2 };

/* A survey gives a stack's id, or this plus the stack's evidence of Python. No id is as high. */
#define EVIDENCE_BASE (UINT32_MAX - MP_STARTED_BY_PYTHON)

/* The stack so far, after one step of a Python walk. */
typedef struct {
    uint64_t key;
    uint32_t id;
    uint32_t natives; /* the index of the next native frame */
} level;

typedef struct mp_python_cache {
    uint32_t serial; /* of the definitions that the ids here belong to */
    uint32_t depth;  /* of the levels */
    uint32_t kept;   /* this many native frames are as they were when the levels were set */
    uint64_t digests[MP_MAX_DEPTH + 1]; /* of so many outermost native frames */
    mp_frame_memo memo;
    level levels[MP_MAX_PYTHON_STEPS + 1]; /* outermost first */
    mp_python_step steps[MP_MAX_PYTHON_STEPS + 1];
} python_cache;

static __attribute__((noinline)) uint32_t define_python(uint32_t parent, uint32_t frame)
{
    if (!mp_lock_take(&mp_host.definitions_lock))
        return 0;
    uint32_t id = mp_define_stack(parent, PYTHON_KEY | frame, frame);
    mp_lock_release(&mp_host.definitions_lock);
    return id;
}

/* False if that fails. */
static inline bool add_python(python_cache *python, uint32_t *id, const mp_python_step *step)
{
    uint32_t frame = mp_python_frame_id(&python->memo, step->key, step->frame);
    if (MP_UNLIKELY(frame == MP_HIDDEN_FRAME))
        return true;
    uint32_t next = mp_known_stack(*id, PYTHON_KEY | frame);
    *id = MP_LIKELY(next) ? next : define_python(*id, frame);
    return *id;
}

static __attribute__((noinline)) void renew_python_cache(mp_stack_cache *cache)
{
    cache->root = cache->known = 0;
    mp_os_unmap(cache->python, sizeof *cache->python);
    cache->python = mp_os_map(sizeof *cache->python, -1);
    if (cache->python)
        cache->python->serial = mp_definitions_serial;
}

/* NULL if memory is short. */
static inline python_cache *python_cache_of(mp_stack_cache *cache)
{
    if (MP_UNLIKELY(!cache->python || cache->python->serial != mp_definitions_serial))
        renew_python_cache(cache);
    return cache->python;
}

/* How many outermost steps are as they were in the previous walk. */
static inline size_t count_same(const python_cache *python, size_t count)
{
    size_t most = count < python->depth ? count : python->depth, same = 0;
    const mp_python_step *step = python->steps + count;
    while (same < most && python->levels[same].key == (--step)->key)
        same++;
    return same;
}

/* The levels need no thread or native frame to be the same, so only a cut can void them. */
static __attribute__((noinline)) uint32_t find_python_stack(python_cache *python,
                                                            const mp_python_thread *thread)
{
    size_t count = mp_python_walk(thread, NULL, python->steps);
    bool cut = count >= MP_MAX_PYTHON_STEPS;
    size_t done = cut ? 0 : count_same(python, count);
    uint32_t id = done ? python->levels[done - 1].id : cut ? mp_cut_stack() : 0;
    for (; done < count; done++) {
        const mp_python_step *step = &python->steps[count - 1 - done];
        if (!add_python(python, &id, step))
            break;
        python->levels[done] = (level){step->key, id, 0};
    }
    python->depth = cut ? 0 : (uint32_t)done;
    return id;
}

/* The index after the native frame that holds an anchor, and at least `from`. */
static inline uint32_t natives_up_to(const mp_trace *trace, uint32_t from, uint64_t anchor)
{
    if (from ? trace->frames[from - 1].sp <= anchor
             : trace->cut && trace->depth && trace->frames[0].sp <= anchor)
        return from;
    while (from < trace->depth && trace->frames[from++].sp > anchor)
        continue;
    return from;
}

/* Native frames are left out beyond a cut in the Python frames, and beyond the start of a greenlet,
 * where the stack holds whatever another greenlet left there. */
static __attribute__((noinline)) uint32_t unusual_root(const mp_trace *trace,
                                                       const mp_python_step *steps, size_t count)
{
    size_t outermost = count;
    while (outermost && steps[outermost - 1].frame)
        outermost--;
    uint32_t index = outermost ? natives_up_to(trace, 0, steps[outermost - 1].key) : trace->depth;
    if (count >= MP_MAX_PYTHON_STEPS)
        return index << ROOT_BITS | ROOT_MIXED | ROOT_CUT;
    while (index--)
        if (mp_in_range(&mp_python.greenlet, trace->frames[index].pc))
            return index << ROOT_BITS | ROOT_MIXED;
    return ROOT_MIXED | trace->cut;
}

/* Where the previous stack and this one part. `*ready` is set to the end of the native frames that
 * followed there directly, and so still have their ids. */
static inline size_t find_fork(const mp_stack_cache *cache, size_t count, uint32_t *ready)
{
    const python_cache *python = cache->python;
    uint32_t kept = python->kept;
    size_t same = kept ? count_same(python, count) : 0;
    while (same && python->levels[same - 1].natives > kept)
        same--;
    uint32_t followed = same < python->depth ? python->levels[same].natives : cache->known;
    *ready = followed < kept ? followed : kept;
    return same;
}

static inline bool advance(mp_stack_cache *cache, level *at, uint32_t ready, uint32_t to)
{
    ready = ready < to ? ready : to;
    if (ready > at->natives)
        *at = (level){0, cache->ids[ready - 1], ready};
    if (at->natives >= to)
        return true;
    *at = (level){0, mp_add_natives(cache, at->id, at->natives, to), to};
    return at->id;
}

static __attribute__((noinline)) uint32_t find_mixed_stack(mp_stack_cache *cache,
                                                           const mp_python_thread *thread)
{
    python_cache *python = cache->python;
    const mp_trace *trace = &cache->trace;
    size_t count = mp_python_walk(thread, trace, python->steps);
    uint32_t root = ROOT_MIXED | trace->cut;
    if (MP_UNLIKELY(mp_python.greenlet.size || count >= MP_MAX_PYTHON_STEPS))
        root = unusual_root(trace, python->steps, count);

    uint32_t ready = 0;
    size_t done = root == cache->root ? find_fork(cache, count, &ready) : 0;
    level at = done ? python->levels[done - 1]
                    : (level){0, root & ROOT_CUT ? mp_cut_stack() : 0, root >> ROOT_BITS};
    cache->root = cache->known = 0;
    for (; done < count; done++, ready = 0) {
        const mp_python_step *step = &python->steps[count - 1 - done];
        if (step->frame ? !add_python(python, &at.id, step)
                        : !advance(cache, &at, ready, natives_up_to(trace, at.natives, step->key)))
            return 0;
        python->levels[done] = (level){step->key, at.id, at.natives};
    }
    if (!advance(cache, &at, ready, trace->depth))
        return 0;
    python->depth = (uint32_t)count;
    cache->known = python->kept = trace->depth;
    cache->root = root;
    return at.id;
}

static inline uint64_t digest_natives(mp_stack_cache *cache, python_cache *python)
{
    const mp_trace *trace = &cache->trace;
    uint32_t kept = trace->kept;
    if (MP_UNLIKELY(!(cache->root & ROOT_MIXED))) {
        cache->root = ROOT_MIXED;
        kept = 0;
    }
    python->kept = kept < python->kept ? kept : python->kept;
    uint64_t digest = python->digests[kept];
    const mp_native_frame *frames = trace->frames;
    for (size_t i = kept, depth = trace->depth; i < depth; i++)
        python->digests[i + 1] = digest = mp_digest(digest, frames[i].pc);
    return mp_digest(digest, trace->cut);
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
    python_cache *python = python_cache_of(cache);
    if (!python || !mp_has_shortcuts(cache))
        return 0;
    mp_python_thread thread;
    uint32_t id;
    if (MP_UNLIKELY(!mp_python_read_known(&thread, &cache->trace.own, from)) &&
        !(mp_python_may_know_thread() && survey(cache, from, &thread, &id)))
        return id_under_waiter(cache, from);
    if (MP_UNLIKELY(!mp_has_frames(&thread)))
        return id_under_waiter(cache, from);
    uint64_t digest = mp_python_digest(&thread, mp_epoch_digest());
    mp_shortcut *known = mp_shortcut_at(cache->shortcuts, MP_PYTHON_SHORTCUT_BITS, digest);
    if (MP_UNLIKELY(known->digest != digest || !digest || !known->id))
        *known = (mp_shortcut){digest, find_python_stack(python, &thread)};
    return known->id;
}

/* A stack with no footprint, such as a very deep one, still has a shortcut from its frames. */
static __attribute__((noinline)) uint32_t walk_mixed_stack(mp_stack_cache *cache,
                                                           const mp_registers *from,
                                                           const mp_python_thread *thread,
                                                           uint64_t seed)
{
    if (!mp_walk_natives(cache, from))
        return 0;
    uint64_t digest = mp_digest(digest_natives(cache, cache->python), seed);
    mp_shortcut *known = mp_shortcut_at(cache->shortcuts, MP_PYTHON_SHORTCUT_BITS, digest);
    if (seed && known->digest == digest && known->id)
        return known->id;
    uint32_t id = find_mixed_stack(cache, thread);
    if (seed && !mp_shortcuts_learn(cache->shortcuts, MP_PYTHON_SHORTCUT_BITS, &cache->trace, from,
                                    seed, id))
        *known = (mp_shortcut){digest, id};
    return id;
}

uint32_t mp_mixed_stack_id(mp_stack_cache *cache, const mp_registers *from)
{
    if (!python_cache_of(cache) || !mp_has_shortcuts(cache))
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
    uint64_t seed = mp_python_digest(&thread, mp_epoch_digest() + 1);
    id =
        mp_shortcuts_find(cache->shortcuts, MP_PYTHON_SHORTCUT_BITS, &cache->trace.own, from, seed);
    return MP_LIKELY(id) ? id : walk_mixed_stack(cache, from, &thread, seed);
}

bool mp_is_in_python(mp_stack_cache *cache, const mp_registers *from)
{
    mp_python_thread thread;
    uint32_t native_id;
    return python_cache_of(cache) && mp_has_shortcuts(cache) &&
           (mp_python_read_known(&thread, &cache->trace.own, from) ||
            survey(cache, from, &thread, &native_id)) &&
           mp_has_frames(&thread);
}
