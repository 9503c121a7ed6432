/* mpreport's command line. */
#ifndef MP_TOOLS_MPREPORT_OPTIONS_H
#define MP_TOOLS_MPREPORT_OPTIONS_H

#include "lib/report/request.h"

/* False if the program should end now, with `status`. Free the request either way. */
bool report_options_parse(int argc, char **argv, mp_request *request, int *status);
void report_options_free(mp_request *request);

#endif
