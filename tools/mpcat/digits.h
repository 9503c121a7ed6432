/* Spells numbers with no loop. Each put function returns the new end, and may overwrite up to 32
 * bytes from the old one. */
#ifndef MP_TOOLS_MPCAT_DIGITS_H
#define MP_TOOLS_MPCAT_DIGITS_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Stores the bytes of `digits` from the highest down, less the first `skipped`. */
static inline char *put_digits(char *at, uint64_t digits, unsigned skipped)
{
    digits = htobe64(digits << 8 * skipped);
    memcpy(at, &digits, sizeof digits);
    return at + sizeof digits - skipped;
}

static inline unsigned leading_zero_digits(uint64_t digits)
{
    return (unsigned)__builtin_clzll(digits | 1) / 8;
}

#define EIGHT_DIGITS 100000000
#define EACH_BYTE UINT64_C(0x0101010101010101)

/* One digit a byte, for a value below 10^8. Sizes and ids have unpredictable lengths, so this
 * divides all lanes at once instead of looping. */
static inline uint64_t decimal_digits(uint32_t value)
{
    uint64_t fours = (uint64_t)(value / 10000) << 32 | value % 10000;
    uint64_t hundreds = (fours * 10486 >> 20) & UINT64_C(0x0000007f0000007f);
    uint64_t twos = hundreds << 16 | (fours - hundreds * 100);
    uint64_t tens = (twos * 103 >> 10) & UINT64_C(0x000f000f000f000f);
    return tens << 8 | (twos - tens * 10);
}

char *put_long_decimal(char *at, uint64_t value);

static inline char *put_decimal(char *at, uint64_t value)
{
    if (value >= EIGHT_DIGITS)
        return put_long_decimal(at, value);
    uint64_t digits = decimal_digits((uint32_t)value);
    return put_digits(at, digits + '0' * EACH_BYTE, leading_zero_digits(digits));
}

static inline char *put_hex32(char *at, uint32_t value, bool padded)
{
    uint64_t digits = value;
    digits = (digits | digits << 16) & UINT64_C(0x0000ffff0000ffff);
    digits = (digits | digits << 8) & UINT64_C(0x00ff00ff00ff00ff);
    digits = (digits | digits << 4) & 15 * EACH_BYTE;
    uint64_t letters = ((digits + 6 * EACH_BYTE) >> 4) & EACH_BYTE;
    return put_digits(at, digits + '0' * EACH_BYTE + letters * ('a' - '0' - 10),
                      padded ? 0 : leading_zero_digits(digits));
}

/* The high half of the previous address, which the next one nearly always shares. */
typedef struct {
    uint32_t value, length;
    char text[16];
} hex_prefix;

static inline char *put_address(char *at, uint64_t address, hex_prefix *prefix)
{
    uint32_t high = (uint32_t)(address >> 32);
    if (high != prefix->value || !prefix->length) {
        memcpy(prefix->text, "0x", 3);
        char *end = high ? put_hex32(prefix->text + 2, high, false) : prefix->text + 2;
        prefix->value = high;
        prefix->length = (uint32_t)(end - prefix->text);
    }
    memcpy(at, prefix->text, sizeof prefix->text);
    return put_hex32(at + prefix->length, (uint32_t)address, high);
}

#endif
