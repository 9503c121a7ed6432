/* mpreport's command line. */
#ifndef MP_TOOLS_MPREPORT_OPTIONS_H
#define MP_TOOLS_MPREPORT_OPTIONS_H

#include "lib/report/formats/formats.h"
#include "lib/report/views/views.h"

typedef MP_VECTOR(const char *) text_list;

typedef struct {
    const mp_view *view;
    const mp_format *format;
    mp_query query; /* but for its subjects and names */
    mp_names_options names;
    text_list skip, mine, debug_dirs, suppression_files, at;
    MP_VECTOR(char *) inputs;
    size_t first_run_inputs; /* if two runs are compared; else 0 */
    const char *from, *to, *output;
    bool force, follow;
    bool fills_screen; /* the number of rows is the terminal's to decide */
} report_options;

/* False if the program should end now, with `status`. Free the options either way. */
bool report_options_parse(int argc, char **argv, report_options *options, int *status);
void report_options_free(report_options *options);

#endif
