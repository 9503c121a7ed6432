/* Chooses the events to print. The reader itself selects times and processes. */
#ifndef MP_TOOLS_MPCAT_FILTER_H
#define MP_TOOLS_MPCAT_FILTER_H

#include "lib/base/ids.h"
#include "lib/symbols/names.h"
#include "tools/mpcat/events.h"

typedef struct {
    bool types[EVENT_TYPES];
    bool chose_types, by_size;
    mp_ids pids, tids;
    uint64_t min_size, max_size;
    const char **functions;
    size_t function_count;
} filter_rules;

/* All rules but those on types, and on what a stack holds. A gap may hide any event, so it passes.
 */
bool filter_takes_event(const filter_rules *rules, const mp_event *event);

/* Whether each named frame and stack matches --function. Zero to start, and free the items. */
typedef struct {
    MP_VECTOR(bool) frames, stacks;
} filter_matches;

/* Fails with MP_NOMEM. */
mp_status filter_takes_stack(const filter_rules *rules, filter_matches *matches,
                             const mp_names *names, uint32_t named, bool *taken);

#endif
