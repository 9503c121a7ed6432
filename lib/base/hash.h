/* 64-bit XXH3. Files store its results, so they must never change. */
#ifndef MP_BASE_HASH_H
#define MP_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t mp_hash(const void *data, size_t size);

/* Extends the hash of a sequence of numbers by one more. */
uint64_t mp_digest_next(uint64_t digest, uint64_t value);

#endif
