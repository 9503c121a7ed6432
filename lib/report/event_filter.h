/* Chooses the events to show. The reader itself selects times and processes. */
#ifndef MP_REPORT_EVENT_FILTER_H
#define MP_REPORT_EVENT_FILTER_H

#include "lib/diagnose/arguments.h"
#include "lib/symbols/names.h"

/* The members that a type has. SHOW_DETAILS stands for the rest. */
enum { SHOW_ADDRESS = 1, SHOW_SIZE = 2, SHOW_WEIGHT = 4, SHOW_STACK = 8, SHOW_DETAILS = 16 };

extern const uint8_t mp_event_members[MP_EVENT_TYPES];

typedef struct {
    bool types[MP_EVENT_TYPES];
    bool chose_types, by_size;
    mp_ids pids, tids;
    uint64_t min_size, max_size;
    const char **functions;
    size_t function_count;
} mp_filter_rules;

/* All rules but those on types, and on what a stack holds. A gap may hide any event, so it passes.
 */
bool mp_filter_takes_event(const mp_filter_rules *rules, const mp_event *event);

/* Whether each named frame and stack matches --function. Zero to start, and free the items. */
typedef struct {
    MP_VECTOR(bool) frames, stacks;
} mp_filter_matches;

/* Fails with MP_NOMEM. */
mp_status mp_filter_takes_stack(const mp_filter_rules *rules, mp_filter_matches *matches,
                                const mp_names *names, uint32_t named, bool *taken);

#endif
