/* Writes the pieces of the page's data. It has no `<`, so no text in it can end its element. */
#ifndef MP_REPORT_HTML_JSON_H
#define MP_REPORT_HTML_JSON_H

#include "lib/report/html/digest.h"

#include <stdio.h>

typedef struct {
    FILE *out;
    const mp_report *report;
    const mp_history *history;
    const mp_digest *digest;
    bool failed; /* for lack of memory */
} mp_page_data;

static inline const char *mp_data_comma(size_t index)
{
    return index ? "," : "";
}

static inline const char *mp_data_truth(bool value)
{
    return value ? "true" : "false";
}

/* `before` is written as it is. With a `key`, they write a further member of an object. */
void mp_data_text(mp_page_data *json, const char *before, const char *text);
void mp_data_texts(mp_page_data *json, const char *key, const char *const *texts, size_t count);
void mp_data_seconds(mp_page_data *json, const char *before, uint64_t time, uint64_t origin);
void mp_data_flag(mp_page_data *json, const char *key, bool value);

/* answer.c: the members that hold what a report's text has: its lines, notices and tables. */
void mp_data_answer(mp_page_data *json, const mp_report *report);

/* excerpts.c: the members that hold the source around the frames' lines. */
void mp_data_excerpts(mp_page_data *json);

#endif
