/* What changed between two runs, or between two times of one. Sites are matched by name, once
 * the earlier run's code has been found in the later. */
#include "lib/base/text.h"
#include "lib/report/views/lost.h"
#include "lib/report/views/residence.h"
#include "lib/report/views/rows.h"
#include "lib/symbols/moves.h"

/* How a run was recorded, as far as that changes what can be compared. */
typedef struct {
    const char *name;
    bool has_python, has_objects, was_searched;
    uint64_t minimum_lifetime;
} recording;

typedef struct {
    mp_groups groups;
    mp_moves moves;
    recording runs[2];
} comparison;

static mp_amount collect(mp_groups *groups, mp_pass *pass, bool before, const char *where)
{
    mp_report *report = pass->report;
    mp_measure measure = pass->query->measure;
    mp_amount total = mp_pass_total(pass, measure);
    if (measure == MP_MEASURE_RESIDENT && !pass->residence->account.process_count)
        MP_NOTICE(report, "There is no scan of resident pages %s, so that counts as 0.", where);
    else if (measure == MP_MEASURE_RESIDENT)
        mp_resident_notices(pass);
    if (measure == MP_MEASURE_LOST) {
        mp_search_warn_of_rest(pass);
        mp_search_warn_of_caution(pass);
    }
    pass->shows_leaks = measure == MP_MEASURE_LEAKED;
    mp_groups_collect(groups, pass, measure, before);
    mp_report_fact(report, before ? "before_bytes" : "after_bytes",
                   mp_number(MP_VALUE_BYTES, total.bytes));
    mp_report_fact(report, before ? "before_blocks" : "after_blocks",
                   mp_number(MP_VALUE_COUNT, mp_amount_blocks(total)));
    mp_report_line(report, before ? "Before" : "After",
                   mp_report_text(report, "%s %s %s", mp_pass_total_text(pass, measure),
                                  measure == MP_MEASURE_PEAK ? "at the peak" : report->measure,
                                  where));
    return total;
}

static void survey_run(comparison *both, mp_pass *pass, size_t index)
{
    recording *run = &both->runs[index];
    run->name = mp_reader_input(pass->reader, 0)->name;
    run->was_searched = mp_lost_is_known(pass);
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        const mp_stream_header *header = mp_pass_header(pass, site->stream);
        mp_amount sum = mp_site_sum(pass->ledger, site, MP_SUM_ALLOCATED);
        pass->report->failed |=
            !mp_moves_note(&both->moves, index, site->tag, (double)sum.bytes, (double)sum.blocks);
        run->minimum_lifetime = MP_HIGHER(run->minimum_lifetime, header->minimum_lifetime);
        if (mp_names_stack(pass->query->names, site->tag)->has_python) {
            run->has_python = true;
            run->has_objects |= (header->flags & MP_STREAM_PYTHON_OBJECTS) != 0;
        }
    }
}

/* Sampling needs no care, since a sample weighs what it stands for. */
static const char *refusal_of(const recording runs[2], mp_pass *pass)
{
    const mp_query *query = pass->query;
    if (runs[0].has_python && runs[1].has_python && runs[0].has_objects != runs[1].has_objects &&
        query->memory != MP_MEMORY_FILE) {
        const recording *with = &runs[runs[1].has_objects], *without = &runs[runs[0].has_objects];
        return mp_report_text(pass->report,
                              "%s counts Python's small objects and %s does not, so the same code "
                              "would differ; record both with the same --python-objects",
                              with->name, without->name);
    }
    if (query->measure == MP_MEASURE_LOST && !(runs[0].was_searched && runs[1].was_searched))
        return mp_report_text(pass->report,
                              "%s was not searched for lost blocks, so it would seem to have none; "
                              "record it with mprun --find-lost, or use --measure=leaked",
                              runs[runs[0].was_searched].name);
    /* Culled blocks are in the totals of what was allocated, and are never leaks. */
    if (runs[0].minimum_lifetime != runs[1].minimum_lifetime && query->memory == MP_MEMORY_HEAP &&
        !mp_measure_is_of_leaks(query->measure) && query->measure != MP_MEASURE_ALLOCATED)
        return mp_report_text(pass->report,
                              "%s and %s leave out different short-lived blocks, so the same code "
                              "would differ; record both with the same --min-lifetime, or use "
                              "--measure=leaked or --measure=allocated",
                              runs[0].name, runs[1].name);
    return NULL;
}

