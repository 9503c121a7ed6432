#include "libreport/frames.h"

#include <fnmatch.h>
#include <string.h>

bool mp_function_matches(const char *pattern, const char *label)
{
    /* A name such as "operator new[]" must match itself, though it reads as a pattern. */
    return strcmp(pattern, label) == 0 || fnmatch(pattern, label, 0) == 0;
}

uint32_t mp_stack_from_headline(const mp_names *names, uint32_t stack)
{
    uint32_t headline = mp_names_stack(names, stack)->headline;
    for (uint32_t rest = stack; rest; rest = mp_names_stack(names, rest)->parent)
        if (mp_names_stack(names, rest)->frame == headline)
            return rest;
    return stack;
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
