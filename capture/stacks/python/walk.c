#include "capture/stacks/python/walk.h"

#include "capture/stacks/python/frames.h"
#include "capture/stacks/shortcuts.h"

static const mp_python_layout *const layout = &mp_python.layout;

/* The offsets that each step needs, where the compiler can keep them in registers. */
typedef struct {
    uintptr_t previous, code, position, owner;
} frame_fields;

static inline frame_fields fields_of_frames(void)
{
    return (frame_fields){layout->frame_previous, layout->frame_code, layout->frame_position,
                          layout->frame_owner};
}

/* Stands for a frame's code and position. From 3.11 the position is a pointer into the code. It is
 * even, and the owner of a frame with code is 0 or 1. */
static inline uint64_t place_of(uintptr_t frame, frame_fields at, bool is_object)
{
    if (is_object)
        return mp_digest(mp_word_at(frame, at.code) * 0xc2b2ae3d27d4eb4fu,
                         (uint32_t)mp_int_at(frame, at.position));
    return mp_word_at(frame, at.position) + mp_byte_at(frame, at.owner);
}

/* Following the links is a chain of dependent loads, where these are independent. They read a frame
 * only once the link to it has been confirmed. */
static inline bool are_same(const mp_python_callers *callers, uintptr_t first, frame_fields at,
                            bool is_object)
{
    const struct mp_python_caller *caller = callers->list, *end = caller + callers->count;
    if (caller->frame != first)
        return false;
    for (; caller < end; caller++) {
        /* Volatile, or the compiler may use the link that it has just found equal. */
        uintptr_t frame = *(const volatile uintptr_t *)&caller->frame;
        if ((place_of(frame, at, is_object) ^ caller->place) |
            (mp_word_at(frame, at.previous) ^ caller[1].frame))
            return false;
    }
    return true;
}

static inline void list_callers(mp_python_callers *callers, uintptr_t frame, frame_fields at,
                                bool is_object)
{
    const uintptr_t base = callers->base;
    uint64_t digest = 1;
    size_t count = 0;
    for (; frame && frame != base && count < MP_MAX_PYTHON_STEPS; count++) {
        uint64_t place = place_of(frame, at, is_object);
        callers->list[count] = (struct mp_python_caller){frame, place};
        digest = mp_digest(digest, place);
        frame = mp_word_at(frame, at.previous);
    }
    callers->list[count].frame = frame;
    callers->count = count;
    callers->digest = digest;
}

static inline __attribute__((always_inline)) uint64_t digest_frames(mp_python_callers *callers,
                                                                    const mp_python_thread *thread,
                                                                    uint64_t seed, bool is_object)
{
    const frame_fields at = fields_of_frames();
    uintptr_t first = mp_word_at(thread->frame, at.previous);
    if (callers->base != thread->base || !callers->digest ||
        !are_same(callers, first, at, is_object)) {
        callers->base = thread->base;
        list_callers(callers, first, at, is_object);
    }
    if (MP_UNLIKELY(callers->count == MP_MAX_PYTHON_STEPS))
        return 0;
    return mp_digest(mp_digest(seed, callers->digest), place_of(thread->frame, at, is_object));
}

uint64_t mp_python_digest(mp_python_callers *callers, const mp_python_thread *thread, uint64_t seed)
{
    if (!mp_has_frames(thread))
        return seed;
    return layout->minor >= 11 ? digest_frames(callers, thread, seed, false)
                               : digest_frames(callers, thread, seed, true);
}

/* The owner is part of the key, since it decides whether a frame at its very start is shown. */
static inline mp_python_step step_for(uintptr_t frame, frame_fields at, uint64_t owner)
{
    uint64_t key = mp_code_key(mp_code_of(frame, at.code));
    return (mp_python_step){key + mp_word_at(frame, at.position) + (owner << 56), frame};
}

