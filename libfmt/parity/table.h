/* The payloads of PARITY records (format.md, 9.1). */
#ifndef MP_LIBFMT_PARITY_TABLE_H
#define MP_LIBFMT_PARITY_TABLE_H

#include "lib/base/memory.h"
#include "libfmt/record.h"

enum { MP_PARITY_TABLE = 1, MP_PARITY_SHARDS };

enum {
    MP_MAX_SHARDS = 256,
    MP_MIN_SHARD_SIZE = 32,
    MP_MAX_SHARD_SIZE = 64 << 10,
    MP_MAX_GROUP_SIZE = 8 << 20,
    MP_PARITY_PREFIX = 2, /* the kind and the mask */
    MP_TABLE_FIXED = MP_PARITY_PREFIX + 18,
    MP_TABLE_MAX = MP_TABLE_FIXED + 8 * MP_MAX_SHARDS
};

/* The data shards come first, then the parity shards. */
typedef struct {
    uint32_t number, size, shard_size;
    uint32_t stored; /* the size of all the group's records */
    unsigned data_shards, parity_shards;
    uint8_t mask;
    bool closing;
    uint64_t checks[MP_MAX_SHARDS];
} mp_group_table;

static inline size_t mp_table_size(const mp_group_table *table)
{
    return MP_TABLE_FIXED + 8 * (size_t)(table->data_shards + table->parity_shards);
}

/* Only the last data shard may be short. */
static inline size_t mp_shard_length(const mp_group_table *table, unsigned shard)
{
    return shard + 1 == table->data_shards ? table->size - shard * table->shard_size
                                           : table->shard_size;
}

void mp_table_encode(const mp_group_table *table, uint8_t out[MP_TABLE_MAX]);

/* Whether a record can be a table, before its payload is read. */
bool mp_may_be_table(const mp_record *record);

/* False if the payload is not a table that meets [parity.table]. */
bool mp_table_decode(const uint8_t *payload, size_t size, mp_group_table *table);

void mp_apply_mask(uint8_t *bytes, size_t size, uint8_t mask);

#endif
