/* The writer of each format, and what they share. */
#ifndef MP_REPORT_FORMATS_WRITERS_H
#define MP_REPORT_FORMATS_WRITERS_H

#include "lib/report/style.h"

/* Massif's own limit. Lines are indented by their depth, so a file grows with its square. */
enum { MP_MASSIF_DEPTH = 200 };

mp_format_writer mp_write_text, mp_write_json, mp_write_csv, mp_write_folded;
mp_format_writer mp_write_svg, mp_write_pprof, mp_write_speedscope, mp_write_massif;

/* A value that is not text as programs read it: unrounded, in bytes or seconds. */
void mp_write_number(FILE *out, const mp_report *report, mp_value value);

#endif
