/* Makes users' text safe to print, and numbers easy to read.
 *
 * In every style but the last, control characters, characters that reorder or break a line on
 * display, and bytes that are not UTF-8 are spelled with a backslash, so that text stays on one
 * line. */
#ifndef MP_BASE_TEXT_H
#define MP_BASE_TEXT_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef enum {
    MP_TEXT_TERMINAL, /* \n, \r, \t and \xNN; escaping twice changes nothing more */
    MP_TEXT_CSV,      /* the same as one RFC 4180 field, which no spreadsheet takes for a formula */
    MP_TEXT_JSON,     /* a string with its quotes; a byte that is not UTF-8 becomes the text \xNN */
    MP_TEXT_SHELL,    /* one word of a command that the user may paste */
    MP_TEXT_UTF8      /* for data: only the bytes that are not UTF-8 are spelled, as \xNN */
} mp_text_style;

/* DuckDB learns a CSV's dialect from its first 20,480 rows. If it sees no quotes there, it fails at
 * a later field that has them. So from about that length, one name in the header is in quotes. The
 * rows stay as plain as they can be, for awk. */
enum { MP_TEXT_CSV_SAMPLED_ROWS = 20000 };

void mp_text_write(FILE *out, mp_text_style style, const char *text);

/* As snprintf: returns the whole length, and ends `out` with a 0 unless `capacity` is 0. */
size_t mp_text_escape(char *out, size_t capacity, mp_text_style style, const char *text);

/* The caller frees the result. NULL if there is no memory. */
char *mp_text_escaped(mp_text_style style, const char *text);

/* Returned by value, for use as in printf("%s", mp_text_bytes(size).text). */
typedef struct {
    char text[32];
} mp_text_number;

mp_text_number mp_text_bytes(uint64_t bytes);          /* 512 B, 1.5 MiB */
mp_text_number mp_text_count(uint64_t count);          /* 1,234,567 */
mp_text_number mp_text_duration(uint64_t nanoseconds); /* 0.250 s, 7200.000 s */
mp_text_number mp_text_signal(uint32_t number);        /* SIGKILL, signal 40 */

/* "" for 1, else "s". */
const char *mp_text_plural(uint64_t count);

#endif
