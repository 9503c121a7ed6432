#include "capture/stacks/python/path.h"

#include "capture/stacks/definitions.h"

/* With a frame's id, it makes a key that no address is. */
#define PYTHON_KEY ((uint64_t)1 << 63)

/* The bits of a root. Above them is the number of native frames that are left out. */
enum { ROOT_CUT = 1, ROOT_MIXED = 2, ROOT_BITS = 2 };

typedef mp_python_level level;

_Static_assert(MP_MAX_DEPTH <= UINT16_MAX, "a level can count all native frames");

static __attribute__((noinline)) uint32_t define_python(uint32_t parent, uint32_t frame)
{
    const mp_keyed_frame call = {PYTHON_KEY | frame, frame};
    uint32_t id = frame && mp_alone() ? mp_define_chain_alone(parent, &call, 1) : 0;
    if (id || !mp_lock_take(&mp_host.definitions_lock))
        return id;
    id = mp_define_stack(parent, call.key, frame);
    mp_lock_release(&mp_host.definitions_lock);
    return id;
}

/* False if that fails. */
static inline bool add_python(mp_python_path *path, level *at, const mp_python_step *step)
{
    uint32_t frame = mp_python_frame_id(&path->memo, step->key, step->frame);
    if (MP_UNLIKELY(frame == MP_HIDDEN_FRAME))
        return true;
    at->in_import |= frame >= MP_IMPORT_FRAME;
    frame &= ~MP_IMPORT_FRAME;
    uint32_t next = mp_known_stack(at->id, PYTHON_KEY | frame);
    at->id = MP_LIKELY(next) ? next : define_python(at->id, frame);
    at->has_python = true;
    return at->id;
}

/* How many outermost steps are as they were in the previous walk. */
static inline size_t count_same(const mp_python_path *path, size_t count)
{
    size_t most = count < path->depth ? count : path->depth, same = 0;
    const mp_python_step *step = path->steps + count;
    while (same < most && path->levels[same].key == (--step)->key)
        same++;
    return same;
}

