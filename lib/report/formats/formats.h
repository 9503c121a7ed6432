/* The ways to write a report. A format knows the model, and nothing of views or replay. */
#ifndef MP_REPORT_FORMATS_FORMATS_H
#define MP_REPORT_FORMATS_FORMATS_H

#include "lib/report/model.h"

#include <stdio.h>

typedef struct {
    unsigned width; /* of the terminal, or 0 for lines of any length */
    bool colour;
    bool unicode;      /* the locale's text is UTF-8 */
    bool whole_stacks; /* show people every frame */
    bool inverted;     /* a graph starts from the sites */
} mp_style;

/* False if there is no memory. The caller tests the file for errors. */
typedef bool mp_format_writer(FILE *out, const mp_report *report, const mp_style *style);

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
    bool binary;
    bool holds_addresses; /* so the caller keeps offsets, and adds the modules to the report */
    bool needs_history;   /* the caller adds it to the report */
} mp_format;

/* NULL if there is no such format. */
const mp_format *mp_format_named(const char *name);

/* Adds a notice on what the format will leave out of a filled report, if anything. */
void mp_format_add_notice(const mp_format *format, mp_report *report);

/* Massif's own limit. Lines are indented by their depth, so a file grows with its square. */
enum { MP_MASSIF_DEPTH = 200 };

/* For the formats themselves. */
mp_format_writer mp_write_html;
mp_format_writer mp_write_text, mp_write_json, mp_write_csv, mp_write_folded;
mp_format_writer mp_write_svg, mp_write_pprof, mp_write_speedscope, mp_write_massif;

/* A value that is not text as programs read it: unrounded, in bytes or seconds. */
void mp_write_number(FILE *out, const mp_report *report, mp_value value);

/* "complete, sampled". */
enum { MP_QUALITY_TEXT_SIZE = 80 };
void mp_quality_text(char text[MP_QUALITY_TEXT_SIZE], const mp_report *report);

#endif
