/* What an exported profile says about itself. */
#ifndef MP_REPORT_FORMATS_HEADING_H
#define MP_REPORT_FORMATS_HEADING_H

#include "lib/report/formats/writers.h"

/* "Peak heap memory (capture: complete, sampled)". */
enum { MP_HEADING_SIZE = MP_QUALITY_TEXT_SIZE + 100 };
void mp_heading(char text[MP_HEADING_SIZE], const mp_report *report);

/* The report's fact of this key, or one with no value. */
mp_value mp_fact_named(const mp_report *report, const char *key);

#endif
