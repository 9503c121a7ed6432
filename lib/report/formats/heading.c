#include "lib/report/formats/heading.h"

#include <string.h>

void mp_heading(char text[MP_HEADING_SIZE], const mp_report *report)
{
    char quality[MP_QUALITY_TEXT_SIZE];
    mp_quality_text(quality, report);
    snprintf(text, MP_HEADING_SIZE, "%c%s %s memory%s (capture: %s)", *report->measure - 'a' + 'A',
             report->measure + 1, mp_memory_word(report),
             report->comparison ? ", before and after" : "", quality);
}

mp_value mp_fact_named(const mp_report *report, const char *key)
{
    for (size_t i = 0; i < report->facts.count; i++)
        if (strcmp(report->facts.items[i].key, key) == 0)
            return report->facts.items[i].value;
    return mp_text(NULL);
}
