#include "tools/mpcat/filter.h"

#include "lib/symbols/frames.h"

bool filter_takes_event(const filter_rules *rules, const mp_event *event)
{
    unsigned members = event_members[event->type];
    if (event->type == MP_EVENT_GAP)
        return true;
    if (rules->by_size &&
        (!(members & SHOW_SIZE) || event->size < rules->min_size || event->size > rules->max_size))
        return false;
    return mp_ids_take(&rules->tids, event->tid) &&
           (!rules->function_count || members & SHOW_STACK);
}

static bool is_wanted(const filter_rules *rules, const char *label)
{
    for (size_t i = 0; i < rules->function_count; i++)
        if (mp_function_matches(rules->functions[i], label))
            return true;
    return false;
}

mp_status filter_takes_stack(const filter_rules *rules, filter_matches *matches,
                             const mp_names *names, uint32_t named, bool *taken)
{
    while (matches->frames.count < mp_names_frame_count(names)) {
        const mp_named_frame *frame = mp_names_frame(names, (uint32_t)matches->frames.count);
        if (!MP_PUSH(NULL, matches->frames, is_wanted(rules, frame->label)))
            return MP_NOMEM;
    }
    /* Parents have lower ids, so each stack costs one step. */
    while (matches->stacks.count <= named) {
        const mp_named_stack *stack = mp_names_stack(names, (uint32_t)matches->stacks.count);
        bool match = stack->depth &&
                     (matches->frames.items[stack->frame] || matches->stacks.items[stack->parent]);
        if (!MP_PUSH(NULL, matches->stacks, match))
            return MP_NOMEM;
    }
    *taken = matches->stacks.items[named];
    return MP_OK;
}
