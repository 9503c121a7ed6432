#include "capture/base/table.h"

#include "lib/base/os.h"

#include <sys/mman.h>
#include <sys/syscall.h>

enum { FIRST_BITS = 8 };

static void place(mp_cell *cells, unsigned bits, uint64_t key, uint64_t value)
{
    uint64_t hash = mp_table_hash((uint32_t)(value >> 32), key);
    size_t at = hash << MP_SHARD_BITS >> (64 - bits);
    while (atomic_load_explicit(&cells[at].value, memory_order_relaxed))
        at = (at + 1) & ((1ul << bits) - 1);
    atomic_store_explicit(&cells[at].key, key, memory_order_relaxed);
    atomic_store_explicit(&cells[at].value, value, memory_order_release);
}

/* Others may still be reading the old cells. So those stay mapped, and give up their memory: a
 * reader then sees zeros, and misses. */
static bool grow(mp_id_table *table, size_t shard, unsigned old_bits)
{
    unsigned bits = old_bits ? old_bits + 1 : FIRST_BITS;
    mp_cell *cells = bits < MP_SHARD_GENERATIONS ? mp_os_map(sizeof *cells << bits, -1) : NULL;
    if (!cells)
        return false;
    mp_cell *old = table->generations[shard][old_bits];
    for (size_t i = 0; old && i < (size_t)1 << old_bits; i++)
        if (old[i].value)
            place(cells, bits, old[i].key, old[i].value);
    table->generations[shard][bits] = cells;
    atomic_store(&table->shards[shard], (uintptr_t)cells + bits);
    if (old)
        syscall(SYS_madvise, old, sizeof *old << old_bits, MADV_DONTNEED);
    return true;
}

bool mp_table_insert(mp_id_table *table, uint32_t scope, uint64_t key, uint32_t id)
{
    size_t shard = mp_table_hash(scope, key) >> (64 - MP_SHARD_BITS);
    unsigned bits = table->shards[shard] & 63;
    if (table->counts[shard] >= ((size_t)1 << bits) / 8 * 5 && !grow(table, shard, bits))
        return false;
    bits = table->shards[shard] & 63;
    place(table->generations[shard][bits], bits, key, (uint64_t)scope << 32 | id);
    table->counts[shard]++;
    return true;
}

void mp_table_clear(mp_id_table *table)
{
    for (size_t shard = 0; shard < MP_SHARDS; shard++) {
        if (!table->shards[shard])
            continue;
        for (unsigned bits = FIRST_BITS; bits < MP_SHARD_GENERATIONS; bits++) {
            /* Forgotten first: a child forked meanwhile would unmap whatever is there by then. */
            mp_cell *cells = table->generations[shard][bits];
            table->generations[shard][bits] = NULL;
            mp_os_unmap(cells, sizeof *cells << bits);
        }
        table->shards[shard] = table->counts[shard] = 0;
    }
}
