/* The two loops that touch every byte of an input, with vector paths chosen at run time. */
#ifndef MP_LIBFMT_INPUT_BULK_H
#define MP_LIBFMT_INPUT_BULK_H

#include "libfmt/record.h"

/* Equal to mp_hash. */
uint64_t mp_bulk_hash(const uint8_t *data, size_t size);

/* The first sound header that lies wholly in the bytes, or NULL. */
const uint8_t *mp_find_header(const uint8_t *data, size_t size);

#if defined(__x86_64__)
#define MP_HAVE_AVX2_PATH 1
uint64_t mp_hash_avx2(const uint8_t *data, size_t size);

/* Skips whole blocks of the first `starts` bytes in which no header can start. A whole header must
 * fit at each of those starts. */
size_t mp_skip_to_sync_avx2(const uint8_t *data, size_t starts);
#endif

#endif
