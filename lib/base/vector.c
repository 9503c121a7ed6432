#include "lib/base/vector.h"

#include <string.h>

bool mp_reserve(const mp_allocator *allocator, void *items, size_t *capacity, size_t count,
                size_t item_size)
{
    if (count > SIZE_MAX / 2 / item_size)
        return false;
    size_t grown = MP_HIGHER(count, *capacity + *capacity / 2 + 1);
    void *block;
    memcpy(&block, items, sizeof block);
    block = mp_resize(allocator, block, grown * item_size);
    if (!block)
        return false;
    memcpy(items, &block, sizeof block);
    *capacity = grown;
    return true;
}

bool mp_store_reserve(mp_store *store, void *items, size_t *capacity, size_t count,
                      size_t item_size)
{
    return mp_store_note(store, count <= INT32_MAX / 2 && mp_reserve(&store->allocator, items,
                                                                     capacity, count, item_size));
}

bool mp_vector_extend(void *items, size_t *count, size_t *capacity, size_t total, size_t item_size)
{
    if (total <= *count)
        return true;
    if (total >= INT32_MAX ||
        (total > *capacity && !mp_reserve(NULL, items, capacity, total, item_size)))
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
