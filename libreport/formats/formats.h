/* The ways to write a report. A format knows the model, and nothing of views or replay. */
#ifndef MP_LIBREPORT_FORMATS_FORMATS_H
#define MP_LIBREPORT_FORMATS_FORMATS_H

#include "libreport/model.h"

#include <stdio.h>

typedef struct {
    unsigned width; /* of the terminal, or 0 for lines of any length */
    bool colour;
    bool unicode;      /* the locale's text is UTF-8 */
    bool whole_stacks; /* show people every frame */
} mp_style;

/* False if there is no memory. The caller tests the file for errors. */
typedef bool mp_format_writer(FILE *out, const mp_report *report, const mp_style *style);

typedef struct {
    const char *name;
    mp_format_writer *write;
    bool for_people;    /* so a few rows are enough */
    bool holds_notices; /* if not, the caller passes on the notices and the quality */
    bool binary;
} mp_format;

/* NULL if there is no such format. */
const mp_format *mp_format_named(const char *name);

/* For the formats themselves. */
mp_format_writer mp_write_text, mp_write_json, mp_write_csv, mp_write_folded;

/* A value that is not text as programs read it: unrounded, in bytes or seconds. */
void mp_write_number(FILE *out, const mp_report *report, mp_value value);

/* "complete, sampled". */
enum { MP_QUALITY_TEXT_SIZE = 80 };
void mp_quality_text(char text[MP_QUALITY_TEXT_SIZE], const mp_report *report);

#endif
