/* Chooses the readings that show a program at work: not starting, waiting or being torn down. */
#ifndef MP_REPORT_VIEWS_WATCHED_H
#define MP_REPORT_VIEWS_WATCHED_H

#include "lib/report/views/readings.h"

/* If imports and shutdown leave the program's own work under half of the readings, gives the times
 * between which to read again. */
bool mp_watched_narrow(const mp_readings *readings, uint64_t *start, uint64_t *end);

/* Sets `watched` and `busy`, and what each process's log says of its watch. */
void mp_watched_choose(mp_readings *readings);

#endif
