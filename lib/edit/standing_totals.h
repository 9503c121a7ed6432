/* What a history's `total` events have set, for an excerpt that begins inside it. */
#ifndef MP_EDIT_STANDING_TOTALS_H
#define MP_EDIT_STANDING_TOTALS_H

#include "lib/base/map.h"
#include "lib/base/vector.h"

#include <mp/format.h>

/* Starts zeroed. */
typedef struct {
    MP_VECTOR(mp_event) totals;
    mp_map total_index;
} mp_standing_totals;

/* Takes any event of one stream. False if there is no memory. */
bool mp_standing_totals_take(mp_standing_totals *standing, const mp_event *event);

/* Gives the events that set the same again, and leaves it empty. */
void mp_standing_totals_give(mp_standing_totals *standing, size_t stream,
                             void (*give)(void *context, size_t stream, mp_event event),
                             void *context);

#endif
