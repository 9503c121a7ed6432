#include "lib/keeper/search/stacks.h"

enum {
    WORD = 8,
    PAGE = 4096,
    RED_ZONE = 128, /* beneath the stack pointer, where a function that calls none keeps data */
    LEAST_STACK = 16 << 10,
    LEAST_INNER_STACK = 2048,
    MOST_STACK_SEARCHED = 1 << 20,
    LARGEST_DESCRIPTOR = 2560,
    /* On x86-64 the descriptor starts with its own address, and has it again. */
    DESCRIPTOR_ALIGNMENT = 64,
    SECOND_SELF = 2 * WORD,
    THREAD_ID = 0x2d0, /* which is -1 once the thread has been joined */
    MOST_PAGES_ABOVE_GUARD = 256
};

bool mp_thread_is_at_rest(const mp_address_space *space, const mp_thread_roots *thread)
{
    const mp_space_mapping *code = mp_space_mapping_at(space, thread->waiting_at);
    return thread->in_call || (code && code->is_c_library);
}

/* A descriptor has the start and the size of its stack side by side. */
static mp_search_range stack_in_descriptor(mp_address_space *space, uint64_t descriptor)
{
    for (uint64_t at = descriptor; at < descriptor + LARGEST_DESCRIPTOR; at += WORD) {
        uint64_t start = mp_space_word(space, at), size = mp_space_word(space, at + WORD);
        if (start && start < at && size >= LEAST_STACK && start + size > at &&
            start + size - at < LEAST_STACK * 64 && (start | size) % PAGE == 0 &&
            mp_space_word(space, at + 2 * WORD) < size)
            return (mp_search_range){start, start + size};
    }
    return (mp_search_range){0};
}

/* A signal's or a coroutine's stack may be an array in a frame, and the frames beneath that are
 * then alive. What tells is a stack_t on the stack, of which the kernel leaves one for a signal. */
static bool is_on_inner_stack(mp_address_space *space, mp_search_range stack, uint64_t top)
{
    const uint64_t end = MP_LOWER(stack.end, top + MOST_STACK_SEARCHED);
    for (uint64_t at = top / WORD * WORD; at + 3 * WORD <= end; at += WORD) {
        uint64_t start = mp_space_word(space, at);
        if (start < stack.start || start > top)
            continue;
        uint64_t size = mp_space_word(space, at + 2 * WORD);
        if (size >= LEAST_INNER_STACK && size < stack.end - start && start + size > top)
            return true;
    }
    return false;
}

/* A thread that is on another stack, as a coroutine is, may still need all of its own. */
static bool add_living(mp_stack_survey *survey, mp_address_space *space,
                       const mp_thread_roots *thread)
{
    uint64_t top = thread->stack_pointer, descriptor = thread->thread_pointer / WORD * WORD;
    const mp_space_mapping *mapping = mp_space_mapping_at(space, top);
    if (!mapping)
        return true;
#ifndef __x86_64__
    descriptor -= LARGEST_DESCRIPTOR;
#endif
    mp_search_range stack = mapping->is_stack ? (mp_search_range){mapping->start, mapping->end}
                                              : stack_in_descriptor(space, descriptor);
    return top >= stack.end || top < stack.start || is_on_inner_stack(space, stack, top) ||
           mp_ranges_add(&survey->dead, stack.start,
                         top - (mp_thread_is_at_rest(space, thread) ? 0 : RED_ZONE));
}

static uint64_t descriptor_in_page(mp_address_space *space, uint64_t page)
{
    for (uint64_t at = page; at < page + PAGE; at += DESCRIPTOR_ALIGNMENT)
        if (mp_space_word(space, at) == at && mp_space_word(space, at + SECOND_SELF) == at)
            return at;
    return 0;
}

typedef struct {
    mp_stack_survey *survey;
    mp_address_space *space;
    const mp_thread_list *threads;
    bool forked;
    bool all_at_rest; /* so none is half-way through starting a thread */
} ended_threads;

