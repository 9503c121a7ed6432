/* Turns the text of /proc/PID/maps into regions, each with its class. Safe inside malloc. */
#ifndef MP_SESSION_RESIDENT_REGIONS_H
#define MP_SESSION_RESIDENT_REGIONS_H

#include "lib/session/resident/spans.h"
#include "lib/tail/layout.h"

typedef struct {
    mp_spans *found; /* gets each mapping apart, even from a neighbour that is alike */
    uint32_t (*name)(void *context, const char *text); /* gives a string id, or 0 */
    void *context;

    bool saw_tail; /* if not, the text is of another program, or of none */
    uint64_t tail_start;
    uint64_t guard_end; /* of the previous mapping, if it could be a stack's guard */
    uint64_t anonymous_start, anonymous_end; /* of the latest run of such memory */
    size_t own_count, next_own;
    uint64_t own[MP_OWN_RANGES]; /* sorted */
} mp_region_parser;

/* The caller has set the members down to `context`. The tail says what is the profiler's own. */
void mp_regions_begin(mp_region_parser *parser, const mp_tail *tail);

/* Parses the whole lines of a text, which it changes, and returns where the rest begins. */
char *mp_regions_parse(mp_region_parser *parser, char *text);

/* Adds a parsed mapping to `regions`, as a stack from where it sits on guard pages. Since 2.42,
 * glibc makes threads' stacks so. Call it for each mapping in turn, with one cursor. */
void mp_regions_add_guarded(mp_spans *regions, mp_span mapping, mp_span_cursor *guards);

#endif