/* From 3.12, each call of the evaluator links in an entry frame, which lies on the C stack. */
static inline mp_python_step *walk_with_entry_frames(mp_python_step *step,
                                                     const mp_python_thread *thread, bool anchored)
{
    const mp_python_step *const end = step + MP_MAX_PYTHON_STEPS;
    const frame_fields at = fields_of_frames();
    const uint64_t entry_owner = layout->entry_owner;
    uintptr_t frame = thread->frame;
    for (; frame && frame != thread->base && step < end; frame = mp_word_at(frame, at.previous)) {
        uint64_t owner = mp_byte_at(frame, at.owner);
        if (owner < entry_owner)
            *step++ = step_for(frame, at, owner);
        else if (anchored)
            *step++ = (mp_python_step){frame, 0};
    }
    return step;
}

static inline uintptr_t outer_call(const mp_python_thread *thread, uintptr_t call)
{
    return mp_is_root_call(thread, call) ? 0 : mp_word_at(call, layout->call_previous);
}

/* In 3.11, a call's frames end where those of the previous call begin. */
static inline mp_python_step *walk_with_calls(mp_python_step *step, const mp_python_thread *thread,
                                              bool anchored)
{
    const mp_python_step *const end = step + MP_MAX_PYTHON_STEPS;
    const frame_fields at = fields_of_frames();
    uintptr_t call = thread->call;
    uintptr_t frame = thread->frame;
    while (frame && step < end) {
        uintptr_t outer = anchored ? outer_call(thread, call) : 0;
        uintptr_t last = mp_is_root_call(thread, outer) ? 0 : mp_word_at(outer, layout->call_frame);
        for (; frame && frame != last && step < end; frame = mp_word_at(frame, at.previous))
            *step++ = step_for(frame, at, mp_byte_at(frame, at.owner));
        if (outer)
            *step++ = (mp_python_step){call, 0};
        call = outer;
    }
    return step;
}

/* The next call of the evaluator outwards from the native frame at *index, or 0. */
static uintptr_t next_evaluator(const mp_trace *native, size_t *index)
{
    while (*index > 0)
        if (mp_in_range(&mp_python.evaluator, native->frames[--*index].pc))
            return native->frames[*index].sp;
    return 0;
}

/* The same from 3.10's own records, the last of which is not on the stack. */
static uintptr_t next_call(const mp_python_thread *thread, uintptr_t *call)
{
    uintptr_t current = *call, outer = outer_call(thread, current);
    if (!outer)
        return 0;
    *call = outer;
    return current;
}

/* Up to 3.10, each frame is an object and has a call of the evaluator to itself. */
static __attribute__((noinline)) mp_python_step *
walk_frame_objects(mp_python_step *step, const mp_python_thread *thread, const mp_trace *native)
{
    const mp_python_step *const end = step + MP_MAX_PYTHON_STEPS;
    const frame_fields at = fields_of_frames();
    uintptr_t call = thread->call;
    size_t index = native ? native->depth : 0;
    uintptr_t frame = thread->frame;
    while (frame && step < end) {
        uint64_t key = mp_code_key(mp_code_of(frame, at.code));
        *step++ = (mp_python_step){key + (uint32_t)mp_int_at(frame, at.position), frame};
        uintptr_t anchor = !native ? 0
                           : call  ? next_call(thread, &call)
                                   : next_evaluator(native, &index);
        if (anchor)
            *step++ = (mp_python_step){anchor, 0};
        frame = mp_word_at(frame, at.previous);
    }
    return step;
}

size_t mp_python_walk(const mp_python_thread *thread, const mp_trace *native,
                      mp_python_step steps[MP_MAX_PYTHON_STEPS + 1])
{
    if (!thread->frame)
        return 0;
    if (layout->entry_owner)
        return (size_t)(walk_with_entry_frames(steps, thread, native) - steps);
    if (layout->minor == 11)
        return (size_t)(walk_with_calls(steps, thread, native) - steps);
    return (size_t)(walk_frame_objects(steps, thread, native) - steps);
}
