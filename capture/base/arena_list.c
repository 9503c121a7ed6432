#include "capture/base/arena_list.h"

#include <stdbool.h>

static mp_arena_change changes[MP_ARENA_CHANGES];

/* Above MP_ARENA_CHANGES for good, once one has found no place. */
static _Atomic uint32_t count;

static void append(uintptr_t start, uintptr_t end)
{
    uint32_t place = count > MP_ARENA_CHANGES ? MP_ARENA_CHANGES : atomic_fetch_add(&count, 1);
    if (place < MP_ARENA_CHANGES) {
        changes[place].start = start;
        changes[place].end = end;
    }
}

void mp_arena_list_add(const void *start, size_t size)
{
    append((uintptr_t)start, (uintptr_t)start + size);
}

void mp_arena_list_remove(const void *start, size_t size)
{
    const uintptr_t low = (uintptr_t)start, high = low + size;
    bool overlaps = false;
    for (uint32_t i = count; i <= MP_ARENA_CHANGES && i && !overlaps; i--)
        overlaps = changes[i - 1].start < high && low < changes[i - 1].end;
    if (overlaps)
        append(high, low);
}

void mp_arena_list_locate(mp_search_facts *facts)
{
    facts->arena_changes = (uintptr_t)changes;
    facts->arena_change_count = (uintptr_t)&count;
}
