/* mpcat's command line. */
#ifndef MP_TOOLS_MPCAT_OPTIONS_H
#define MP_TOOLS_MPCAT_OPTIONS_H

#include "lib/report/event_filter.h"
#include "tools/mpcat/printer.h"

typedef struct {
    const row_format *format;
    const char *from, *to; /* NULL: no bound */
    bool stacks, strict, follow;
    mp_filter_rules rules;
    mp_names_options names;
    const char **debug_dirs;
    char *const *inputs;
    size_t input_count;
} cat_options;

/* True if there is work to do; otherwise *status is the exit code. Free the options either way. */
bool cat_options_parse(int argc, char **argv, cat_options *options, int *status);
void cat_options_free(cat_options *options);

#endif
