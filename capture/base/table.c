#include "capture/base/table.h"

#include "lib/base/os.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Cells of this size are split in shards. Each of those then fills whole pages of any size. */
enum { SPLIT_BITS = 18 };

static size_t array_size(uintptr_t array)
{
    return sizeof(mp_id_word) << mp_array_bits(array);
}

/* Others may still be reading the array. So it stays mapped: a reader sees zeros, and misses. */
static bool wipe(uintptr_t array)
{
    return syscall(SYS_madvise, mp_array_words(array), array_size(array), MADV_DONTNEED) == 0;
}

static bool is_mapped(uintptr_t cells)
{
    return mp_array_bits(cells) > MP_FIRST_CELL_BITS;
}

static mp_id_word *map_words(mp_id_table *table, unsigned bits)
{
    bool has_room = table->mapping_count < sizeof table->mappings / sizeof *table->mappings;
    mp_id_word *words = has_room ? mp_os_map(sizeof *words << bits, -1) : NULL;
    if (words) {
        /* In this order, since a fork may copy the table at any point. */
        table->mappings[table->mapping_count] = (uintptr_t)words + bits;
        table->mapping_count++;
    }
    return words;
}

static void place(mp_id_word *cells, unsigned bits, uint64_t cell)
{
    size_t at = cell >> (64 - bits);
    while (atomic_load_explicit(&cells[at], memory_order_relaxed))
        at = (at + 1) & (((size_t)1 << bits) - 1);
    atomic_store_explicit(&cells[at], cell, memory_order_release);
}

/* A page that is first read and then written takes two faults. */
static void touch_pages(mp_id_word *words, unsigned bits)
{
    for (size_t i = 0; i < (size_t)1 << bits; i += 4096 / sizeof *words)
        atomic_store_explicit(&words[i], 0, memory_order_relaxed);
}

/* Whether each shard's cells would leave a quarter of its part empty. */
static bool splits_evenly(uintptr_t cells)
{
    enum { PART = 1 << (SPLIT_BITS + 1 - MP_SHARD_BITS) };
    uint16_t counts[MP_SHARDS] = {0};
    for (size_t i = 0; i < (size_t)1 << SPLIT_BITS; i++) {
        uint64_t cell = atomic_load_explicit(&mp_array_words(cells)[i], memory_order_relaxed);
        if (cell && ++counts[(cell >> 32) % MP_SHARDS] > PART / 4 * 3)
            return false;
    }
    return true;
}

/* Doubles a shard's cells, as one part or as a part for each shard. */
static bool grow(mp_id_table *table, size_t shard)
{
    uintptr_t old = table->shards[shard];
    unsigned old_bits = mp_array_bits(old);
    mp_id_word *cells = map_words(table, old_bits + 1);
    if (!cells)
        return false;
    touch_pages(cells, old_bits + 1);
    bool splits = !table->shard_mask && old_bits == SPLIT_BITS && splits_evenly(old);
    unsigned part_bits = splits ? MP_SHARD_BITS : 0;
    unsigned bits = old_bits + 1 - part_bits;
    uint32_t part_mask = (1u << part_bits) - 1;
    table->counts[shard] = 0;
    for (size_t i = 0; i < (size_t)1 << old_bits; i++) {
        uint64_t cell = atomic_load_explicit(&mp_array_words(old)[i], memory_order_relaxed);
        size_t part = cell >> 32 & part_mask;
        if (cell) {
            place(cells + (part << bits), bits, cell);
            table->counts[shard + part]++;
        }
    }
    for (size_t part = 0; part <= part_mask; part++)
        table->shards[shard + part] = (uintptr_t)(cells + (part << bits)) + bits;
    table->shard_mask |= part_mask;
    if (is_mapped(old))
        wipe(old);
    return true;
}

static bool has_room_for_cell(const mp_id_table *table, size_t shard)
{
    return table->counts[shard] < ((size_t)1 << mp_array_bits(table->shards[shard])) / 8 * 5;
}

bool mp_table_has_room(const mp_id_table *table, uint32_t parent, uint64_t key, uint32_t id)
{
    return mp_table_key_at(table, id) &&
           has_room_for_cell(table, mp_table_tag(parent, key) & table->shard_mask);
}

static bool make_room(mp_id_table *table, uint32_t parent, uint64_t key, uint32_t id)
{
    if (!table->shards[0]) {
        table->shards[0] = (uintptr_t)table->first_cells + MP_FIRST_CELL_BITS;
        table->keys[0] = table->first_keys;
        touch_pages(table->first_cells, MP_FIRST_CELL_BITS);
    }
    unsigned bits = mp_segment_bits(id);
    if (!table->keys[bits - MP_FIRST_KEY_BITS])
        table->keys[bits - MP_FIRST_KEY_BITS] = map_words(table, bits);
    size_t shard = mp_table_tag(parent, key) & table->shard_mask;
    return has_room_for_cell(table, shard) || grow(table, shard);
}

bool mp_table_put(mp_id_table *table, uint32_t parent, uint64_t key, uint32_t id)
{
    mp_id_word *word = mp_table_key_at(table, id);
    if (!word)
        return false;
    bool follows_parent = id == parent + 1;
    atomic_store_explicit(word, follows_parent ? key : ~key, memory_order_release);
    if (follows_parent)
        return true;
    uint32_t tag = mp_table_tag(parent, key);
    size_t shard = tag & table->shard_mask;
    uintptr_t cells = table->shards[shard];
    table->counts[shard]++;
    place(mp_array_words(cells), mp_array_bits(cells), (uint64_t)tag << 32 | id);
    return true;
}

bool mp_table_insert(mp_id_table *table, uint32_t parent, uint64_t key, uint32_t id)
{
    return make_room(table, parent, key, id) && mp_table_put(table, parent, key, id);
}

void mp_table_forget(mp_id_table *table)
{
    for (size_t shard = 0; shard <= table->shard_mask; shard++)
        if (is_mapped(table->shards[shard]) && wipe(table->shards[shard]))
            table->counts[shard] = 0;
    for (unsigned segment = 1; segment < MP_KEY_SEGMENTS; segment++)
        if (table->keys[segment])
            wipe((uintptr_t)table->keys[segment] + MP_FIRST_KEY_BITS + segment);
}

void mp_table_clear(mp_id_table *table)
{
    if (!table->shards[0])
        return;
    /* Forgotten first: a child forked meanwhile would unmap whatever is there by then. */
    while (table->mapping_count) {
        uintptr_t array = table->mappings[--table->mapping_count];
        mp_os_unmap(mp_array_words(array), array_size(array));
    }
    memset(table->first_keys, 0, sizeof table->first_keys);
    memset(table->first_cells, 0, sizeof table->first_cells);
    memset(table->keys, 0, sizeof table->keys);
    memset(table->counts, 0, sizeof table->counts);
    table->shard_mask = 0;
    for (size_t shard = MP_SHARDS; shard--;)
        atomic_store_explicit(&table->shards[shard], 0, memory_order_release);
}
