/* Maps (parent, key) to an id, exactly. Ids are small numbers that count up, and so form a tree in
 * which most nodes come straight after their parent. Those cost only their key, in an array by id.
 * The others also have a cell in a hash table.
 *
 * Look-ups take no lock. A small table needs no mapping, and a large one is split in shards that
 * grow one at a time, so that no insertion is slow. Zero is an empty table. */
#ifndef MP_CAPTURE_TABLE_H
#define MP_CAPTURE_TABLE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MP_HIGHEST_ID (UINT32_MAX >> 2)

enum { MP_FIRST_CELL_BITS = 9, MP_FIRST_KEY_BITS = 9, MP_SHARD_BITS = 6 };
enum { MP_SHARDS = 1 << MP_SHARD_BITS, MP_KEY_SEGMENTS = 33 - MP_FIRST_KEY_BITS };

typedef _Atomic uint64_t mp_id_word;

/* An array of words is given by its address, plus the logarithm of their number. */
enum { MP_ARRAY_ALIGNMENT = 64 };

typedef struct {
    /* A cell is 2^32 x tag + id, or 0. */
    _Alignas(MP_ARRAY_ALIGNMENT) mp_id_word first_cells[1 << MP_FIRST_CELL_BITS];
    _Atomic uint32_t shard_mask, mapping_count;
    /* Each segment is twice the one before. An id that has a cell has the complement of its key. */
    mp_id_word *_Atomic keys[MP_KEY_SEGMENTS];
    _Atomic uintptr_t shards[MP_SHARDS]; /* arrays of cells */
    uint32_t counts[MP_SHARDS];
    mp_id_word first_keys[1 << MP_FIRST_KEY_BITS];
    uintptr_t mappings[MP_SHARDS * 16]; /* arrays; enough for all ids */
} mp_id_table;

static inline unsigned mp_array_bits(uintptr_t array)
{
    return array % MP_ARRAY_ALIGNMENT;
}

static inline mp_id_word *mp_array_words(uintptr_t array)
{
    return (mp_id_word *)(array - mp_array_bits(array));
}

/* With the same key, no two parents have the same tag. Its low bits choose the shard, so they must
 * not follow the parent's, which repeat in a regular tree. */
static inline uint32_t mp_table_tag(uint32_t parent, uint64_t key)
{
    uint32_t sum = (uint32_t)(key * 0x9e3779b97f4a7c15u >> 32) + parent * 0x85ebca6bu;
    return sum ^ sum >> 12;
}

/* The logarithm of the size of the segment that holds an id's key. */
static inline unsigned mp_segment_bits(uint32_t id)
{
    return 31 ^ (unsigned)__builtin_clz(id + (1u << MP_FIRST_KEY_BITS));
}

/* NULL if the segment is not there yet. */
static inline mp_id_word *mp_table_key_at(const mp_id_table *table, uint32_t id)
{
    unsigned bits = mp_segment_bits(id);
    mp_id_word *keys =
        atomic_load_explicit(&table->keys[bits - MP_FIRST_KEY_BITS], memory_order_acquire);
    return keys ? keys + (id + (1u << MP_FIRST_KEY_BITS) - (1u << bits)) : NULL;
}

static inline bool mp_table_has_key(const mp_id_table *table, uint32_t id, uint64_t key)
{
    const mp_id_word *word = mp_table_key_at(table, id);
    return word && atomic_load_explicit(word, memory_order_acquire) == key;
}

/* 0 if absent. It may miss an entry while another thread inserts. */
static inline __attribute__((always_inline)) uint32_t mp_table_find(const mp_id_table *table,
                                                                    uint32_t parent, uint64_t key)
{
    uint32_t tag = mp_table_tag(parent, key);
    uint32_t mask = atomic_load_explicit(&table->shard_mask, memory_order_relaxed);
    uintptr_t shard = atomic_load_explicit(&table->shards[tag & mask], memory_order_acquire);
    if (!shard)
        return 0;
    const mp_id_word *cells = mp_array_words(shard);
    size_t at = tag >> (32 - mp_array_bits(shard));
    __builtin_prefetch(cells + at);
    if (mp_table_has_key(table, parent + 1, key))
        return parent + 1;
    for (;; at = (at + 1) & (((size_t)1 << mp_array_bits(shard)) - 1)) {
        uint64_t cell = atomic_load_explicit(&cells[at], memory_order_acquire);
        if (!cell || (cell >> 32 == tag && mp_table_has_key(table, (uint32_t)cell, ~key)))
            return (uint32_t)cell;
    }
}

/* The rest are for one thread at a time. */

/* The id is new, and from 1 to MP_HIGHEST_ID. No key is 0, or the complement of another. False if
 * memory is short. */
bool mp_table_insert(mp_id_table *table, uint32_t parent, uint64_t key, uint32_t id);

/* The same in two steps, for when the table need not grow. A signal handler may interrupt either,
 * and insert. Room for one entry is also room for a chain that it begins, up to that id. */
bool mp_table_has_room(const mp_id_table *table, uint32_t parent, uint64_t key, uint32_t id);
bool mp_table_put(mp_id_table *table, uint32_t parent, uint64_t key, uint32_t id);

/* Drops most entries, and gives back their memory. Others may be looking up meanwhile. */
void mp_table_forget(mp_id_table *table);

/* Only while nobody else uses the table. */
void mp_table_clear(mp_id_table *table);

#endif
