/* A filter on process or thread ids. */
#ifndef MP_BASE_IDS_H
#define MP_BASE_IDS_H

#include "lib/base/vector.h"

typedef MP_VECTOR(uint32_t) mp_ids;

/* An empty list takes every id. */
static inline bool mp_ids_take(const mp_ids *ids, uint32_t id)
{
    for (size_t i = 0; i < ids->count; i++)
        if (ids->items[i] == id)
            return true;
    return ids->count == 0;
}

#endif
