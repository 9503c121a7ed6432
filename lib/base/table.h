/* An open-addressed table from 64-bit keys to two 32-bit numbers, in 16 bytes a slot.
 *
 * Probing is linear and removal closes the hole, so a long run of events leaves no debris. A zeroed
 * table is empty. Pointers to slots last until the next change. */
#ifndef MP_BASE_TABLE_H
#define MP_BASE_TABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t key;
    uint32_t value; /* 0 in an empty slot, and only there */
    uint32_t extra;
} mp_slot;

typedef struct {
    mp_slot *slots;
    size_t size; /* a power of two, or 0 */
    size_t count, limit;
    unsigned shift;
} mp_table;

/* Makes room for `total` entries. False if there is no memory. */
bool mp_table_reserve(mp_table *table, size_t total);
void mp_table_clear(mp_table *table);

static inline size_t mp_table_home(const mp_table *table, uint64_t key)
{
    /* The fold keeps addresses with a regular stride from falling into runs. */
    uint64_t mixed = key * UINT64_C(0x9e3779b97f4a7c15);
    return (size_t)((mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93) >> table->shift);
}

static inline mp_slot *mp_table_probe_from(const mp_table *table, size_t home, uint64_t key)
{
    size_t at = home;
    while (table->slots[at].value && table->slots[at].key != key)
        at = (at + 1) & (table->size - 1);
    return &table->slots[at];
}

/* The key's slot, or the empty one where it belongs. The table has slots. */
static inline mp_slot *mp_table_probe(const mp_table *table, uint64_t key)
{
    return mp_table_probe_from(table, mp_table_home(table, key), key);
}

static inline mp_slot *mp_table_find(const mp_table *table, uint64_t key)
{
    if (!table->count)
        return NULL;
    mp_slot *slot = mp_table_probe(table, key);
    return slot->value ? slot : NULL;
}

/* Adds or replaces an entry. False if there is no memory. */
static inline bool mp_table_put(mp_table *table, mp_slot entry)
{
    if (table->count >= table->limit && !mp_table_reserve(table, table->count + 1))
        return false;
    mp_slot *slot = mp_table_probe(table, entry.key);
    table->count += !slot->value;
    *slot = entry;
    return true;
}

static inline void mp_table_remove(mp_table *table, mp_slot *slot)
{
    size_t mask = table->size - 1, hole = (size_t)(slot - table->slots);
    for (size_t at = (hole + 1) & mask; table->slots[at].value; at = (at + 1) & mask) {
        size_t home = mp_table_home(table, table->slots[at].key);
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole].value = 0;
    table->count--;
}

static inline uint64_t mp_table_key(size_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

#endif
