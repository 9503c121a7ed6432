/* What changed between two runs, or between two times of one. Sites are matched by name. */
#include "lib/base/text.h"
#include "lib/report/views/measures.h"
#include "lib/report/views/residence.h"
#include "lib/report/views/rows.h"

static mp_amount collect(mp_groups *groups, mp_pass *pass, bool before, const char *where)
{
    mp_report *report = pass->report;
    mp_measure measure = pass->query->measure;
    mp_amount total = mp_pass_total(pass, measure);
    if (measure == MP_MEASURE_RESIDENT && !pass->residence->account.process_count)
        MP_NOTICE(report, "There is no scan of resident pages %s, so that counts as 0.", where);
    else if (measure == MP_MEASURE_RESIDENT)
        mp_resident_notices(pass);
    pass->shows_leaks = measure == MP_MEASURE_LEAKED;
    mp_groups_collect(groups, pass, measure, before);
    mp_report_fact(report, before ? "before_bytes" : "after_bytes",
                   mp_number(MP_VALUE_BYTES, total.bytes));
    mp_report_fact(report, before ? "before_blocks" : "after_blocks",
                   mp_number(MP_VALUE_COUNT, mp_amount_blocks(total)));
    mp_report_line(report, before ? "Before" : "After",
                   mp_report_text(report, "%s %s %s", mp_pass_amount_text(pass, total, "block"),
                                  measure == MP_MEASURE_PEAK ? "at the peak" : report->measure,
                                  where));
    return total;
}

static mp_amount collect_run(mp_groups *groups, mp_pass *pass, bool before)
{
    if (!mp_pass_run_measure(pass))
        return (mp_amount){0};
    bool more = mp_reader_input_count(pass->reader) > 1;
    return collect(groups, pass, before,
                   mp_report_text(pass->report, "in %s%s", mp_reader_input(pass->reader, 0)->name,
                                  more ? " and others" : ""));
}

static mp_amount collect_time(mp_groups *groups, mp_pass *pass, bool before)
{
    uint64_t time = pass->subject->at[!before];
    bool resident = pass->query->measure == MP_MEASURE_RESIDENT;
    if (!(resident ? mp_residence_run : mp_pass_run_at)(pass, time))
        return (mp_amount){0};
    return collect(groups, pass, before,
                   mp_report_text(pass->report, "at %s", mp_report_time(pass->report, time)));
}

/* The later pass gives up its replay, which has not run yet, for as long as the earlier lasts. */
static void begin_earlier(mp_pass *earlier, mp_pass *later)
{
    mp_pass_free_replay(later);
    mp_pass_begin(earlier, later->query, 0, later->report);
}

static void end_earlier(mp_pass *earlier, mp_pass *later)
{
    later->status = mp_pass_end(earlier);
    if (later->status == MP_OK)
        mp_pass_begin_replay(later);
    mp_budgets_begin(later);
}

/* A pass accounts for the pages of one moment only. */
static mp_amount collect_earlier_time(mp_groups *groups, mp_pass *later)
{
    if (later->query->measure != MP_MEASURE_RESIDENT)
        return collect_time(groups, later, true);
    mp_pass pass;
    begin_earlier(&pass, later);
    mp_amount total = collect_time(groups, &pass, true);
    end_earlier(&pass, later);
    return total;
}

/* Its notices say which run they are about, and give times from that run's own origin. */
static mp_amount collect_earlier_run(mp_groups *groups, mp_pass *later)
{
    mp_report *report = later->report;
    uint64_t origin = report->origin;
    mp_pass pass;
    begin_earlier(&pass, later);
    report->origin = mp_reader_origin(pass.reader);
    mp_amount total = collect_run(groups, &pass, true);
    if (pass.status == MP_OK)
        mp_quality_assess(&pass);
    for (size_t i = 0; i < report->notices.count; i++)
        report->notices.items[i] = mp_report_text(report, "Before: %s", report->notices.items[i]);
    report->origin = origin;
    later->sampled |= pass.sampled;
    end_earlier(&pass, later);
    return total;
}

void mp_view_diff(mp_pass *pass)
{
    mp_report *report = pass->report;
    mp_groups groups = {0};
    bool two_runs = pass->query->subject_count > 1;
    report->comparison = true;
    mp_amount before =
        two_runs ? collect_earlier_run(&groups, pass) : collect_earlier_time(&groups, pass);
    mp_amount after =
        two_runs ? collect_run(&groups, pass, false) : collect_time(&groups, pass, false);
    if (pass->status == MP_OK) {
        mp_value change = mp_change(MP_VALUE_BYTES, before.bytes, after.bytes);
        const char *sign = change.sign < 0 ? "-" : "+", *text = "none";
        mp_report_fact(report, "change_bytes", change);
        if (change.sign)
            text = mp_report_text(report, "%s%s", sign, mp_text_bytes(change.number).text);
        if (change.sign && before.bytes)
            text = mp_report_text(report, "%s (%s%.1f%%)", text, sign,
                                  100.0 * (double)change.number / (double)before.bytes);
        mp_report_line(report, "Change", text);
        mp_groups_add_profile(&groups, pass);
        mp_groups_rank(&groups, pass);
        mp_grid *grid = mp_report_grid(report, "rows", NULL);
        grid->callers = true;
        mp_rows_tabulate(&groups, pass, grid, pass->query->top, mp_rows_change_cells, NULL);
        report->main_grid = grid;
    }
    mp_groups_free(&groups);
}
