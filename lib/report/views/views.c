#include "lib/report/views/views.h"

#include "lib/report/views/margins.h"
#include "lib/report/views/residence.h"
#include "libfmt/times.h"

#include <stdlib.h>
#include <string.h>

static const mp_view views[] = {
    {.name = "summary", .fill = mp_view_summary, .measure = MP_MEASURE_PEAK, .hides_callers = true},
    {.name = "peak", .fill = mp_view_ranking, .measure = MP_MEASURE_PEAK},
    {.name = "leaks", .fill = mp_view_leaks, .measure = MP_MEASURE_LEAKED},
    {.name = "lost", .fill = mp_view_lost, .measure = MP_MEASURE_LOST},
    {.name = "live", .fill = mp_view_ranking, .measure = MP_MEASURE_LIVE},
    {.name = "allocations", .fill = mp_view_ranking, .measure = MP_MEASURE_ALLOCATED},
    {.name = "temporary", .fill = mp_view_ranking, .measure = MP_MEASURE_TEMPORARY},
    {.name = "lifetimes", .fill = mp_view_lifetimes, .measure = MP_MEASURE_ALLOCATED},
    {.name = "resident", .fill = mp_view_resident, .measure = MP_MEASURE_RESIDENT},
    {.name = "fragmentation", .fill = mp_view_fragmentation, .measure = MP_MEASURE_RESIDENT},
    {.name = "timeline", .fill = mp_view_timeline, .measure = MP_MEASURE_ALLOCATED},
    {.name = "growth", .fill = mp_view_growth, .measure = MP_MEASURE_LEAKED},
    {.name = "tree", .fill = mp_view_tree, .measure = MP_MEASURE_PEAK, .any_measure = true},
    {.name = "diff", .fill = mp_view_diff, .measure = MP_MEASURE_PEAK, .any_measure = true},
};

const mp_view *mp_view_named(const char *name)
{
    for (size_t i = 0; i < sizeof views / sizeof *views; i++)
        if (strcmp(views[i].name, name) == 0)
            return &views[i];
    return NULL;
}

static mp_report empty_report(const mp_view *view, const mp_query *query)
{
    const mp_reader *reader = query->subjects[query->subject_count - 1].reader;
    return (mp_report){
        .view = view->name,
        .memory =
            mp_memory_names[query->unseen == MP_UNSEEN_ADDED ? MP_MEMORY_KINDS : query->memory],
        .measure = mp_measure_names[query->measure],
        .names = query->names,
        .sources =
            query->shows_source
                ? mp_source_rules_of(reader, mp_names_options_of(query->names)->resolver.sysroot)
                : (mp_source_rules){0},
        .origin = mp_reader_origin(reader),
        .decimals = mp_time_decimals(reader),
        .by_count = query->by_count,
        .by_function = query->by == MP_BY_FUNCTION,
        .quality[MP_QUALITY_COMPLETE] = true};
}

static void fill_report(const mp_view *view, mp_pass *pass)
{
    const mp_query *query = pass->query;
    mp_report *report = pass->report;
    report->start = pass->start;
    report->end = pass->end;
    if (pass->status == MP_OK)
        view->fill(pass);
    if (mp_budgets_given(query) || query->strict)
        mp_pass_run_all(pass);
    if (pass->status == MP_OK) {
        mp_figures_unseen_apart(pass);
        mp_budgets_list_suppressed(pass);
        mp_quality_assess(pass);
        mp_budgets_check(pass);
    }
    if (pass->status == MP_OK)
        mp_divergence_explain(pass);
    mp_margins_trim(report);
}

mp_status mp_view_report(const mp_view *view, const mp_query *query, mp_report *report)
{
    *report = empty_report(view, query);
    mp_pass pass;
    /* Of two runs, the later is the one reported on. */
    mp_pass_begin(&pass, query, query->subject_count - 1, report);
    fill_report(view, &pass);
    return mp_pass_end(&pass);
}

mp_status mp_view_add_all(const mp_view *view, const mp_query *query, mp_report *report)
{
    if (query->unseen != MP_UNSEEN_APART || !report->has_unseen)
        return MP_OK;
    mp_query all = *query;
    all.unseen = MP_UNSEEN_ADDED;
    return (report->all = malloc(sizeof *report->all)) ? mp_view_report(view, &all, report->all)
                                                       : MP_NOMEM;
}

bool mp_view_can_resume(const mp_view *view, const mp_query *query)
{
    return (view->fill == mp_view_ranking || view->fill == mp_view_leaks ||
            view->fill == mp_view_lost || view->fill == mp_view_tree) &&
           query->measure != MP_MEASURE_RESIDENT && !mp_budgets_given(query);
}

mp_status mp_view_resume(const mp_view *view, const mp_query *query, mp_pass **kept,
                         mp_report *report)
{
    *report = empty_report(view, query);
    if (*kept)
        mp_pass_refresh(*kept, report);
    else if ((*kept = malloc(sizeof **kept)))
        mp_pass_begin(*kept, query, 0, report);
    else
        return MP_NOMEM;
    mp_pass *pass = *kept;
    fill_report(view, pass);
    if (pass->status != MP_OK)
        return pass->status;
    if (query->measure == MP_MEASURE_PEAK && mp_replay_took_late_events(pass->replay))
        return MP_END;
    return report->failed ? MP_NOMEM : MP_OK;
}

void mp_view_forget(mp_pass *kept)
{
    if (!kept)
        return;
    kept->status = MP_END; /* so that its last report, which may be gone, is not looked at */
    mp_pass_end(kept);
    free(kept);
}
