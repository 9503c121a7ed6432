/* What a writer of reports is given. */
#ifndef MP_REPORT_STYLE_H
#define MP_REPORT_STYLE_H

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

#endif
