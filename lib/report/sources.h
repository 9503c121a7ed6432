/* Reads the source files that frames name, where they are still as they were in the run.
 *
 * A capture holds no source, so a file is judged by its times. A capture may also come from a
 * stranger and name any file, so only what looks like source is ever read. */
#ifndef MP_REPORT_SOURCES_H
#define MP_REPORT_SOURCES_H

#include "lib/symbols/names.h"

#include <mp/reader.h>

/* Zeros allow no file. */
typedef struct {
    const char *root; /* "" for this machine's own files */
    uint64_t began;   /* the run, in nanoseconds since 1970 */
} mp_source_rules;

/* `sysroot` may be NULL. */
mp_source_rules mp_source_rules_of(const mp_reader *reader, const char *sysroot);

typedef struct {
    char *text;
    size_t size;
    size_t offset; /* of the line `passed` + 1 */
    uint32_t passed;
} mp_source_file;

/* Fails with MP_NOMEM, or with MP_END if there is no such file to trust. Close it either way. */
mp_status mp_source_open(mp_source_file *source, mp_source_rules rules,
                         const mp_named_frame *frame);
void mp_source_close(mp_source_file *source);

enum { MP_SOURCE_LINE_SIZE = 200 };

/* Copies as much of a line as fits, with spaces for tabs. Numbers count from 1, and may not fall
 * from one call to the next. False if the file is shorter. */
bool mp_source_line(mp_source_file *source, uint32_t number, char line[MP_SOURCE_LINE_SIZE]);

#endif