/* The levels need no thread or native frame to be the same, so only a cut can void them. */
uint32_t mp_find_python_stack(mp_python_path *path, const mp_python_thread *thread)
{
    size_t count = mp_python_walk(thread, NULL, path->steps);
    bool cut = count >= MP_MAX_PYTHON_STEPS;
    size_t done = cut ? 0 : count_same(path, count);
    level at = done ? path->levels[done - 1] : (level){.id = cut ? mp_cut_stack() : 0};
    for (; done < count; done++) {
        const mp_python_step *step = &path->steps[count - 1 - done];
        if (!add_python(path, &at, step))
            break;
        at.key = step->key;
        path->levels[done] = at;
    }
    path->depth = cut ? 0 : (uint32_t)done;
    return at.id;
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

static inline bool is_of_interpreter(const mp_native_frame *frame)
{
    return mp_in_range(&mp_python.module, frame->pc);
}

/* As mp_add_natives, without the interpreter's frames that the interpreter itself has called. */
static inline uint32_t add_foreign_natives(mp_stack_cache *cache, uint32_t id, uint32_t from,
                                           uint32_t to)
{
    const mp_native_frame *frames = cache->trace.frames;
    while (id && from < to) {
        if (from && is_of_interpreter(&frames[from - 1]))
            while (from < to && is_of_interpreter(&frames[from]))
                cache->ids[from++] = id;
        uint32_t start = from;
        while (from < to && !is_of_interpreter(&frames[from++]))
            continue;
        if (start < from)
            id = mp_add_natives(cache, id, start, from);
    }
    return id;
}

/* Adds the native frames before `to`. Those before `ready` still have their ids. */
static inline bool advance(mp_stack_cache *cache, level *at, uint32_t ready, uint32_t to)
{
    ready = ready < to ? ready : to;
    if (ready > at->natives) {
        at->id = cache->ids[ready - 1];
        at->natives = (uint16_t)ready;
    }
    if (at->natives >= to)
        return true;
    at->id = at->has_python && !mp_process.settings.interpreter_frames
                 ? add_foreign_natives(cache, at->id, at->natives, to)
                 : mp_add_natives(cache, at->id, at->natives, to);
    at->natives = (uint16_t)to;
    return at->id;
}

/* The outermost evaluator stands at its first address. Its place changes with each kind of
 * instruction, and every stack under it would be defined again for each. */
static inline bool advance_to_anchor(mp_stack_cache *cache, level *at, uint32_t ready,
                                     uint64_t anchor)
{
    uint32_t to = natives_up_to(&cache->trace, at->natives, anchor);
    if (at->has_python || mp_process.settings.interpreter_frames || to == at->natives ||
        !mp_python.evaluator.start || !is_of_interpreter(&cache->trace.frames[to - 1]))
        return advance(cache, at, ready, to);
    if (!advance(cache, at, ready, to - 1))
        return false;
    cache->ids[at->natives++] = at->id = mp_add_native(at->id, mp_python.evaluator.start);
    return at->id;
}

/* The end of the native frames that directly followed so many levels, and so still have ids. */
static inline uint32_t ready_after(const mp_stack_cache *cache, size_t levels)
{
    const mp_python_path *path = cache->python;
    uint32_t followed = levels < path->depth ? path->levels[levels].natives : cache->known;
    return followed < cache->trace.kept ? followed : cache->trace.kept;
}

/* Brings the levels up to date, and sets *at to the last. Gives the root, or 0 if that fails. */
static __attribute__((noinline)) uint32_t
renew_levels(mp_stack_cache *cache, const mp_python_thread *thread, level *at, uint32_t *ready)
{
    mp_python_path *path = cache->python;
    const mp_trace *trace = &cache->trace;
    size_t count = mp_python_walk(thread, trace, path->steps);
    uint32_t root = ROOT_MIXED | trace->cut;
    if (MP_UNLIKELY(mp_python.greenlet.size || count >= MP_MAX_PYTHON_STEPS))
        root = unusual_root(trace, path->steps, count);

    const bool goes_on = root == cache->root && trace->kept;
    size_t same = goes_on ? count_same(path, count) : 0, done = same;
    while (done && path->levels[done - 1].natives > trace->kept)
        done--;
    *ready = goes_on ? ready_after(cache, done) : 0;
    *at = done ? path->levels[done - 1]
               : (level){.id = root & ROOT_CUT ? mp_cut_stack() : 0,
                         .natives = (uint16_t)(root >> ROOT_BITS)};
    /* Native frames that are left out may change without changing what follows them. */
    for (bool is_as_before = false; done < count; done++, *ready = 0) {
        const mp_python_step *step = &path->steps[count - 1 - done];
        level *old = &path->levels[done];
        if (step->frame && is_as_before && done < same) {
            at->id = old->id;
            at->has_python = old->has_python;
            at->in_import = old->in_import;
        } else if (step->frame ? !add_python(path, at, step)
                               : !advance_to_anchor(cache, at, *ready, step->key)) {
            return 0;
        }
        is_as_before = at->id == old->id;
        at->key = step->key;
        *old = *at;
    }
    path->depth = (uint32_t)count;
    return root;
}

/* One line often makes many allocations in a row, as when it loads a module. */
static inline bool has_same_levels(const mp_stack_cache *cache, const mp_python_thread *thread,
                                   uint64_t digest)
{
    const mp_python_path *path = cache->python;
    return digest && digest == path->digest && thread->call == path->call &&
           cache->root & ROOT_MIXED && path->depth && cache->trace.kept &&
           path->levels[path->depth - 1].natives <= cache->trace.kept;
}

uint32_t mp_find_mixed_stack(mp_stack_cache *cache, const mp_python_thread *thread, uint64_t digest)
{
    mp_python_path *path = cache->python;
    level at;
    uint32_t ready, root = cache->root;
    if (has_same_levels(cache, thread, digest)) {
        at = path->levels[path->depth - 1];
        ready = ready_after(cache, path->depth);
    } else {
        root = renew_levels(cache, thread, &at, &ready);
        path->digest = digest;
        path->call = thread->call;
    }
    cache->in_import = at.in_import;
    bool is_found = root && advance(cache, &at, ready, cache->trace.depth);
    cache->in_import = false;
    cache->root = is_found ? root : 0;
    cache->known = is_found ? cache->trace.depth : 0;
    return is_found ? at.id : 0;
}
