/* What is set apart from leaks, as Python's start-up and the import of libraries. */
#include "lib/base/text.h"
#include "lib/report/views/pass.h"

#include <inttypes.h>

/* It names its largest line, since an installed application can pass for a library. */
void mp_figures_startup(mp_pass *pass)
{
    enum { LARGE_SITE = 4 << 20 };
    mp_report *report = pass->report;
    mp_amount total = {0};
    uint64_t most = 0;
    uint32_t stack = 0;
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        if (!site->startup || site->suppression || site->memory != pass->query->memory ||
            mp_site_is_unseen(site))
            continue;
        mp_amount left = mp_site_unfreed(pass->ledger, site);
        mp_amount_add(&total, left);
        stack = left.bytes > most ? site->tag : stack;
        most = MP_HIGHER(most, left.bytes);
    }
    if (!total.bytes)
        return;
    mp_report_fact(report, "startup_bytes", mp_number(MP_VALUE_BYTES, total.bytes));
    const char *text =
        mp_report_text(report, "%s%s from Python's start-up and the import of libraries",
                       mp_amount_is_rough(total) ? "about " : "", mp_text_bytes(total.bytes).text);
    const mp_names *names = pass->query->names;
    const mp_named_frame *frame = mp_names_frame(names, mp_names_stack(names, stack)->site);
    if (most >= LARGE_SITE && frame->line)
        text = mp_report_text(report, "%s; %s at %s:%" PRIu32, text, mp_text_bytes(most).text,
                              frame->file, frame->line);
    mp_report_line(report, "Set apart", text);
}
