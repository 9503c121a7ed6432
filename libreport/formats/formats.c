#include "libreport/formats/formats.h"

#include "libreport/times.h"

#include <inttypes.h>
#include <string.h>

static const mp_format formats[] = {
    {.name = "text", .write = mp_write_text, .for_people = true, .holds_notices = true},
    {.name = "html",
     .write = mp_write_html,
     .for_people = true,
     .holds_notices = true,
     .needs_history = true},
    {.name = "json", .write = mp_write_json, .holds_notices = true},
    {.name = "csv", .write = mp_write_csv},
    {.name = "folded", .write = mp_write_folded},
    {.name = "svg", .write = mp_write_svg, .content = MP_HOLDS_STACKS},
    {.name = "pprof", .write = mp_write_pprof, .content = MP_HOLDS_STACKS, .binary = true},
    {.name = "speedscope", .write = mp_write_speedscope, .content = MP_HOLDS_STACKS},
    {.name = "massif", .write = mp_write_massif, .content = MP_HOLDS_SNAPSHOTS},
};

const mp_format *mp_format_named(const char *name)
{
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    return NULL;
}

void mp_write_number(FILE *out, const mp_report *report, mp_value value)
{
    if (value.type != MP_VALUE_TIME && value.type != MP_VALUE_DURATION) {
        fprintf(out, "%s%" PRIu64, value.sign < 0 ? "-" : "", value.number);
        return;
    }
    char seconds[MP_TIME_TEXT_SIZE];
    mp_time_seconds(seconds, value.number, value.type == MP_VALUE_TIME ? report->origin : 0,
                    report->decimals);
    fputs(seconds, out);
}

void mp_quality_text(char text[MP_QUALITY_TEXT_SIZE], const mp_report *report)
{
    char *end = text;
    *end = 0;
    for (unsigned quality = 0; quality < MP_QUALITY_KINDS; quality++)
        if (report->quality[quality])
            end = stpcpy(stpcpy(end, end == text ? "" : ", "), mp_quality_name(quality));
}
