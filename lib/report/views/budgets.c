/* Limits that a run must keep to, and the leaks that do not count against them. */
#include "lib/base/text.h"
#include "lib/report/views/lost.h"
#include "lib/symbols/interpreter.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const names[MP_BUDGETS] = {"peak", "leaked", "allocations", "RSS", "lost"};

bool mp_budgets_given(const mp_query *query)
{
    for (int budget = 0; budget < MP_BUDGETS; budget++)
        if (query->has_budget[budget])
            return true;
    return false;
}

static uint64_t spent(const mp_pass *pass, mp_budget budget)
{
    switch (budget) {
    case MP_BUDGET_PEAK:
        return mp_level_hooked_peak(&pass->ledger->levels[pass->query->memory]);
    case MP_BUDGET_LEAKED:
        return mp_pass_total(pass, MP_MEASURE_LEAKED).bytes;
    case MP_BUDGET_LOST:
        return mp_pass_total(pass, MP_MEASURE_LOST).bytes;
    case MP_BUDGET_ALLOCATIONS:
        return mp_amount_blocks(mp_pass_total(pass, MP_MEASURE_ALLOCATED));
    default:
        return mp_replay_program_rss(pass->replay).bytes;
    }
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

static const char *first_omission(const mp_coverage *coverage, mp_budget budget)
{
    for (size_t i = 0; i < coverage->omission_count; i++)
        if (budget != MP_BUDGET_RSS || coverage->omissions[i].kind != MP_NOTE_BLOCKS)
            return coverage->omissions[i].text;
    return "a process is missing";
}

/* One that is killed at once may have had no time for a reading. */
static bool lacks_rss(const mp_pass *pass)
{
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        if (process->counted && process->in_range && process->state == MP_PROCESS_ENDED &&
            process->ending.reason == MP_END_EXIT && !process->gauges[MP_GAUGE_RSS_PEAK])
            return true;
    }
    return false;
}

/* The memory that no hook saw and that a budget may have to hold. Finding what was left of it can
 * take a replay, which is spared if even its peak is within the slack. */
static uint64_t unseen_against(mp_pass *pass, mp_budget budget, uint64_t slack)
{
    if (pass->unseen && budget == MP_BUDGET_PEAK)
        return mp_unseen_upper_bound(pass->unseen);
    if (pass->unseen && budget == MP_BUDGET_LEAKED && mp_unseen_peak(pass->unseen) > slack)
        return mp_pass_unseen_leaks(pass);
    return 0;
}

/* Why a total that is within its budget may not be the true one, or NULL. */
static const char *doubt(mp_pass *pass, mp_budget budget, uint64_t value)
{
    const mp_coverage *coverage = &pass->coverage;
    mp_report *report = pass->report;
    if (mp_coverage_is_lossy(coverage))
        return "events were lost";
    if (coverage->misses_processes || (coverage->misses_blocks && budget != MP_BUDGET_RSS))
        return mp_report_text(report, "the capture is partial (%s)",
                              first_omission(coverage, budget));
    if (!anything_ran(pass))
        return "no process ran, so nothing was measured";
    if (budget == MP_BUDGET_RSS && (!value || lacks_rss(pass)))
        return "a process has no reading of it";
    if (budget == MP_BUDGET_LOST)
        return mp_search_doubt(pass, pass->query->budget[budget] - value);
    if (budget == MP_BUDGET_PEAK && pass->culled)
        return "blocks were culled";
    const uint64_t slack = pass->query->budget[budget] - value;
    const uint64_t unseen = unseen_against(pass, budget, slack);
    if (unseen <= slack)
        return NULL;
    return mp_report_text(
        report, "the heap's %s is within %s, but not with the %s in RAM that no hook saw (see %s)",
        mp_text_bytes(value).text, mp_text_bytes(pass->query->budget[budget]).text,
        mp_text_bytes(unseen).text,
        budget == MP_BUDGET_PEAK ? "mpreport peak, and --max-rss" : "mpreport leaks");
}

static bool is_estimate(const mp_pass *pass, mp_budget budget)
{
    if (budget == MP_BUDGET_RSS)
        return false;
    mp_measure measure = budget == MP_BUDGET_PEAK     ? MP_MEASURE_PEAK
                         : budget == MP_BUDGET_LEAKED ? MP_MEASURE_LEAKED
                         : budget == MP_BUDGET_LOST   ? MP_MEASURE_LOST
                                                      : MP_MEASURE_ALLOCATED;
    return mp_amount_error(mp_pass_total(pass, measure));
}

