/* The ways to write a report. A format knows the model, and nothing of views or replay. */
#ifndef MP_REPORT_FORMATS_FORMATS_H
#define MP_REPORT_FORMATS_FORMATS_H

#include "lib/report/style.h"

typedef enum {
    MP_HOLDS_ANY_VIEW,
    MP_HOLDS_STACKS,   /* one profile, with no time */
    MP_HOLDS_SNAPSHOTS /* bytes over time, and the stacks that were live at one time */
} mp_format_content;

typedef struct {
    const char *name;
    mp_format_writer *write;
    mp_format_content content;
    uint32_t most_depth; /* of the stacks that it holds whole, or 0 for any */
    bool for_people;     /* so a few rows are enough */
    bool holds_notices;  /* if not, the caller passes on the notices and the quality */
    bool omits_profile;  /* it writes the tables, and no stacks but theirs */
    bool has_keys;       /* by which scripts read it */
    bool binary;
    bool holds_addresses; /* so the caller keeps offsets, and adds the modules to the report */
    bool needs_history;   /* the caller adds it to the report */
} mp_format;

/* NULL if there is no such format. */
const mp_format *mp_format_named(const char *name);

/* Adds a notice on what the format will leave out of a filled report, if anything. */
void mp_format_add_notice(const mp_format *format, mp_report *report);

#endif
