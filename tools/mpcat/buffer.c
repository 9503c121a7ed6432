#include "tools/mpcat/buffer.h"

#include <endian.h>

void buffer_flush(buffer *out)
{
    if (!out->failed)
        out->failed = fwrite(out->bytes, 1, out->used, stdout) != out->used || fflush(stdout) != 0;
    out->used = 0;
}

void buffer_add(buffer *out, const char *bytes, size_t size)
{
    while (size > sizeof out->bytes - out->used) {
        size_t room = sizeof out->bytes - out->used;
        buffer_end(out, put_bytes(out->bytes + out->used, bytes, room));
        buffer_flush(out);
        bytes += room;
        size -= room;
    }
    buffer_end(out, put_bytes(out->bytes + out->used, bytes, size));
}

void buffer_add_text(buffer *out, const char *text)
{
    buffer_add(out, text, strlen(text));
}

void buffer_add_escaped(buffer *out, text_style style, const char *text)
{
    size_t room = sizeof out->bytes - out->used;
    size_t length = text_escape(out->bytes + out->used, room, style, text);
    if (length < room) {
        out->used += length;
        return;
    }
    buffer_flush(out);
    if (!out->failed)
        text_write(stdout, style, text);
}

word word_of(const char *text)
{
    word w = {.length = (uint8_t)strnlen(text, sizeof w.text)};
    memcpy(w.text, text, w.length);
    return w;
}

/* Stores the bytes of `digits` from the highest down, less the first `skipped`. */
static char *put_digits(char *at, uint64_t digits, unsigned skipped)
{
    digits = htobe64(digits << 8 * skipped);
    memcpy(at, &digits, sizeof digits);
    return at + sizeof digits - skipped;
}

static unsigned leading_zero_digits(uint64_t digits)
{
    return (unsigned)__builtin_clzll(digits | 1) / 8;
}

#define EACH_BYTE UINT64_C(0x0101010101010101)

/* One digit a byte, for a value below 10^8. Sizes and ids have unpredictable lengths, so this
 * divides all lanes at once instead of looping. */
static uint64_t decimal_digits(uint32_t value)
{
    uint64_t fours = (uint64_t)(value / 10000) << 32 | value % 10000;
    uint64_t hundreds = (fours * 10486 >> 20) & UINT64_C(0x0000007f0000007f);
    uint64_t twos = hundreds << 16 | (fours - hundreds * 100);
    uint64_t tens = (twos * 103 >> 10) & UINT64_C(0x000f000f000f000f);
    return tens << 8 | (twos - tens * 10);
}

char *put_decimal(char *at, uint64_t value)
{
    uint32_t groups[2];
    size_t count = 0;
    for (; value >= 100000000; value /= 100000000)
        groups[count++] = (uint32_t)(value % 100000000);
    uint64_t digits = decimal_digits((uint32_t)value);
    at = put_digits(at, digits + '0' * EACH_BYTE, leading_zero_digits(digits));
    while (count > 0)
        at = put_digits(at, decimal_digits(groups[--count]) + '0' * EACH_BYTE, 0);
    return at;
}

static char *put_hex32(char *at, uint32_t value, bool padded)
{
    uint64_t digits = value;
    digits = (digits | digits << 16) & UINT64_C(0x0000ffff0000ffff);
    digits = (digits | digits << 8) & UINT64_C(0x00ff00ff00ff00ff);
    digits = (digits | digits << 4) & 15 * EACH_BYTE;
    uint64_t letters = ((digits + 6 * EACH_BYTE) >> 4) & EACH_BYTE;
    return put_digits(at, digits + '0' * EACH_BYTE + letters * ('a' - '0' - 10),
                      padded ? 0 : leading_zero_digits(digits));
}

char *put_hex(char *at, uint64_t value)
{
    uint32_t high = (uint32_t)(value >> 32);
    at = PUT_LITERAL(at, "0x");
    return put_hex32(high ? put_hex32(at, high, false) : at, (uint32_t)value, high);
}
