/* The growing array. A zeroed vector is empty, and items may move when it grows. Whatever adds to
 * one gives false or NULL when out of memory. */
#ifndef MP_BASE_VECTOR_H
#define MP_BASE_VECTOR_H

#include "lib/base/memory.h"

#include <stdlib.h>

#define MP_VECTOR(type)                                       \
    struct {                                                  \
        type *items; /* NOLINT(bugprone-macro-parentheses) */ \
        size_t count, capacity;                               \
    }

typedef MP_VECTOR(uint8_t) mp_buffer;

/* `from` is an allocator, NULL, or a store. A store notes a failure, and keeps indexes in 31 bits.
 */
#define MP_RESERVE(from, vector, wanted)                                         \
    ((wanted) <= (vector).capacity ||                                            \
     _Generic((from), mp_store *                                                 \
              : mp_store_reserve, default                                        \
              : mp_reserve)(from, &(vector).items, &(vector).capacity, (wanted), \
                            sizeof *(vector).items)) /* NOLINT(bugprone-sizeof-expression) */

#define MP_PUSH(from, vector, item)                  \
    (MP_RESERVE(from, vector, (vector).count + 1) && \
     ((vector).items[(vector).count++] = (item), true))

/* Adds zeroed items, from the C library, until there are at least `total`. Indexes fit in 31 bits.
 */
#define MP_EXTEND(vector, total)                                                    \
    mp_vector_extend(&(vector).items, &(vector).count, &(vector).capacity, (total), \
                     sizeof *(vector).items) /* NOLINT(bugprone-sizeof-expression) */

/* Extends by one item, and gives its address. */
#define MP_APPEND(vector)                                                  \
    mp_vector_append(&(vector).items, &(vector).count, &(vector).capacity, \
                     sizeof *(vector).items) /* NOLINT(bugprone-sizeof-expression) */

#define MP_CLEAR(allocator, vector)                                \
    (mp_release(allocator, (vector).items), (vector).items = NULL, \
     (vector).count = (vector).capacity = 0)

#define MP_SORT(vector, compare)                                                       \
    ((vector).count > 1 ? qsort((vector).items, (vector).count,                        \
                                sizeof *(vector).items, /* NOLINT(bugprone-sizeof*) */ \
                                compare)                                               \
                        : (void)0)

/* For the macros above. `items` is the address of the array's pointer. */
bool mp_reserve(const mp_allocator *allocator, void *items, size_t *capacity, size_t count,
                size_t item_size);
bool mp_store_reserve(mp_store *store, void *items, size_t *capacity, size_t count,
                      size_t item_size);
bool mp_vector_extend(void *items, size_t *count, size_t *capacity, size_t total, size_t item_size);
void *mp_vector_append(void *items, size_t *count, size_t *capacity, size_t item_size);

#endif
