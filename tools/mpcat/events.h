/* What there is to show of each type of event, whatever the format. */
#ifndef MP_TOOLS_MPCAT_EVENTS_H
#define MP_TOOLS_MPCAT_EVENTS_H

#include "lib/report/event_filter.h"
#include "libfmt/times.h"

typedef struct {
    const char *key;
    const char *text; /* raw; NULL for a number */
    char number[MP_TIME_TEXT_SIZE];
} event_detail;

typedef struct {
    event_detail items[3];
    size_t count;
    char made_text[MP_TIME_TEXT_SIZE];
} event_details;

/* Fails as the reader does. */
mp_status event_describe(mp_reader *reader, size_t stream, const mp_event *event,
                         event_details *details);

#endif
