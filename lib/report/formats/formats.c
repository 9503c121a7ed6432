#include "lib/report/formats/formats.h"

#include "lib/base/text.h"
#include "lib/report/formats/writers.h"
#include "lib/report/html/html.h"

#include <inttypes.h>
#include <string.h>

static const mp_format formats[] = {
    {.name = "text",
     .write = mp_write_text,
     .omits_profile = true,
     .for_people = true,
     .holds_notices = true},
    {.name = "html",
     .write = mp_write_html,
     .for_people = true,
     .holds_notices = true,
     .needs_history = true},
    {.name = "json",
     .write = mp_write_json,
     .omits_profile = true,
     .has_keys = true,
     .holds_notices = true},
    {.name = "csv", .write = mp_write_csv, .omits_profile = true, .has_keys = true},
    {.name = "folded", .write = mp_write_folded},
    {.name = "svg", .write = mp_write_svg, .content = MP_HOLDS_STACKS},
    {.name = "pprof",
     .write = mp_write_pprof,
     .content = MP_HOLDS_STACKS,
     .binary = true,
     .holds_addresses = true},
    {.name = "speedscope", .write = mp_write_speedscope, .content = MP_HOLDS_STACKS},
    {.name = "massif",
     .write = mp_write_massif,
     .content = MP_HOLDS_SNAPSHOTS,
     .most_depth = MP_MASSIF_DEPTH},
};

const mp_format *mp_format_named(const char *name)
{
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (strcmp(formats[i].name, name) == 0)
            return &formats[i];
    return NULL;
}

void mp_format_add_notice(const mp_format *format, mp_report *report)
{
    if (format->has_keys && !format->holds_notices && report->has_unseen &&
        strcmp(report->memory, "heap") == 0)
        MP_NOTICE(report, "This leaves out memory that no hook saw; --memory=all adds it.");
    uint64_t bytes = 0;
    for (size_t i = 0; format->most_depth && i < report->profile.count; i++) {
        const mp_sample *sample = &report->profile.items[i];
        uint32_t depth = mp_names_stack(report->names, sample->stack)->depth + !!sample->root;
        bytes += depth > format->most_depth ? sample->bytes : 0;
    }
    if (bytes)
        MP_NOTICE(report,
                  "%s holds the innermost %" PRIu32 " frames of a stack, so %s is shown without "
                  "its outer callers. --format=pprof holds them all.",
                  format->name, format->most_depth, mp_text_bytes(bytes).text);
}
