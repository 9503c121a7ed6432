#include "lib/report/html/json.h"

#include "lib/base/text.h"
#include "libfmt/times.h"

enum { NANOSECOND_DECIMALS = 9 };

/* Control codes and bytes that are not UTF-8 are spelled out, as on a terminal. */
void mp_data_text(mp_page_data *json, const char *before, const char *text)
{
    char *shown = mp_text_escaped(MP_TEXT_TERMINAL, text ? text : "");
    json->failed |= !shown;
    fprintf(json->out, "%s\"", before);
    for (const char *at = shown; at && *at; at++) {
        if (*at == '"' || *at == '\\')
            putc('\\', json->out);
        if (*at == '<')
            fputs("\\u003c", json->out);
        else
            putc(*at, json->out);
    }
    putc('"', json->out);
    free(shown);
}

void mp_data_texts(mp_page_data *json, const char *key, const char *const *texts, size_t count)
{
    fprintf(json->out, ",\n\"%s\":[", key);
    for (size_t i = 0; i < count; i++)
        mp_data_text(json, mp_data_comma(i), texts[i]);
    putc(']', json->out);
}

void mp_data_seconds(mp_page_data *json, const char *before, uint64_t time, uint64_t origin)
{
    char seconds[MP_TIME_TEXT_SIZE];
    mp_time_seconds(seconds, time, origin, NANOSECOND_DECIMALS);
    fprintf(json->out, "%s%s", before, seconds);
}

void mp_data_flag(mp_page_data *json, const char *key, bool value)
{
    fprintf(json->out, ",\"%s\":%s", key, mp_data_truth(value));
}
