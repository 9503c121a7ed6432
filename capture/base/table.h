/* Maps (scope, key) to an id. Look-ups take no lock. It is split in shards that grow one at a
 * time, so that no insertion is slow. Zero is an empty table. */
#ifndef MP_CAPTURE_TABLE_H
#define MP_CAPTURE_TABLE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MP_SHARD_BITS = 6, MP_SHARDS = 1 << MP_SHARD_BITS, MP_SHARD_GENERATIONS = 32 };

typedef struct {
    _Atomic uint64_t key;
    _Atomic uint64_t value; /* 2^32 x scope + id; 0 if the cell is empty */
} mp_cell;

typedef struct {
    /* The cells' address, plus the logarithm of their number. */
    _Atomic uintptr_t shards[MP_SHARDS];
    uint32_t counts[MP_SHARDS];
    mp_cell *generations[MP_SHARDS][MP_SHARD_GENERATIONS];
} mp_id_table;

static inline uint64_t mp_table_hash(uint32_t scope, uint64_t key)
{
    return (key + scope * 0x2545f4914f6cdd1du) * 0x9e3779b97f4a7c15u;
}

/* 0 if absent. It may miss an entry while another thread inserts. */
static inline uint32_t mp_table_find(const mp_id_table *table, uint32_t scope, uint64_t key)
{
    uint64_t hash = mp_table_hash(scope, key);
    uintptr_t shard =
        atomic_load_explicit(&table->shards[hash >> (64 - MP_SHARD_BITS)], memory_order_acquire);
    if (!shard)
        return 0;
    unsigned bits = shard & 63;
    const mp_cell *cells = (const mp_cell *)(shard - bits);
    for (size_t at = hash << MP_SHARD_BITS >> (64 - bits);; at = (at + 1) & ((1ul << bits) - 1)) {
        uint64_t value = atomic_load_explicit(&cells[at].value, memory_order_acquire);
        if (!value)
            return 0;
        if (value >> 32 == scope &&
            atomic_load_explicit(&cells[at].key, memory_order_relaxed) == key)
            return (uint32_t)value;
    }
}

/* One thread at a time. Neither key nor id is 0. False if memory is short. */
bool mp_table_insert(mp_id_table *table, uint32_t scope, uint64_t key, uint32_t id);

/* Only while nobody else uses the table. */
void mp_table_clear(mp_id_table *table);

#endif