/* An ended thread's argument is stale. It follows the address of the thread's function. */
static bool add_argument(const ended_threads *e, uint64_t descriptor, uint64_t end)
{
    for (uint64_t at = descriptor + THREAD_ID; at + WORD < end; at += WORD) {
        const mp_space_mapping *code = mp_space_mapping_at(e->space, mp_space_word(e->space, at));
        if (code && code->executable)
            return mp_ranges_add(&e->survey->dead, at + WORD, at + 2 * WORD);
    }
    return true;
}

/* The descriptor's first words lead to the thread's dynamic storage, which glibc keeps too. */
static bool add_if_ended(const ended_threads *e, uint64_t page)
{
    uint64_t descriptor = descriptor_in_page(e->space, page);
    for (size_t i = 0; descriptor && i < e->threads->count; i++)
        if (e->threads->items[i].thread_pointer == descriptor)
            return true;
    mp_search_range stack =
        descriptor ? stack_in_descriptor(e->space, descriptor) : (mp_search_range){0};
    if (stack.end != page + PAGE)
        return true;
    bool joined = (uint32_t)mp_space_word(e->space, descriptor + THREAD_ID) == UINT32_MAX;
    if (e->forked && !joined) {
        e->survey->has_orphans = true;
        return true;
    }
    if (!mp_ranges_add(&e->survey->dead, stack.start, descriptor))
        return false;
    if (!e->all_at_rest)
        return true;
    return joined ? mp_ranges_add(&e->survey->dead, descriptor + SECOND_SELF, stack.end)
                  : add_argument(e, descriptor, stack.end);
}

/* A stack's top page is mostly the last of a run. But older kernels join a stack with the mapping
 * above it, so above a guard every page is tried. */
static bool add_ended(const ended_threads *e, const mp_space_mapping *mapping, bool guarded)
{
    const mp_search_ranges *present = &e->space->present;
    unsigned tries = guarded ? MOST_PAGES_ABOVE_GUARD : 0;
    for (size_t i = mp_ranges_after(present, mapping->start);
         i < present->count && present->items[i].start < mapping->end; i++) {
        uint64_t last = MP_LOWER(present->items[i].end, mapping->end) - PAGE;
        for (uint64_t page = MP_HIGHER(present->items[i].start, mapping->start);
             tries && page < last; page += PAGE, tries--)
            if (!add_if_ended(e, page))
                return false;
        if (!add_if_ended(e, last))
            return false;
    }
    return true;
}

static bool is_main_stack_in_use(const mp_address_space *space, const mp_thread_list *threads)
{
    for (size_t i = 0; i < threads->count; i++) {
        const mp_space_mapping *stack = mp_space_mapping_at(space, threads->items[i].stack_pointer);
        if (stack && stack->is_stack)
            return true;
    }
    return false;
}

bool mp_stacks_survey(mp_stack_survey *survey, mp_address_space *space,
                      const mp_thread_list *threads, bool forked)
{
    ended_threads e = {survey, space, threads, forked, true};
    bool ok = true;
    for (size_t i = 0; ok && i < threads->count; i++) {
        ok = add_living(survey, space, &threads->items[i]);
        e.all_at_rest &= mp_thread_is_at_rest(space, &threads->items[i]);
    }
    /* The main thread's descriptor is in no stack. */
    survey->has_orphans = forked && !is_main_stack_in_use(space, threads);
#ifndef __x86_64__
    /* Descriptors cannot be recognised, so there is no telling. */
    survey->has_orphans = forked;
#endif
    for (size_t i = 1; ok && i < space->mappings.count; i++) {
        const mp_space_mapping *mapping = &space->mappings.items[i], *below = mapping - 1;
        if (mapping->writable && !mapping->has_file && !mapping->is_heap && !mapping->is_stack)
            ok = add_ended(&e, mapping, !below->readable && below->end == mapping->start);
    }
    return ok;
}
