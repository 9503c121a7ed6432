/* The arithmetic of parity (format.md, 9.2), which is ISA-L's. `shards` points at each of a table's
 * shards, padded to the shard size and with no mask. False means that there is no memory. */
#ifndef MP_LIBFMT_PARITY_CODE_H
#define MP_LIBFMT_PARITY_CODE_H

#include "libfmt/parity/table.h"

/* CRC-64/XZ. `check` is that of the bytes before, or 0. */
uint64_t mp_shard_check(uint64_t check, const uint8_t *bytes, size_t size);

/* Fills the parity shards. */
bool mp_shards_encode(const mp_allocator *allocator, const mp_group_table *table,
                      uint8_t *shards[]);

/* Fills the data shards that are not known. As many shards are known as there are data shards. */
bool mp_shards_decode(const mp_allocator *allocator, const mp_group_table *table, uint8_t *shards[],
                      const bool known[]);

#endif
