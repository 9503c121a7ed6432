/* The views that rank sites by one measure: peak, live, allocations and temporary. The other
 * views start from these tables too. */
#include "lib/report/views/measures.h"
#include "lib/report/views/residence.h"
#include "lib/report/views/rows.h"

static void leak_cells(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context)
{
    mp_rows_amount_cells(pass, grid, group, context);
    mp_report_cell(pass->report, grid, "doubtful", NULL,
                   mp_number(MP_VALUE_BYTES, group->doubtful));
}

static void lost_cells(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context)
{
    leak_cells(pass, grid, group, context);
    mp_value indirect = mp_number(MP_VALUE_BYTES, group->indirect);
    indirect.only_for_programs = !group->indirect;
    mp_report_cell(pass->report, grid, "indirect", "INDIRECT", indirect);
}

static void resident_cells(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context)
{
    (void)context;
    mp_report *report = pass->report;
    mp_report_cell(report, grid, "bytes", "RESIDENT",
                   mp_number(MP_VALUE_BYTES, group->amount.bytes));
    mp_report_cell(report, grid, "error", pass->sampled ? "+/-" : NULL,
                   mp_number(MP_VALUE_BYTES, mp_amount_error(group->amount)));
    mp_report_cell(report, grid, "swapped", pass->residence->account.swapped > 0 ? "SWAPPED" : NULL,
                   mp_number(MP_VALUE_BYTES, group->swapped));
    mp_value requested = mp_number(MP_VALUE_BYTES, group->requested);
    mp_value blocks = mp_number(MP_VALUE_COUNT, mp_amount_blocks(group->amount));
    requested.only_for_programs = blocks.only_for_programs = group->kind >= MP_SITE_UNSEEN;
    mp_report_cell(report, grid, "requested", "REQUESTED", requested);
    mp_report_cell(report, grid, "blocks", "BLOCKS", blocks);
}

mp_grid *mp_ranking_add(mp_pass *pass, mp_measure measure, const char *key, size_t top,
                        bool profile)
{
    mp_groups groups = {0};
    mp_groups_collect(&groups, pass, measure, false);
    if (profile)
        mp_groups_add_profile(&groups, pass);
    mp_groups_rank(&groups, pass);
    mp_grid *grid = mp_report_grid(pass->report, key, NULL);
    for (size_t i = 0; i < groups.entries.count; i++)
        grid->whole += groups.entries.items[i].weight;
    mp_cell_writer *cells = measure == MP_MEASURE_LOST        ? lost_cells
                            : mp_measure_is_of_leaks(measure) ? leak_cells
                            : measure == MP_MEASURE_RESIDENT  ? resident_cells
                                                              : mp_rows_amount_cells;
    /* Rows that would read 0.0% or so only make a short report longer. */
    while (pass->query->terse && top > 1 &&
           (top > groups.entries.count || groups.entries.items[top - 1].weight < grid->whole / 200))
        top--;
    mp_rows_tabulate(&groups, pass, grid, top, cells, NULL);
    mp_groups_free(&groups);
    return grid;
}

void mp_view_ranking(mp_pass *pass)
{
    mp_measure measure = pass->query->measure;
    if (!mp_pass_run_measure(pass))
        return;
    mp_figures_range(pass);
    mp_figures_measure(pass, measure);
    if (measure == MP_MEASURE_TEMPORARY)
        mp_figures_measure(pass, MP_MEASURE_ALLOCATED);
    if (measure == MP_MEASURE_TEMPORARY && pass->sampled &&
        !mp_pass_header(pass, 0)->sample_interval)
        MP_NOTICE(pass->report, "Python's small objects were sampled, so they are left out of "
                                "temporary blocks. mprun --python-objects records them all.");
    if (measure == MP_MEASURE_PEAK)
        mp_figures_other_memory(pass);
    mp_grid *grid = mp_ranking_add(pass, measure, "rows", pass->query->top, true);
    grid->callers = true;
    pass->report->main_grid = grid;
    if (measure == MP_MEASURE_ALLOCATED)
        mp_sizes_add(pass);
}
