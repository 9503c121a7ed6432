#include "lib/base/table.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SMALLEST_BITS = 4, CACHED_SLOTS = 1 << 18, HUGE_PAGE = 2 << 20 };

/* A table that fits the cache is kept sparse, since there a mispredicted probe is the main cost. */
static size_t limit_of(size_t size)
{
    if (size <= CACHED_SLOTS)
        return size / 4;
    return size <= 32 * CACHED_SLOTS ? size / 2 : size / 4 * 3;
}

/* With small pages, nearly every probe of a large table would miss the TLB too. */
static mp_slot *empty_slots(size_t size)
{
    size_t bytes = size * sizeof(mp_slot);
    if (bytes < HUGE_PAGE)
        return calloc(size, sizeof(mp_slot));
    mp_slot *slots = aligned_alloc(HUGE_PAGE, bytes);
    if (!slots)
        return NULL;
    madvise(slots, bytes, MADV_HUGEPAGE);
    return memset(slots, 0, bytes);
}

bool mp_table_reserve(mp_table *table, size_t total)
{
    if (total <= table->limit)
        return true;
    if (total > SIZE_MAX / 4 / sizeof(mp_slot))
        return false;
    unsigned bits = SMALLEST_BITS;
    while (limit_of((size_t)1 << bits) < total)
        bits++;
    size_t size = (size_t)1 << bits;
    mp_table larger = {empty_slots(size), size, table->count, limit_of(size), 64 - bits};
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < table->size; i++)
        if (table->slots[i].value)
            *mp_table_probe(&larger, table->slots[i].key) = table->slots[i];
    free(table->slots);
    *table = larger;
    return true;
}

void mp_table_clear(mp_table *table)
{
    free(table->slots);
    *table = (mp_table){0};
}
