#include "libfmt/parity/code.h"

#include <isa-l/crc64.h>
#include <isa-l/erasure_code.h>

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

static void expand(uint8_t *matrix, unsigned rows, unsigned columns, uint8_t *tables)
{
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    /* ISA-L 2.30 fills these as 64-bit words, and so in the wrong order here. */
    for (size_t i = 0; i < (size_t)rows * columns * TABLE_BYTES; i++)
        tables[i] = gf_mul(matrix[i / TABLE_BYTES], (uint8_t)(i & 16 ? i << 4 : i & 15));
#else
    ec_init_tables((int)columns, (int)rows, matrix, tables);
#endif
}

static bool multiply(const mp_allocator *allocator, const mp_group_table *table, uint8_t *matrix,
                     unsigned rows, uint8_t *sources[], uint8_t *results[])
{
    unsigned columns = table->data_shards;
    uint8_t *tables = mp_resize(allocator, NULL, (size_t)rows * columns * TABLE_BYTES);
    if (!tables)
        return false;
    expand(matrix, rows, columns, tables);
    ec_encode_data((int)table->shard_size, (int)columns, (int)rows, tables, sources, results);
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
