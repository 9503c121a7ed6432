/* Patterns for leaks that are known and accepted, as LeakSanitizer spells them. */
#ifndef MP_SYMBOLS_SUPPRESSIONS_H
#define MP_SYMBOLS_SUPPRESSIONS_H

#include "lib/base/vector.h"

#include <mp/format.h>

/* Zeroed when empty. */
typedef struct {
    MP_VECTOR(char *) patterns;
} mp_suppressions;

/* Adds the `leak:PATTERN` lines of a file in UTF-8, or in UTF-16 with a byte order mark. Fails
 * with MP_NOMEM, or with MP_CORRUPT and the number of a line that is something else. */
mp_status mp_suppressions_parse(mp_suppressions *suppressions, const char *data, size_t size,
                                size_t *line);
void mp_suppressions_free(mp_suppressions *suppressions);

/* 1 plus the index of the first pattern that matches the text, or 0. The text may be NULL. */
uint32_t mp_suppressions_match(const mp_suppressions *suppressions, const char *text);

#endif
