#include "libfmt/parity/table.h"

#include "lib/base/bytes.h"

enum { NUMBER = 2, SIZE = 6, SHARD_SIZE = 10, STORED = 14, PARITY_SHARDS = 18, FLAGS = 19 };
enum { CLOSING = 1 };

void mp_apply_mask(uint8_t *bytes, size_t size, uint8_t mask)
{
    for (size_t i = 0; mask && i < size; i++)
        bytes[i] ^= mask;
}

void mp_table_encode(const mp_group_table *table, uint8_t out[MP_TABLE_MAX])
{
    out[0] = MP_PARITY_TABLE;
    out[1] = table->mask;
    mp_store32(out + NUMBER, table->number);
    mp_store32(out + SIZE, table->size);
    mp_store32(out + SHARD_SIZE, table->shard_size);
    mp_store32(out + STORED, table->stored);
    out[PARITY_SHARDS] = (uint8_t)table->parity_shards;
    out[FLAGS] = table->closing ? CLOSING : 0;
    for (size_t i = 0; i < table->data_shards + table->parity_shards; i++)
        mp_store64(out + MP_TABLE_FIXED + 8 * i, table->checks[i]);
    mp_apply_mask(out + MP_PARITY_PREFIX, mp_table_size(table) - MP_PARITY_PREFIX, table->mask);
}

bool mp_may_be_table(const mp_record *record)
{
    return record->type == MP_RECORD_PARITY && !record->stream &&
           record->codec == MP_STORED_PLAIN && record->stored_size >= MP_TABLE_FIXED &&
           record->stored_size <= MP_TABLE_MAX;
}

bool mp_table_decode(const uint8_t *payload, size_t size, mp_group_table *table)
{
    uint8_t plain[MP_TABLE_MAX];
    if (size < MP_TABLE_FIXED || size > sizeof plain || payload[0] != MP_PARITY_TABLE)
        return false;
    memcpy(plain, payload, size);
    table->mask = payload[1];
    mp_apply_mask(plain, size, table->mask);
    table->number = mp_load32(plain + NUMBER);
    table->size = mp_load32(plain + SIZE);
    table->shard_size = mp_load32(plain + SHARD_SIZE);
    table->stored = mp_load32(plain + STORED);
    table->parity_shards = plain[PARITY_SHARDS];
    table->closing = plain[FLAGS] & CLOSING;
    if (!table->size || table->size > MP_MAX_GROUP_SIZE || !table->parity_shards ||
        table->shard_size < MP_MIN_SHARD_SIZE || table->shard_size > MP_MAX_SHARD_SIZE)
        return false;
    table->data_shards = (table->size - 1) / table->shard_size + 1;
    if (size != mp_table_size(table)) /* which also bounds the count of shards */
        return false;
    for (size_t i = 0; i < table->data_shards + table->parity_shards; i++)
        table->checks[i] = mp_load64(plain + MP_TABLE_FIXED + 8 * i);
    return true;
}
