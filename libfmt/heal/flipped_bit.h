/* Finds the one bit whose flip gives some bytes a certain hash. */
#ifndef MP_LIBFMT_HEAL_FLIPPED_BIT_H
#define MP_LIBFMT_HEAL_FLIPPED_BIT_H

#include "lib/base/memory.h"

#define MP_NO_BIT SIZE_MAX

/* The most that a search takes, in about nanoseconds. */
static inline uint64_t mp_flip_search_cost(size_t size)
{
    return (uint64_t)size * size / 256 + 128 * (uint64_t)size;
}

/* Sets *bit to 8 times the byte's offset plus the bit's number, and leaves that bit flipped; or to
 * MP_NO_BIT. False if there is no memory. */
bool mp_find_flipped_bit(const mp_allocator *allocator, uint8_t *bytes, size_t size, uint64_t hash,
                         size_t *bit);

#endif
