/* Makes zlib allocate through the caller's hook. */
#ifndef MP_LIBFMT_ZLIB_MEMORY_H
#define MP_LIBFMT_ZLIB_MEMORY_H

#include "lib/base/vector.h"

#define ZLIB_CONST
#include <zlib.h>

static inline void *mp_zlib_allocate(void *allocator, unsigned count, unsigned size)
{
    return mp_resize(allocator, NULL, (size_t)count * size);
}

static inline void mp_zlib_release(void *allocator, void *block)
{
    mp_release(allocator, block);
}

static inline z_stream mp_zlib_stream(const mp_allocator *allocator)
{
    return (z_stream){
        .zalloc = mp_zlib_allocate, .zfree = mp_zlib_release, .opaque = (void *)allocator};
}

#endif
