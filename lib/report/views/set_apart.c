/* What is set apart from leaks: the runtimes' own blocks, and those of Python's start-up and the
 * import of libraries. */
#include "lib/base/text.h"
#include "lib/report/views/measures.h"

#include <inttypes.h>

typedef mp_amount site_share(const mp_pass *pass, size_t index);

static mp_amount of_startup(const mp_pass *pass, size_t index)
{
    const mp_site *site = &pass->ledger->sites.items[index];
    if (!site->startup || site->suppression || site->memory != pass->query->memory ||
        mp_site_is_unseen(site))
        return (mp_amount){0};
    return mp_site_unfreed(pass->ledger, site);
}

static mp_amount lost_in_startup(const mp_pass *pass, size_t index)
{
    if (!of_startup(pass, index).blocks)
        return (mp_amount){0};
    return mp_site_leaks(pass->ledger, &pass->ledger->sites.items[index]).parts[MP_LEAK_LOST];
}

static mp_amount of_runtime(const mp_pass *pass, size_t index)
{
    return pass->ledger->sites.items[index].kept_by
               ? mp_pass_leaks(pass, index).parts[MP_LEAK_RUNTIME]
               : (mp_amount){0};
}

/* It names its largest line, since an installed application can pass for a library. */
static void add_figure(mp_pass *pass, site_share *share, const char *key, const char *label,
                       const char *whose)
{
    enum { LARGE_SITE = 4 << 20 };
    mp_report *report = pass->report;
    mp_amount total = {0};
    uint64_t most = 0;
    uint32_t stack = 0;
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        mp_amount left = share(pass, i);
        mp_amount_add(&total, left);
        stack = left.bytes > most ? pass->ledger->sites.items[i].tag : stack;
        most = MP_HIGHER(most, left.bytes);
    }
    if (!total.bytes)
        return;
    mp_report_fact(report, key, mp_number(MP_VALUE_BYTES, total.bytes));
    const char *text = mp_report_text(report, "%s%s %s", mp_amount_is_rough(total) ? "about " : "",
                                      mp_text_bytes(total.bytes).text, whose);
    const mp_names *names = pass->query->names;
    const mp_named_frame *frame = mp_names_frame(names, mp_names_stack(names, stack)->site);
    if (most >= LARGE_SITE && frame->line)
        text = mp_report_text(report, "%s; %s at %s:%" PRIu32, text, mp_text_bytes(most).text,
                              frame->file, frame->line);
    mp_report_line(report, label, text);
}

void mp_figures_startup(mp_pass *pass)
{
    add_figure(pass, of_startup, "startup_bytes", "Set apart",
               "from Python's start-up and the import of libraries");
}

void mp_figures_lost_in_startup(mp_pass *pass)
{
    add_figure(pass, lost_in_startup, "startup_lost_bytes", "Set apart",
               "lost in Python's start-up and the import of libraries; --mine counts a package");
}

void mp_figures_set_apart(mp_pass *pass)
{
    size_t lines = pass->report->lines.count;
    mp_figures_startup(pass);
    add_figure(pass, of_runtime, "runtime_bytes",
               pass->report->lines.count == lines ? "Set apart" : "",
               "that the runtime libraries keep for themselves");
}