/* The first `count` entries are the earlier run's. */
static void reconcile(comparison *both, mp_pass *pass, size_t count)
{
    mp_report *report = pass->report;
    const char *refusal = refusal_of(both->runs, pass);
    if (refusal) {
        mp_report_notice(report, refusal);
        pass->status = report->failed ? MP_NOMEM : MP_MISUSE;
        return;
    }
    if (report->failed || !mp_moves_find(&both->moves, pass->query->names))
        pass->status = MP_NOMEM;
    mp_group *entries = both->groups.entries.items;
    for (size_t i = 0; i < count && pass->status == MP_OK; i++)
        entries[i].stack = both->moves.moved.items[entries[i].stack];
    if (both->runs[0].has_python != both->runs[1].has_python)
        MP_NOTICE(report, "Only %s has Python's frames, so the rows of the two do not match.",
                  both->runs[both->runs[1].has_python].name);
}

static mp_amount collect_run(comparison *both, mp_pass *pass, bool before)
{
    if (!mp_pass_run_measure(pass))
        return (mp_amount){0};
    survey_run(both, pass, !before);
    bool more = mp_reader_input_count(pass->reader) > 1;
    return collect(&both->groups, pass, before,
                   mp_report_text(pass->report, "in %s%s", mp_reader_input(pass->reader, 0)->name,
                                  more ? " and others" : ""));
}

static mp_amount collect_time(mp_groups *groups, mp_pass *pass, bool before)
{
    uint64_t time = pass->subject->at[!before];
    bool resident = pass->query->measure == MP_MEASURE_RESIDENT;
    bool ran = pass->search_near ? mp_pass_run_all(pass)
                                 : (resident ? mp_residence_run : mp_pass_run_at)(pass, time);
    if (!ran)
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
}

/* A pass accounts for the pages, or takes the searches, of one moment only. */
static mp_amount collect_earlier_time(mp_groups *groups, mp_pass *later)
{
    if (later->query->measure != MP_MEASURE_RESIDENT && !later->search_near)
        return collect_time(groups, later, true);
    mp_pass pass;
    begin_earlier(&pass, later);
    if (pass.search_near && pass.status == MP_OK) {
        pass.search_near = pass.subject->at[0];
        mp_pass_free_replay(&pass);
        mp_pass_begin_replay(&pass);
    }
    mp_amount total = collect_time(groups, &pass, true);
    end_earlier(&pass, later);
    return total;
}

/* Its notices say which run they are about, and give times from that run's own origin. */
static mp_amount collect_earlier_run(comparison *both, mp_pass *later)
{
    mp_report *report = later->report;
    uint64_t origin = report->origin;
    mp_pass pass;
    begin_earlier(&pass, later);
    report->origin = mp_reader_origin(pass.reader);
    mp_amount total = collect_run(both, &pass, true);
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
    comparison both = {0};
    mp_groups *groups = &both.groups;
    bool two_runs = pass->query->subject_count > 1;
    report->comparison = true;
    mp_amount before =
        two_runs ? collect_earlier_run(&both, pass) : collect_earlier_time(groups, pass);
    size_t earlier = groups->entries.count;
    mp_amount after =
        two_runs ? collect_run(&both, pass, false) : collect_time(groups, pass, false);
    if (two_runs && pass->status == MP_OK)
        reconcile(&both, pass, earlier);
    if (pass->status == MP_OK) {
        mp_groups_rekey(groups, pass->query);
        mp_value change = mp_change(MP_VALUE_BYTES, before.bytes, after.bytes);
        const char *sign = change.sign < 0 ? "-" : "+", *text = "none";
        mp_report_fact(report, "change_bytes", change);
        if (change.sign)
            text = mp_report_text(report, "%s%s", sign, mp_text_bytes(change.number).text);
        if (change.sign && before.bytes)
            text = mp_report_text(report, "%s (%s%.1f%%)", text, sign,
                                  100.0 * (double)change.number / (double)before.bytes);
        mp_report_line(report, "Change", text);
        mp_groups_add_profile(groups, pass);
        mp_groups_rank(groups, pass);
        mp_grid *grid = mp_report_grid(report, "rows", NULL);
        grid->callers = true;
        mp_rows_tabulate(groups, pass, grid, pass->query->top, mp_rows_change_cells, NULL);
        report->main_grid = grid;
    }
    mp_groups_free(groups);
    mp_moves_free(&both.moves);
}
