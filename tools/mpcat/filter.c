#include "tools/mpcat/filter.h"

#include <fnmatch.h>
#include <string.h>

bool id_list_takes(const id_list *ids, uint32_t id)
{
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id)
            return true;
    return ids->count == 0;
}

bool filter_takes_event(const filter_rules *rules, const mp_event *event)
{
    unsigned members = event_members[event->type];
    if (event->type == MP_EVENT_GAP)
        return true;
    if (rules->by_size &&
        (!(members & SHOW_SIZE) || event->size < rules->min_size || event->size > rules->max_size))
        return false;
    return id_list_takes(&rules->tids, event->tid) &&
           (!rules->function_count || members & SHOW_STACK);
}

/* A name such as "operator new[]" must match itself, though it reads as a pattern. */
static bool is_wanted(const filter_rules *rules, const char *label)
{
    for (size_t i = 0; i < rules->function_count; i++)
        if (strcmp(rules->functions[i], label) == 0 || fnmatch(rules->functions[i], label, 0) == 0)
            return true;
    return false;
}

mp_status filter_takes_stack(const filter_rules *rules, filter_matches *matches,
                             const mp_names *names, uint32_t named, bool *taken)
{
    mp_store store = {0};
    while (!store.failed && matches->frames.count < mp_names_frame_count(names)) {
        bool match = is_wanted(rules, mp_names_frame(names, matches->frames.count)->label);
        mp_store_append(&store, &matches->frames, &match, sizeof match);
    }
    /* Parents have lower ids, so each stack costs one step. */
    while (!store.failed && matches->stacks.count <= named) {
        const mp_named_stack *stack = mp_names_stack(names, matches->stacks.count);
        const bool *frames = matches->frames.items, *stacks = matches->stacks.items;
        bool match = stack->depth && (frames[stack->frame] || stacks[stack->parent]);
        mp_store_append(&store, &matches->stacks, &match, sizeof match);
    }
    if (store.failed)
        return MP_NOMEM;
    *taken = ((const bool *)matches->stacks.items)[named];
    return MP_OK;
}
