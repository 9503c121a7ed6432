#include "lib/base/hash.h"

#include "lib/base/bytes.h"

/* Inlined so that the preload library cannot bind to a host's own xxHash. */
#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t mp_hash(const void *data, size_t size)
{
    return XXH3_64bits(size ? data : "", size);
}

uint64_t mp_digest_next(uint64_t digest, uint64_t value)
{
    uint8_t bytes[8];
    mp_store64(bytes, value);
    return XXH3_64bits_withSeed(bytes, sizeof bytes, digest);
}
