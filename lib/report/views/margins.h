/* Shows people a table's error margins only where they matter. Programs get them all. */
#ifndef MP_REPORT_VIEWS_MARGINS_H
#define MP_REPORT_VIEWS_MARGINS_H

#include "lib/report/model.h"

/* For a filled report. It calls the report sampled if a margin is left. */
void mp_margins_trim(mp_report *report);

#endif
