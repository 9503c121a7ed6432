/* Chooses the readings that show a program at work: not starting, waiting or being torn down. */
#ifndef MP_REPORT_VIEWS_WATCHED_H
#define MP_REPORT_VIEWS_WATCHED_H

#include "lib/report/views/readings.h"

/* Takes the readings, and sets `watched`, `busy` and what each process's log says of its watch.
 * False after a failure. */
bool mp_watched_read(mp_readings *readings, mp_pass *pass);

#endif
