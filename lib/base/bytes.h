/* Bounded reading and unchecked writing of the format's integers. */
#ifndef MP_BASE_BYTES_H
#define MP_BASE_BYTES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { MP_MAX_UVAR = 10 };

static inline uint32_t mp_load32(const uint8_t *p)
{
    return (uint32_t)p[0] | (uint32_t)p[1] << 8 | (uint32_t)p[2] << 16 | (uint32_t)p[3] << 24;
}

static inline uint64_t mp_load64(const uint8_t *p)
{
    return mp_load32(p) | (uint64_t)mp_load32(p + 4) << 32;
}

static inline void mp_store32(uint8_t *p, uint32_t value)
{
    for (int i = 0; i < 4; i++)
        p[i] = (uint8_t)(value >> 8 * i);
}

static inline void mp_store64(uint8_t *p, uint64_t value)
{
    mp_store32(p, (uint32_t)value);
    mp_store32(p + 4, (uint32_t)(value >> 32));
}

/* Signed numbers are two's complement in a uint64_t, so that sums wrap. */
static inline uint64_t mp_zigzag(uint64_t value)
{
    return value << 1 ^ (0 - (value >> 63));
}

static inline uint64_t mp_unzigzag(uint64_t value)
{
    return value >> 1 ^ (0 - (value & 1));
}

/* The put functions return the new end. The caller has made room. */
static inline uint8_t *mp_put_uvar(uint8_t *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static inline uint8_t *mp_put_blob(uint8_t *out, const void *data, size_t size)
{
    out = mp_put_uvar(out, size);
    if (size)
        memcpy(out, data, size);
    return out + size;
}

/* `bad` sticks once a read has run short or met a malformed number; later reads give nothing.
 * Test it before acting on what was read. */
typedef struct {
    const uint8_t *next, *end;
    bool bad;
} mp_cursor;

static inline mp_cursor mp_cursor_over(const uint8_t *data, size_t size)
{
    return (mp_cursor){data, data + size, false};
}

static inline size_t mp_left(const mp_cursor *cursor)
{
    return (size_t)(cursor->end - cursor->next);
}

static inline uint64_t mp_spoil(mp_cursor *cursor)
{
    cursor->next = cursor->end;
    cursor->bad = true;
    return 0;
}

static inline uint8_t mp_get_u8(mp_cursor *cursor)
{
    return cursor->next < cursor->end ? *cursor->next++ : (uint8_t)mp_spoil(cursor);
}

static inline uint64_t mp_get_uvar(mp_cursor *cursor)
{
    if (cursor->next < cursor->end && *cursor->next < 0x80)
        return *cursor->next++;
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->next < cursor->end; shift += 7) {
        uint8_t byte = *cursor->next++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return byte == 0 || (shift == 63 && byte > 1) ? mp_spoil(cursor) : value;
    }
    return mp_spoil(cursor);
}

static inline uint32_t mp_get_uvar32(mp_cursor *cursor)
{
    uint64_t value = mp_get_uvar(cursor);
    return (uint32_t)(value > UINT32_MAX ? mp_spoil(cursor) : value);
}

/* A cursor over the next `size` bytes; an empty one if they are not there. */
static inline mp_cursor mp_get_bytes(mp_cursor *cursor, uint64_t size)
{
    if (size > mp_left(cursor))
        size = mp_spoil(cursor);
    const uint8_t *start = cursor->next;
    if (size) /* an empty cursor may be null */
        cursor->next += size;
    return (mp_cursor){start, cursor->next, cursor->bad};
}

static inline mp_cursor mp_get_blob(mp_cursor *cursor)
{
    return mp_get_bytes(cursor, mp_get_uvar(cursor));
}

#endif
