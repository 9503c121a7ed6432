/* Which binaries a report's frames lie in, and where they were loaded. */
#ifndef MP_REPORT_MODULES_H
#define MP_REPORT_MODULES_H

#include "lib/base/vector.h"

#include <stdint.h>

/* Frames know a module by its path, so there is one of these for each path. Its place is that in
 * one of the processes. */
typedef struct {
    const char *path;
    const char *build_id; /* in hexadecimal; "" if it is unknown, or the path had several builds */
    uint64_t bias;
    /* From its code, if the file is here to say where that is, or else from its beginning. The end
     * is 0 if no load was recorded, as in an import. */
    uint64_t start, end;
    uint64_t file_offset; /* of the start */
} mp_report_module;

/* Its texts belong to the report. */
typedef struct {
    const char *program;      /* the executable of the process with the most events, or "" */
    uint64_t sample_interval; /* of that process */
    MP_VECTOR(mp_report_module) list;
} mp_report_modules;

#endif
