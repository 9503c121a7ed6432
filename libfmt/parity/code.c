#include "libfmt/parity/code.h"

#ifdef MP_WITHOUT_ISAL
#include "libfmt/parity/plain.h"
#else
#include <isa-l/crc64.h>
#include <isa-l/erasure_code.h>
#endif
#include <string.h>

enum { TABLE_BYTES = 32 }; /* that ISA-L keeps for each coefficient */

uint64_t mp_shard_check(uint64_t check, const uint8_t *bytes, size_t size)
{
    return crc64_ecma_refl(check, bytes, size);
}

/* A Cauchy matrix, so any square part of it can be inverted. */
static uint8_t coefficient(unsigned parity_shard, unsigned data_shard)
{
    return gf_inv((uint8_t)(parity_shard ^ data_shard));
}

static bool multiply(const mp_allocator *allocator, const mp_group_table *table, uint8_t *matrix,
                     unsigned rows, uint8_t *sources[], uint8_t *results[])
{
    unsigned columns = table->data_shards;
    uint8_t *tables = mp_resize(allocator, NULL, (size_t)rows * columns * TABLE_BYTES);
    if (!tables)
        return false;
    ec_init_tables((int)columns, (int)rows, matrix, tables);
    for (unsigned row = 0; row < rows; row++)
        memset(results[row], 0, table->shard_size);
    /* One source at a time: no prefetcher follows hundreds of them at once. */
    for (unsigned column = 0; column < columns; column++)
        ec_encode_data_update((int)table->shard_size, (int)columns, (int)rows, (int)column, tables,
                              sources[column], results);
    mp_release(allocator, tables);
    return true;
}

/* Rows and columns add up to at most MP_MAX_SHARDS. */
typedef uint8_t shard_matrix[MP_MAX_SHARDS / 2 * (MP_MAX_SHARDS / 2)];

bool mp_shards_encode(const mp_allocator *allocator, const mp_group_table *table, uint8_t *shards[])
{
    unsigned columns = table->data_shards;
    shard_matrix matrix;
    for (unsigned row = 0; row < table->parity_shards; row++)
        for (unsigned column = 0; column < columns; column++)
            matrix[row * columns + column] = coefficient(columns + row, column);
    return multiply(allocator, table, matrix, table->parity_shards, shards, shards + columns);
}

/* A parity shard stands in for each missing one. Only their square of the matrix is inverted. */
bool mp_shards_decode(const mp_allocator *allocator, const mp_group_table *table, uint8_t *shards[],
                      const bool known[])
{
    unsigned columns = table->data_shards, count = 0;
    unsigned missing[MP_MAX_SHARDS], stand_ins[MP_MAX_SHARDS];
    uint8_t *sources[MP_MAX_SHARDS], *results[MP_MAX_SHARDS];
    for (unsigned column = 0, spare = columns; column < columns; column++) {
        sources[column] = shards[column];
        if (known[column])
            continue;
        while (!known[spare])
            spare++;
        sources[column] = shards[spare];
        results[count] = shards[column];
        missing[count] = column;
        stand_ins[count++] = spare++;
    }
    if (!count)
        return true;
    shard_matrix matrix, inverse;
    for (unsigned i = 0; i < count * count; i++)
        matrix[i] = coefficient(stand_ins[i / count], missing[i % count]);
    gf_invert_matrix(matrix, inverse, (int)count);
    for (unsigned row = 0; row < count; row++) {
        const uint8_t *weights = inverse + (size_t)row * count;
        for (unsigned column = 0, passed = 0; column < columns; column++) {
            uint8_t sum = known[column] ? 0 : weights[passed++];
            for (unsigned i = 0; known[column] && i < count; i++)
                sum ^= gf_mul(weights[i], coefficient(stand_ins[i], column));
            matrix[row * columns + column] = sum;
        }
    }
    return multiply(allocator, table, matrix, count, sources, results);
}
