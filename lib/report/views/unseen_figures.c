/* What a report says of the memory in RAM that is not in the heap's blocks. */
#include "lib/base/text.h"
#include "lib/report/views/measures.h"

void mp_figures_unseen_apart(mp_pass *pass)
{
    if (pass->unseen && pass->query->unseen == MP_UNSEEN_APART && !pass->report->comparison)
        mp_report_fact(pass->report, "unseen_peak_bytes",
                       mp_number(MP_VALUE_BYTES, mp_unseen_peak(pass->unseen)));
}

void mp_figures_unseen_left(mp_pass *pass, const char *advice)
{
    const mp_query *query = pass->query;
    if (query->unseen != MP_UNSEEN_ADDED)
        return;
    mp_query of_unseen = *query;
    of_unseen.only_unseen = true;
    pass->query = &of_unseen;
    mp_report *report = pass->report;
    uint64_t bytes = mp_pass_unseen(pass, MP_MEASURE_LEAKED);
    mp_report_fact(report, "unseen_left_bytes", mp_number(MP_VALUE_BYTES, bytes));
    if (bytes)
        mp_report_line(report, "Also left",
                       mp_report_text(report, "%s in RAM that no hook saw, in use or spare%s",
                                      mp_text_bytes(bytes).text, advice));
    pass->query = query;
}

/* A file's pages are no leak: the kernel takes them back. */
static uint64_t add_up_leaks(const mp_pass *pass)
{
    uint64_t bytes = 0;
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        if (mp_site_is_unseen(site) && site->kind != MP_SITE_FILE && !site->suppression &&
            !site->startup)
            bytes += mp_site_unfreed(pass->ledger, site).bytes;
    }
    return bytes;
}

uint64_t mp_pass_unseen_leaks(mp_pass *pass)
{
    if (pass->query->unseen == MP_UNSEEN_ADDED)
        return add_up_leaks(pass);
    mp_query with_unseen = *pass->query;
    with_unseen.unseen = MP_UNSEEN_ADDED;
    mp_pass again;
    mp_pass_begin(&again, &with_unseen, (size_t)(pass->subject - pass->query->subjects),
                  pass->report);
    const uint64_t bytes = mp_pass_run_all(&again) ? add_up_leaks(&again) : 0;
    pass->status = mp_pass_end(&again);
    return bytes;
}
