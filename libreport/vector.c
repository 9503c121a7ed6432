#include "libreport/vector.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Vectors are copied to and from this type, since C forbids reading one type as another. */
typedef MP_VECTOR(char) any_vector;

bool mp_vector_extend(void *vector, size_t total, size_t item_size)
{
    any_vector any;
    memcpy(&any, vector, sizeof any);
    if (total <= any.count)
        return true;
    if (total > any.capacity) {
        if (total >= INT32_MAX)
            return false;
        size_t capacity = total + total / 2 + 4;
        char *items = reallocarray(any.items, capacity, item_size);
        if (!items)
            return false;
        any.items = items;
        any.capacity = capacity;
    }
    memset(any.items + any.count * item_size, 0, (total - any.count) * item_size);
    any.count = total;
    memcpy(vector, &any, sizeof any);
    return true;
}

void *mp_vector_append(void *vector, size_t item_size)
{
    any_vector any;
    memcpy(&any, vector, sizeof any);
    if (!mp_vector_extend(vector, any.count + 1, item_size))
        return NULL;
    memcpy(&any, vector, sizeof any);
    return any.items + (any.count - 1) * item_size;
}

void mp_vector_sort(void *vector, size_t item_size, int (*compare)(const void *, const void *))
{
    any_vector any;
    memcpy(&any, vector, sizeof any);
    if (any.count > 1)
        qsort(any.items, any.count, item_size, compare);
}
