#include "lib/report/views/query.h"

const char *const mp_measure_names[] = {"peak",      "leaked",   "live", "allocated",
                                        "temporary", "resident", "lost", NULL};
const char *const mp_grouping_names[] = {"line",    "function", "module", "stack",
                                         "process", "thread",   NULL};
const char *const mp_memory_names[] = {"heap", "pool", "anonymous", "file", "all", NULL};
