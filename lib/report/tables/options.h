/* The options of a dataset or a table, read into a request and a filter. */
#ifndef MP_REPORT_TABLES_OPTIONS_H
#define MP_REPORT_TABLES_OPTIONS_H

#include "lib/report/event_filter.h"
#include "lib/report/request.h"

#include <mp/heap.h>

/* Sets of options, as their names with a space before and after each. */
#define MP_OPTIONS_OF_NAMES " debug-dir sysroot skip mine interpreter-frames "
#define MP_OPTIONS_OF_RANGE " from to pid tid function "

/* It points into itself, so it cannot move. */
typedef struct {
    mp_request request;
    mp_filter_rules filter;   /* shares the request's lists */
    const char *part;         /* which of a report's tables, or NULL */
    MP_VECTOR(char *) rivals; /* the files of the run that a diff compares with */
    mp_arena texts;
} mp_table_options;

void mp_table_options_begin(mp_table_options *options, const mp_view *view);
void mp_table_options_free(mp_table_options *options);

/* Each gives MP_MISUSE with the request's complaint, or MP_NOMEM. `user` names what takes only the
 * `allowed` ones. */
mp_status mp_table_options_add(mp_table_options *options, const mp_option *given, size_t count,
                               const char *user, const char *allowed);
mp_status mp_table_options_settle(mp_table_options *options);

#endif
