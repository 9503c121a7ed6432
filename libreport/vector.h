/* A growing array. A zeroed one is empty; free(vector.items) ends it. */
#ifndef MP_LIBREPORT_VECTOR_H
#define MP_LIBREPORT_VECTOR_H

#include <stdbool.h>
#include <stddef.h>

#define MP_VECTOR(type)         \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Adds a zeroed item and gives it, or NULL if there is no memory. Items may move. There are always
 * fewer than 2^31, so an index fits in 31 bits. */
#define MP_APPEND(vector) mp_vector_append(&(vector), sizeof *(vector).items)

/* Adds zeroed items until there are at least `total`. False if there is no memory. */
#define MP_EXTEND(vector, total) mp_vector_extend(&(vector), total, sizeof *(vector).items)

#define MP_SORT(vector, compare) mp_vector_sort(&(vector), sizeof *(vector).items, compare)

/* The result of a comparison function for two numbers. */
#define MP_ORDER(a, b) (((a) > (b)) - ((a) < (b)))

void *mp_vector_append(void *vector, size_t item_size);
bool mp_vector_extend(void *vector, size_t total, size_t item_size);
void mp_vector_sort(void *vector, size_t item_size, int (*compare)(const void *, const void *));

#endif
