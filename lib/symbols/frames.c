#include "lib/symbols/frames.h"

#include "lib/base/text.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

bool mp_function_matches(const char *pattern, const char *label)
{
    /* A name such as "operator new[]" must match itself, though it reads as a pattern. */
    return strcmp(pattern, label) == 0 || fnmatch(pattern, label, 0) == 0;
}

uint32_t mp_frame_alike(const mp_names *names, uint32_t frame, mp_likeness likeness)
{
    const mp_named_frame *named = mp_names_frame(names, frame);
    if (likeness == MP_ALIKE_MODULE)
        return named->same_module;
    bool by_line = likeness == MP_ALIKE_LINE ||
                   (likeness == MP_ALIKE_IN_GRAPH && named->kind == MP_FRAME_PYTHON);
    return by_line ? named->same_line : named->same_function;
}

char *mp_frame_graph_label(const mp_named_frame *frame, const char *file)
{
    char *placed = NULL;
    if (frame->kind == MP_FRAME_PYTHON && (frame->line || !mp_is_import_frame(frame)) &&
        asprintf(&placed, "%s (%s:%" PRIu32 ")", frame->label, file, frame->line) < 0)
        return NULL;
    char *label = mp_text_escaped(MP_TEXT_TERMINAL, placed ? placed : frame->label);
    free(placed);
    return label;
}

uint32_t mp_stack_from_headline(const mp_names *names, uint32_t stack)
{
    uint32_t headline = mp_names_stack(names, stack)->headline;
    for (uint32_t rest = stack; rest; rest = mp_names_stack(names, rest)->parent)
        if (mp_names_stack(names, rest)->frame == headline)
            return rest;
    return stack;
}

uint32_t mp_stack_from_allocating(const mp_names *names, uint32_t stack)
{
    for (uint32_t rest = stack; rest; rest = mp_names_stack(names, rest)->parent) {
        const mp_frame_facts *facts = mp_names_facts(names, mp_names_stack(names, rest)->frame);
        if (facts->role > MP_ROLE_RUNTIME && facts->excuse != MP_EXCUSE_WRAPPER &&
            !(facts->traits & MP_TRAIT_GENERATED))
            return rest;
    }
    return mp_stack_from_headline(names, stack);
}

bool mp_stack_frames(const mp_names *names, uint32_t stack, mp_frame_list *frames)
{
    uint32_t depth = mp_names_stack(names, stack)->depth;
    frames->count = 0;
    if (!MP_EXTEND(*frames, depth ? depth : 1))
        return false;
    for (; depth; stack = mp_names_stack(names, stack)->parent)
        frames->items[--depth] = mp_names_stack(names, stack)->frame;
    return true;
}
