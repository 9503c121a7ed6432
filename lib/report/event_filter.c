#include "lib/report/event_filter.h"

#include "lib/symbols/frames.h"

enum { SHOW_RANGE = SHOW_ADDRESS | SHOW_SIZE, SHOW_BLOCK = SHOW_RANGE | SHOW_WEIGHT | SHOW_STACK };

const uint8_t mp_event_members[MP_EVENT_TYPES] = {
    [MP_EVENT_ALLOC] = SHOW_BLOCK | SHOW_DETAILS,
    [MP_EVENT_FREE] = SHOW_ADDRESS,
    [MP_EVENT_MAP] = SHOW_BLOCK | SHOW_DETAILS,
    [MP_EVENT_UNMAP] = SHOW_RANGE | SHOW_WEIGHT,
    [MP_EVENT_FAILED] = SHOW_SIZE | SHOW_STACK | SHOW_DETAILS,
    [MP_EVENT_GAP] = SHOW_DETAILS,
    [MP_EVENT_EXEC] = SHOW_DETAILS,
    [MP_EVENT_EXEC_FAILED] = SHOW_DETAILS,
    [MP_EVENT_THREAD] = SHOW_DETAILS,
    [MP_EVENT_MODULE] = SHOW_RANGE | SHOW_DETAILS,
    [MP_EVENT_GAUGE] = SHOW_SIZE,
    [MP_EVENT_MARK] = SHOW_DETAILS,
    [MP_EVENT_NOTE] = SHOW_DETAILS,
    [MP_EVENT_HELD] = SHOW_BLOCK | SHOW_DETAILS,
    [MP_EVENT_HELD_MAP] = SHOW_BLOCK | SHOW_DETAILS,
    [MP_EVENT_CULLED] = SHOW_SIZE | SHOW_WEIGHT | SHOW_STACK | SHOW_DETAILS,
    [MP_EVENT_REGION] = SHOW_RANGE | SHOW_DETAILS,
    [MP_EVENT_PAGES] = SHOW_RANGE,
    [MP_EVENT_RUNNING] = SHOW_RANGE | SHOW_STACK | SHOW_DETAILS,
    [MP_EVENT_SEARCH] = SHOW_DETAILS,
    [MP_EVENT_UNREACHED] = SHOW_ADDRESS | SHOW_DETAILS,
    [MP_EVENT_TOTAL] = SHOW_SIZE | SHOW_STACK | SHOW_DETAILS,
    [MP_EVENT_TERRITORY] = SHOW_RANGE,
    [MP_EVENT_CLAIM] = SHOW_RANGE | SHOW_STACK | SHOW_DETAILS,
    [MP_EVENT_START] = SHOW_DETAILS,
    [MP_EVENT_END] = SHOW_DETAILS,
};

bool mp_filter_takes_event(const mp_filter_rules *rules, const mp_event *event)
{
    unsigned members = mp_event_members[event->type];
    if (event->type == MP_EVENT_GAP)
        return true;
    if (rules->by_size &&
        (!(members & SHOW_SIZE) || event->size < rules->min_size || event->size > rules->max_size))
        return false;
    return mp_ids_take(&rules->tids, event->tid) &&
           (!rules->function_count || members & SHOW_STACK);
}

static bool is_wanted(const mp_filter_rules *rules, const char *label)
{
    for (size_t i = 0; i < rules->function_count; i++)
        if (mp_function_matches(rules->functions[i], label))
            return true;
    return false;
}

mp_status mp_filter_takes_stack(const mp_filter_rules *rules, mp_filter_matches *matches,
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
