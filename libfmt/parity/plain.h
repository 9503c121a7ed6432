/* What code.c takes from ISA-L, in plain and much slower C. It is for the installed static library
 * alone: distributions ship ISA-L only as a shared one, which a static program cannot link. */
#ifndef MP_LIBFMT_PARITY_PLAIN_H
#define MP_LIBFMT_PARITY_PLAIN_H

#include <stdint.h>
#include <string.h>

static inline uint64_t crc64_ecma_refl(uint64_t check, const uint8_t *bytes, size_t size)
{
    check = ~check;
    for (size_t i = 0; i < size; i++) {
        check ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            check = check >> 1 ^ (check & 1 ? UINT64_C(0xC96C5795D7870F42) : 0);
    }
    return ~check;
}

static inline uint8_t gf_mul(uint8_t left, uint8_t right)
{
    unsigned product = 0;
    for (unsigned term = left; right; right >>= 1, term = term << 1 ^ (term & 0x80 ? 0x11D : 0))
        product ^= right & 1 ? term : 0;
    return (uint8_t)product;
}

/* The 254th power, since the 255th is 1. */
static inline uint8_t gf_inv(uint8_t value)
{
    uint8_t power = 1;
    for (int bit = 1; bit < 8; bit++)
        power = gf_mul(power, value = gf_mul(value, value));
    return power;
}

static inline void add_multiple(uint8_t *sum, uint8_t factor, const uint8_t *row, size_t size)
{
    uint8_t low[16], high[16];
    for (uint8_t i = 0; i < 16; i++) {
        low[i] = gf_mul(factor, i);
        high[i] = gf_mul(factor, (uint8_t)(i << 4));
    }
    for (size_t i = 0; i < size; i++)
        sum[i] ^= low[row[i] & 15] ^ high[row[i] >> 4];
}

/* No pivot of a Cauchy matrix is 0, so rows never have to change places. */
static inline void gf_invert_matrix(uint8_t *matrix, uint8_t *inverse, int order)
{
    size_t n = (size_t)order;
    for (size_t i = 0; i < n * n; i++)
        inverse[i] = i / n == i % n;
    for (size_t pivot = 0; pivot < n; pivot++) {
        uint8_t scale = gf_inv(matrix[pivot * n + pivot]);
        for (size_t i = pivot * n; i < (pivot + 1) * n; i++) {
            matrix[i] = gf_mul(matrix[i], scale);
            inverse[i] = gf_mul(inverse[i], scale);
        }
        for (size_t row = 0; row < n; row++) {
            uint8_t factor = row == pivot ? 0 : matrix[row * n + pivot];
            add_multiple(matrix + row * n, factor, matrix + pivot * n, n);
            add_multiple(inverse + row * n, factor, inverse + pivot * n, n);
        }
    }
}

static inline void ec_init_tables(int columns, int rows, const uint8_t *matrix, uint8_t *tables)
{
    memcpy(tables, matrix, (size_t)columns * (size_t)rows);
}

static inline void ec_encode_data_update(int size, int columns, int rows, int column,
                                         const uint8_t *tables, const uint8_t *source,
                                         uint8_t **results)
{
    for (int row = 0; row < rows; row++)
        add_multiple(results[row], tables[row * columns + column], source, (size_t)size);
}

#endif
