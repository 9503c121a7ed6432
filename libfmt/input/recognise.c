#include "libfmt/recognise.h"

#include "lib/base/bytes.h"
#include "lib/base/memory.h"
#include "libfmt/record.h"

#include <string.h>

#define HAS(offset, magic) has(start, size, offset, magic, sizeof(magic) - 1)

static bool has(const uint8_t *start, size_t size, size_t offset, const char *magic, size_t length)
{
    return size >= offset + length && memcmp(start + offset, magic, length) == 0;
}

/* LZ4 and zstd share these frames, and pzstd starts with one. Gives 0 for anything else. */
static uint64_t skippable_frame_size(const uint8_t *start, size_t size)
{
    enum { HEADER_SIZE = 8, MAGIC = 0x184d2a50, FREE_BITS = 0xf };
    if (size < HEADER_SIZE || (mp_load32(start) | FREE_BITS) != (MAGIC | FREE_BITS))
        return 0;
    return HEADER_SIZE + (uint64_t)mp_load32(start + 4);
}

mp_wrapper mp_recognise_wrapper(const uint8_t *start, size_t size)
{
    if (HAS(0, "\x1f\x8b\x08"))
        return MP_WRAPPER_GZIP;
    size_t frame = (size_t)MP_LOWER(skippable_frame_size(start, size), size);
    if (HAS(frame, "\x04\x22\x4d\x18"))
        return MP_WRAPPER_LZ4;
    return HAS(frame, "\x28\xb5\x2f\xfd") ? MP_WRAPPER_ZSTD : MP_WRAPPER_NONE;
}

const char *mp_wrapper_name(mp_wrapper wrapper)
{
    static const char *const names[] = {
        [MP_WRAPPER_GZIP] = "gzip", [MP_WRAPPER_LZ4] = "lz4", [MP_WRAPPER_ZSTD] = "zstd"};
    return names[wrapper];
}

/* Its first line is "v", and two versions in hexadecimal. */
static bool is_heaptrack(const uint8_t *start, size_t size)
{
    char line[32] = {0};
    memcpy(line, start, size < sizeof line ? size : sizeof line - 1);
    size_t length = HAS(0, "v ") ? strspn(line + 2, "0123456789abcdef ") : 0;
    return length && line[2 + length] == '\n';
}

mp_foreign mp_recognise_foreign(const uint8_t *start, size_t size)
{
#define MAGIC(offset, magic, name)                          \
    {                                                       \
        offset, magic, sizeof(magic) - 1, MP_FOREIGN_##name \
    }
    static const struct {
        size_t offset;
        const char *magic;
        size_t length;
        mp_foreign format;
    } formats[] = {
        MAGIC(0, MP_SIGNATURE, NONE), MAGIC(257, "ustar", TAR),   MAGIC(0, MP_TAIL_SIGNATURE, TAIL),
        MAGIC(0, "memray\0", MEMRAY), MAGIC(0, "desc: ", MASSIF), MAGIC(0, "PERFILE2", PERF),
        MAGIC(0, "2ELIFREP", PERF),   MAGIC(0, "\3757zXZ\0", XZ), MAGIC(0, "BZh", BZIP2),
        MAGIC(0, "PK\3\4", ZIP),      MAGIC(0, "\177ELF", ELF),
    };
#undef MAGIC
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (has(start, size, formats[i].offset, formats[i].magic, formats[i].length))
            return formats[i].format;
    if (mp_recognise_wrapper(start, size))
        return MP_FOREIGN_PACKED_TWICE;
    return is_heaptrack(start, size) ? MP_FOREIGN_HEAPTRACK : MP_FOREIGN_NONE;
}

const char *mp_foreign_name(mp_foreign format)
{
#define TEXT(name, text) text,
    static const char *const names[] = {NULL, MP_FOREIGN_FORMATS(TEXT)};
#undef TEXT
    return names[format];
}