static const char *describe_overrun(mp_pass *pass, mp_budget budget, uint64_t value)
{
    const bool is_sum = budget == MP_BUDGET_RSS && mp_replay_process_count(pass->replay) > 1;
    return mp_report_text(pass->report, "%s: %s%s%s, over the budget of %s%s", names[budget],
                          is_estimate(pass, budget) ? "about " : "", mp_text_count(value).text,
                          budget == MP_BUDGET_ALLOCATIONS ? "" : " bytes",
                          mp_text_count(pass->query->budget[budget]).text,
                          is_sum ? "; shared pages count in each process" : "");
}

void mp_budgets_check(mp_pass *pass)
{
    const mp_query *query = pass->query;
    mp_report *report = pass->report;
    if (!mp_budgets_given(query))
        return;
    bool over = false;
    const char *said = "";
    for (unsigned budget = 0; budget < MP_BUDGETS; budget++) {
        if (!query->has_budget[budget])
            continue;
        uint64_t value = spent(pass, budget);
        const char *why;
        if (value > query->budget[budget]) {
            over = true;
            MP_REPORT_ADD(report, report->overruns, describe_overrun(pass, budget, value));
        } else if (budget == MP_BUDGET_LOST && !mp_lost_is_known(pass)) {
            MP_REPORT_ADD(
                report, report->overruns,
                mp_report_text(report, "lost: cannot be judged: %s", mp_search_why_none(pass)));
        } else if (!query->allow_partial && (why = doubt(pass, budget, value))) {
            bool is_news = strcmp(why, said) != 0;
            said = why;
            MP_REPORT_ADD(report, report->overruns,
                          mp_report_text(report,
                                         "%s: cannot be judged: %s; --allow-partial judges "
                                         "only what was recorded",
                                         names[budget], is_news ? why : "likewise"));
        }
    }
    bool failed = report->overruns.count != 0;
    const char *verdict = over                   ? "failed"
                          : failed               ? "failed, since they cannot be judged"
                          : query->allow_partial ? "met by what was recorded"
                                                 : "met";
    mp_report_fact(report, "budgets", mp_text(failed ? "failed" : "met"));
    MP_REPORT_ADD(report, report->lines, (mp_line){"Budgets", verdict, failed});
}

void mp_budgets_list_suppressed(mp_pass *pass)
{
    const mp_suppressions *suppressions = &pass->query->suppressions;
    mp_report *report = pass->report;
    const bool *has_budget = pass->query->has_budget;
    const bool of_leaks = pass->shows_leaks || has_budget[MP_BUDGET_LEAKED];
    if (!suppressions->patterns.count ||
        !(of_leaks || has_budget[MP_BUDGET_LOST] || pass->query->measure == MP_MEASURE_LOST))
        return;
    mp_amount *hidden = calloc(suppressions->patterns.count + 1, sizeof *hidden), total = {0};
    if (!hidden) {
        report->failed = true;
        return;
    }
    mp_amount excused = {0};
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        mp_amount_add(&excused, mp_pass_leaks(pass, i).parts[MP_LEAK_EXCUSED]);
        if (site->memory == pass->query->memory && !mp_site_is_unseen(site))
            mp_amount_add(&hidden[site->suppression],
                          of_leaks ? mp_site_unfreed(pass->ledger, site)
                                   : mp_site_leaks(pass->ledger, site).parts[MP_LEAK_LOST]);
    }
    mp_grid *grid = mp_report_grid(report, "suppressions",
                                   of_leaks ? "Suppressed leaks" : "Suppressed lost blocks");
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
        if (!amount.blocks && strstr(pattern, "Py") && mp_lacks_interpreter_frames(pass->reader))
            MP_NOTICE(report, "The pattern %s hid nothing, but %s.", pattern,
                      MP_INTERPRETER_FRAMES_HINT);
    }
    free(hidden);
    mp_amount_add(&total, excused);
    mp_report_fact(report, "suppressed_bytes", mp_number(MP_VALUE_BYTES, total.bytes));
    mp_report_fact(report, "suppressed_indirect_bytes", mp_number(MP_VALUE_BYTES, excused.bytes));
    const char *text = mp_pass_amount_text(pass, total, "block");
    if (excused.blocks)
        text = mp_report_text(report, "%s; %s of it because suppressed blocks lead to it", text,
                              mp_text_bytes(excused.bytes).text);
    mp_report_line(report, "Suppressed", text);
}
