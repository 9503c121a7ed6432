#include "lib/keeper/search/roots.h"

#include "lib/keeper/search/arenas.h"

static bool add_all(mp_search_ranges *to, const mp_search_ranges *from)
{
    for (size_t i = 0; i < from->count; i++)
        if (!mp_ranges_add(to, from->items[i].start, from->items[i].end))
            return false;
    return true;
}

/* A sample among the allocator's blocks has unrecorded neighbours, as with PYTHONMALLOC=malloc. */
static bool has_unrecorded_blocks(const mp_live_set *live, const mp_search_ranges *arenas)
{
    for (size_t i = 0; i < live->sampled.count; i++)
        if (mp_ranges_hold(arenas, live->sampled.items[i].start))
            return true;
    return live->incomplete;
}

/* The program may have moved the break itself, and so own a part of [heap]. */
static bool find_allocator_memory(const mp_root_sources *s, mp_search_ranges *memory)
{
    bool ok = mp_arenas_find(memory, s->space, s->facts);
    if (ok && has_unrecorded_blocks(s->live, memory)) {
        s->live->incomplete = true;
        memory->count = 0;
        return mp_arenas_add_free_parts(memory, s->space);
    }
    for (size_t i = 0; ok && i < s->live->mappings.count; i++)
        ok = mp_ranges_remove(memory, s->live->mappings.items[i].start,
                              s->live->mappings.items[i].end);
    return ok;
}

static void mark_mapping(mp_marker *marker, const mp_space_mapping *mapping,
                         const mp_search_ranges *left_out)
{
    uint64_t at = mapping->start;
    /* Under READ_IMPLIES_EXEC, or with an executable stack, data is executable too. */
    if (mapping->executable && !mapping->is_heap && !mapping->is_stack &&
        !mp_ranges_hold(left_out, at))
        mp_marker_add_code(marker, at, mapping->end);
    for (size_t i = mp_ranges_after(left_out, at); at < mapping->end; i++) {
        mp_search_range next =
            i < left_out->count ? left_out->items[i] : (mp_search_range){UINT64_MAX, UINT64_MAX};
        if (next.start > at)
            mp_marker_add_root(marker, at, MP_LOWER(next.start, mapping->end),
                               mapping->is_c_library);
        at = next.end;
    }
}

static void mark_thread(mp_marker *marker, const mp_address_space *space,
                        const mp_thread_roots *thread)
{
    mp_marker_add_registers(marker, thread->general, MP_GENERAL_REGISTERS);
    if (!mp_thread_is_at_rest(space, thread))
        mp_marker_add_registers(marker, thread->vectors, MP_VECTOR_WORDS);
    /* Its stack may be a block. */
    mp_marker_pin(marker, thread->stack_pointer);
    mp_marker_pin(marker, thread->thread_pointer);
}

/* Such as a garbage collector's heap. */
static bool is_bulky(const mp_space_mapping *mapping)
{
    enum { BULKY = 1 << 20 };
    return !mapping->has_file && !mapping->is_stack && mapping->end - mapping->start >= BULKY;
}

static void mark_mappings(mp_marker *marker, const mp_address_space *space,
                          const mp_search_ranges *left_out, bool bulky)
{
    for (size_t i = 0; i < space->mappings.count; i++) {
        const mp_space_mapping *mapping = &space->mappings.items[i];
        if (mapping->may_hold_pointers && is_bulky(mapping) == bulky)
            mark_mapping(marker, mapping, left_out);
    }
}

bool mp_roots_mark(const mp_root_sources *s, mp_marker *marker)
{
    mp_search_ranges left_out = {0};
    bool ok = find_allocator_memory(s, &left_out) && add_all(&left_out, s->own) &&
              add_all(&left_out, s->dead_stacks);
    mp_ranges_sort(&left_out);
    if (ok) {
        for (size_t i = 0; i < s->threads->count; i++)
            mark_thread(marker, s->space, &s->threads->items[i]);
        mark_mappings(marker, s->space, &left_out, false);
        mp_marker_spread(marker);
        mark_mappings(marker, s->space, &left_out, true);
    }
    MP_CLEAR(NULL, left_out);
    return ok;
}
