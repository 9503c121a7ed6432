/* Limits that a run must keep to, and the leaks that do not count against them. */
#include "libreport/text.h"
#include "libreport/views/pass.h"

#include <inttypes.h>
#include <stdlib.h>

bool mp_budgets_given(const mp_query *query)
{
    for (int budget = 0; budget < MP_BUDGETS; budget++)
        if (query->has_budget[budget])
            return true;
    return false;
}

static const char *overrun(mp_pass *pass, mp_budget budget)
{
    static const char *const names[] = {"peak", "leaked", "allocations"};
    static const mp_measure measures[] = {MP_MEASURE_PEAK, MP_MEASURE_LEAKED, MP_MEASURE_ALLOCATED};
    mp_amount total = mp_pass_total(pass, measures[budget]);
    bool counts = budget == MP_BUDGET_ALLOCATIONS;
    uint64_t value = counts ? mp_amount_blocks(total) : total.bytes;
    uint64_t limit = pass->query->budget[budget];
    if (value > limit)
        return mp_report_text(pass->report, "%s: %s%s%s, over the budget of %s", names[budget],
                              pass->sampled ? "about " : "", text_count(value).text,
                              counts ? "" : " bytes", text_count(limit).text);
    if (budget == MP_BUDGET_PEAK && pass->report->quality[MP_QUALITY_CULLED])
        return "peak: unknown, since blocks were culled";
    return NULL;
}

static bool anything_ran(const mp_pass *pass)
{
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        if (process->counted && process->in_range)
            return true;
    }
    return false;
}

void mp_budgets_check(mp_pass *pass, bool lossy)
{
    mp_report *report = pass->report;
    if (!mp_budgets_given(pass->query))
        return;
    for (unsigned budget = 0; budget < MP_BUDGETS; budget++) {
        const char *text = pass->query->has_budget[budget] ? overrun(pass, budget) : NULL;
        if (text)
            MP_REPORT_ADD(report, report->overruns, text);
    }
    if (lossy)
        MP_REPORT_ADD(report, report->overruns, "a capture with loss cannot pass a budget");
    else if (!anything_ran(pass))
        MP_REPORT_ADD(report, report->overruns, "no process ran, so nothing was measured");
    bool failed = report->overruns.count != 0;
    mp_report_fact(report, "budgets", mp_text(failed ? "failed" : "met"));
    MP_REPORT_ADD(report, report->lines, (mp_line){"Budgets", failed ? "failed" : "met", failed});
}

void mp_budgets_list_suppressed(mp_pass *pass)
{
    const mp_suppressions *suppressions = &pass->query->suppressions;
    mp_report *report = pass->report;
    if (!suppressions->patterns.count ||
        !(pass->shows_leaks || pass->query->has_budget[MP_BUDGET_LEAKED]))
        return;
    mp_amount *hidden = calloc(suppressions->patterns.count + 1, sizeof *hidden), total = {0};
    if (!hidden) {
        report->failed = true;
        return;
    }
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        mp_sums sums = {0};
        if (site->memory == pass->query->memory)
            mp_ledger_add_up(pass->ledger, site, &sums);
        mp_amount_add(&hidden[mp_pass_traits(pass, site)->suppression], sums.leaked);
    }
    mp_grid *grid = mp_report_grid(report, "suppressions", "Suppressed leaks");
    grid->label_title = "PATTERN";
    for (size_t i = 0; i < suppressions->patterns.count; i++) {
        const char *pattern = suppressions->patterns.items[i];
        mp_amount amount = hidden[i + 1];
        mp_amount_add(&total, amount);
        mp_report_row(report, grid, (mp_row){.label = pattern});
        mp_report_cell(report, grid, "bytes", "BYTES", mp_number(MP_VALUE_BYTES, amount.bytes));
        mp_report_cell(report, grid, "blocks", "BLOCKS",
                       mp_number(MP_VALUE_COUNT, mp_amount_blocks(amount)));
        mp_report_cell(report, grid, "pattern", NULL, mp_text(pattern));
    }
    free(hidden);
    mp_report_fact(report, "suppressed_bytes", mp_number(MP_VALUE_BYTES, total.bytes));
    mp_report_line(report, "Suppressed", mp_figures_amount(pass, total, "block"));
}
