#include "lib/base/vector.h"

#include <string.h>

bool mp_vector_extend(void *items, size_t *count, size_t *capacity, size_t total, size_t item_size)
{
    static const mp_allocator standard;
    if (total <= *count)
        return true;
    if (total >= INT32_MAX ||
        (total > *capacity && !mp_reserve(&standard, items, capacity, total, item_size)))
        return false;
    char *bytes;
    memcpy(&bytes, items, sizeof bytes);
    memset(bytes + *count * item_size, 0, (total - *count) * item_size);
    *count = total;
    return true;
}

void *mp_vector_append(void *items, size_t *count, size_t *capacity, size_t item_size)
{
    if (!mp_vector_extend(items, count, capacity, *count + 1, item_size))
        return NULL;
    char *bytes;
    memcpy(&bytes, items, sizeof bytes);
    return bytes + (*count - 1) * item_size;
}
