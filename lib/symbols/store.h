/* The vectors, maps, texts and address ranges of symbol look-up.
 *
 * A store remembers that it ran out of memory. Its containers then stay sound but lack entries, so
 * code may carry on, and must test `failed` before it hands out a result. Zero means empty. */
#ifndef MP_SYMBOLS_STORE_H
#define MP_SYMBOLS_STORE_H

#include "lib/base/map.h"
#include "lib/base/memory.h"

typedef struct {
    mp_allocator allocator;
    bool failed;
} mp_store;

static inline bool mp_store_note(mp_store *store, bool succeeded)
{
    store->failed |= !succeeded;
    return succeeded;
}

/* A position in a vector stays below 2^31, so it fits a map's value. */
#define MP_STORE_PUSH(store, vector, item) \
    mp_store_note(store, (vector).count < INT32_MAX && MP_PUSH(&(store)->allocator, vector, item))

bool mp_store_get(const mp_map *map, uint64_t key, uint32_t *value);

/* The key must be new. */
void mp_store_put(mp_store *store, mp_map *map, uint64_t key, size_t value);

typedef struct {
    mp_arena arena;
    MP_VECTOR(const char *) copies;
    mp_map by_hash;
} mp_texts;

/* Numbers distinct texts from 1. The empty text, and a failure, give 0. */
uint32_t mp_store_number(mp_store *store, mp_texts *texts, const char *text);
const char *mp_store_text(const mp_texts *texts, uint32_t number);

/* The one lasting copy of a text. */
const char *mp_store_keep(mp_store *store, mp_texts *texts, const char *text);
void mp_store_free_texts(mp_store *store, mp_texts *texts);

/* Addresses from `start` up to `end`, and what lies there. */
typedef struct {
    uint64_t start, end;
    uint64_t reach; /* set by sorting: the highest end so far */
    uint64_t owner;
} mp_code_range;

typedef MP_VECTOR(mp_code_range) mp_code_ranges;

void mp_store_add_range(mp_store *store, mp_code_ranges *ranges, uint64_t start, uint64_t end,
                        uint64_t owner);
void mp_store_sort_ranges(mp_code_ranges *ranges);

/* Of the ranges that hold the address, the one that starts last, then has the lowest owner. */
const mp_code_range *mp_store_find_range(const mp_code_ranges *ranges, uint64_t address);

/* The same, for ranges that need not be sorted. */
const mp_code_range *mp_store_scan_ranges(const mp_code_ranges *ranges, uint64_t address);

#endif
