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

/* From 3.11. The position is a pointer into the code, so it stands for both. It is even, and the
 * owner of a frame with code is 0 or 1. */
static inline uint64_t digest_position(uint64_t digest, uintptr_t frame, frame_fields at)
{
    return mp_digest(digest, mp_word_at(frame, at.position) + mp_byte_at(frame, at.owner));
}

/* Apart from the others, which would pay for the second test of each frame. */
static __attribute__((noinline)) uint64_t digest_up_to_base(const mp_python_thread *thread,
                                                            uint64_t digest)
{
    const frame_fields at = fields_of_frames();
    size_t left = MP_MAX_PYTHON_STEPS;
    for (uintptr_t frame = thread->frame; frame != thread->base && frame && --left;
         frame = mp_word_at(frame, at.previous))
        digest = digest_position(digest, frame, at);
    return left ? digest : 0;
}

uint64_t mp_python_digest(const mp_python_thread *thread, uint64_t digest)
{
    if (thread->base)
        return digest_up_to_base(thread, digest);
    const frame_fields at = fields_of_frames();
    size_t left = MP_MAX_PYTHON_STEPS;
    uintptr_t frame = thread->frame;
    if (layout->minor >= 11) {
        for (; frame && --left; frame = mp_word_at(frame, at.previous))
            digest = digest_position(digest, frame, at);
    } else {
        for (; frame && --left; frame = mp_word_at(frame, at.previous))
            digest = mp_digest(mp_digest(digest, mp_word_at(frame, at.code)),
                               (uint32_t)mp_int_at(frame, at.position));
    }
    return left ? digest : 0;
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
