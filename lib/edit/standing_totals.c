#include "lib/edit/standing_totals.h"

#include "lib/base/hash.h"

bool mp_standing_totals_take(mp_standing_totals *standing, const mp_event *event)
{
    if (event->type != MP_EVENT_TOTAL || event->kind != MP_TOTAL_LIVE)
        return true;
    uint64_t key = mp_digest_next(mp_map_key(event->tid, event->stack), event->address);
    size_t at = mp_map_find(&standing->total_index, key);
    if (at == MP_NOWHERE)
        return MP_PUSH(NULL, standing->totals, *event) &&
               mp_map_add(NULL, &standing->total_index, key, standing->totals.count - 1);
    standing->totals.items[at] = *event;
    return true;
}

void mp_standing_totals_give(mp_standing_totals *standing, size_t stream,
                             void (*give)(void *context, size_t stream, mp_event event),
                             void *context)
{
    for (size_t i = 0; i < standing->totals.count; i++)
        if (standing->totals.items[i].value)
            give(context, stream, standing->totals.items[i]);
    MP_CLEAR(NULL, standing->totals);
    mp_map_clear(NULL, &standing->total_index);
}
