#include "lib/keeper/search/arenas.h"

enum {
    WORD = 8,
    PAGE = 4096,
    /* glibc's heaps for threads are aligned to their size, and start with these four words. */
    HEAP_SIZE = 64 << 20,
    HEAP_ARENA = 0,
    HEAP_PREVIOUS = WORD,
    HEAP_USED = 2 * WORD,
    HEAP_MAPPED = 3 * WORD,
    LARGEST_HEAP_HEADER = 64,
    LARGEST_ARENA_HEADER = 2400,
    /* A chunk starts with the size of the one before it, if that is free, and then its own. */
    CHUNK_ALIGNMENT = 16,
    LEAST_CHUNK = 32,
    PREVIOUS_IN_USE = 1,
    CHUNK_FLAGS = 7
};

/* How much of the heap at this address is in use, or 0 if there is none. */
static uint64_t thread_heap_size(mp_address_space *space, uint64_t heap, uint64_t mapping_end)
{
    uint64_t arena = mp_space_word(space, heap + HEAP_ARENA);
    uint64_t previous = mp_space_word(space, heap + HEAP_PREVIOUS);
    uint64_t used = mp_space_word(space, heap + HEAP_USED);
    uint64_t mapped = mp_space_word(space, heap + HEAP_MAPPED);
    bool fits = arena % HEAP_SIZE && arena % HEAP_SIZE <= LARGEST_HEAP_HEADER &&
                previous % HEAP_SIZE == 0 && (previous || arena / HEAP_SIZE == heap / HEAP_SIZE) &&
                (used | mapped) % PAGE == 0 && used <= mapped && mapped <= HEAP_SIZE &&
                heap + mapped <= mapping_end;
    return fits ? used : 0;
}

typedef bool heap_visitor(mp_search_ranges *ranges, mp_address_space *space, uint64_t start,
                          uint64_t used_end, uint64_t end);

static bool each_heap(mp_search_ranges *ranges, mp_address_space *space, heap_visitor *visit)
{
    bool ok = true;
    for (size_t i = 0; ok && i < space->mappings.count; i++) {
        const mp_space_mapping *mapping = &space->mappings.items[i];
        if (mapping->is_heap)
            ok = visit(ranges, space, mapping->start, mapping->end, mapping->end);
        if (mapping->is_heap || mapping->has_file || !mapping->writable)
            continue;
        for (uint64_t heap = (mapping->start + HEAP_SIZE - 1) / HEAP_SIZE * HEAP_SIZE;
             ok && heap < mapping->end; heap += HEAP_SIZE) {
            uint64_t used = thread_heap_size(space, heap, mapping->end);
            ok = !used || visit(ranges, space, heap, heap + used, heap + HEAP_SIZE);
        }
    }
    return ok;
}

static bool add_whole(mp_search_ranges *ranges, mp_address_space *space, uint64_t start,
                      uint64_t used_end, uint64_t end)
{
    (void)space;
    (void)used_end;
    return mp_ranges_add(ranges, start, end);
}

/* If the process's list has overflowed, any range in it may be the program's by now. */
static bool add_listed(mp_search_ranges *arenas, const mp_address_space *space,
                       const mp_search_facts *facts)
{
    uint32_t count;
    if (!mp_space_peek(space, facts->arena_change_count, &count, sizeof count) || !count ||
        count > MP_ARENA_CHANGES)
        return true;
    mp_search_range *changes = malloc(count * sizeof *changes);
    bool ok = changes;
    if (ok && !mp_space_peek(space, facts->arena_changes, changes, count * sizeof *changes))
        count = 0;
    for (uint32_t i = 0; ok && i < count; i++) {
        mp_search_range change = changes[i];
        if (change.start && change.end)
            ok = change.start < change.end ? mp_ranges_add(arenas, change.start, change.end)
                                           : mp_ranges_remove(arenas, change.end, change.start);
    }
    free(changes);
    return ok;
}

bool mp_arenas_find(mp_search_ranges *arenas, mp_address_space *space, const mp_search_facts *facts)
{
    bool ok = add_listed(arenas, space, facts) && each_heap(arenas, space, add_whole);
    mp_ranges_sort(arenas);
    return ok;
}

/* Adds the free chunks, if the chunks from `first` on lead exactly to the end. Otherwise this is no
 * heap of glibc's, or a thread is changing it. The last chunk is always free. */
static bool walk_chunks(mp_search_ranges *unused, mp_address_space *space, uint64_t first,
                        uint64_t end, bool *ok)
{
    const size_t before = unused->count;
    for (uint64_t at = first, previous = 0; *ok;) {
        uint64_t head = mp_space_word(space, at + WORD), size = head & ~(uint64_t)CHUNK_FLAGS;
        if (size % CHUNK_ALIGNMENT || size > end - at)
            break;
        if (!(head & PREVIOUS_IN_USE)) {
            if (!previous || mp_space_word(space, at) != at - previous)
                break;
            *ok = mp_ranges_add(unused, previous + WORD, at + WORD);
        }
        /* A heap that another one follows is closed by two smaller chunks. */
        if (size < LEAST_CHUNK) {
            if (previous && end - at <= LEAST_CHUNK)
                return true;
            break;
        }
        if (at + size == end) {
            *ok = *ok && mp_ranges_add(unused, at + WORD, end);
            return true;
        }
        previous = at;
        at += size;
    }
    unused->count = before;
    return false;
}

/* The first chunk follows headers whose size differs from one release to the next. */
static bool add_free_chunks(mp_search_ranges *unused, mp_address_space *space, uint64_t start,
                            uint64_t used_end, uint64_t end)
{
    bool ok = mp_ranges_add(unused, used_end, end);
    for (uint64_t first = start; ok && first < start + LARGEST_ARENA_HEADER;
         first += CHUNK_ALIGNMENT)
        if (walk_chunks(unused, space, first, used_end, &ok))
            return ok && mp_ranges_add(unused, start, first);
    return ok;
}

bool mp_arenas_add_free_parts(mp_search_ranges *unused, mp_address_space *space)
{
    return each_heap(unused, space, add_free_chunks);
}

bool mp_is_dropped_by_allocator(mp_address_space *space, uint64_t start, uint64_t size)
{
    const mp_space_mapping *vtable =
        size == WORD ? mp_space_mapping_at(space, mp_space_word(space, start)) : NULL;
    return vtable && vtable->is_tcmalloc;
}
