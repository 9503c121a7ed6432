/* Zeroed items for the vectors of lib/base/memory.h, from the C library's allocator. */
#ifndef MP_BASE_VECTOR_H
#define MP_BASE_VECTOR_H

#include "lib/base/memory.h"

#include <stdlib.h>

/* Adds items until there are at least `total`. False if there is no memory. Items may move. There
 * are always fewer than 2^31, so an index fits in 31 bits. */
#define MP_EXTEND(vector, total)                                                    \
    mp_vector_extend(&(vector).items, &(vector).count, &(vector).capacity, (total), \
                     sizeof *(vector).items) /* NOLINT(bugprone-sizeof-expression) */

/* Adds one item and gives it, or NULL if there is no memory. */
#define MP_APPEND(vector)                                                  \
    mp_vector_append(&(vector).items, &(vector).count, &(vector).capacity, \
                     sizeof *(vector).items) /* NOLINT(bugprone-sizeof-expression) */

bool mp_vector_extend(void *items, size_t *count, size_t *capacity, size_t total, size_t item_size);
void *mp_vector_append(void *items, size_t *count, size_t *capacity, size_t item_size);

#endif
