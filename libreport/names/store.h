/* The lists, maps and texts of symbol look-up.
 *
 * A store remembers that it ran out of memory. Its containers then stay sound but lack entries, so
 * code may carry on, and must test `failed` before it hands out a result. Zero means empty. */
#ifndef MP_LIBREPORT_NAMES_STORE_H
#define MP_LIBREPORT_NAMES_STORE_H

#include <mp/format.h>

typedef struct {
    mp_allocator allocator;
    bool failed;
} mp_store;

/* Zeroed, or NULL. */
void *mp_store_take(mp_store *store, size_t size);
void mp_store_give_back(mp_store *store, void *block);

/* Holds fewer than 2^31 items. */
typedef struct {
    void *items;
    uint32_t count, capacity;
} mp_store_list;

bool mp_store_append(mp_store *store, mp_store_list *list, const void *item, size_t size);

typedef struct {
    struct mp_store_slot *slots;
    uint32_t count, capacity;
} mp_store_map;

/* Values are below UINT32_MAX. */
bool mp_store_get(const mp_store_map *map, uint64_t key, uint32_t *value);
void mp_store_put(mp_store *store, mp_store_map *map, uint64_t key, uint32_t value);

typedef struct {
    mp_store_list copies;
    mp_store_map by_hash;
} mp_store_texts;

/* Numbers distinct texts from 1. The empty text, and a failure, give 0. */
uint32_t mp_store_number(mp_store *store, mp_store_texts *texts, const char *text);
const char *mp_store_text(const mp_store_texts *texts, uint32_t number);

/* The one lasting copy of a text. */
const char *mp_store_keep(mp_store *store, mp_store_texts *texts, const char *text);
void mp_store_free_texts(mp_store *store, mp_store_texts *texts);

/* Addresses from `start` up to `end`, and what lies there. */
typedef struct {
    uint64_t start, end;
    uint64_t reach; /* set by sorting: the highest end so far */
    uint64_t owner;
} mp_store_range;

void mp_store_add_range(mp_store *store, mp_store_list *ranges, uint64_t start, uint64_t end,
                        uint64_t owner);
void mp_store_sort_ranges(mp_store_list *ranges);

/* Of the ranges that hold the address, the one that starts last, then has the lowest owner. */
const mp_store_range *mp_store_find_range(const mp_store_list *ranges, uint64_t address);

#endif
