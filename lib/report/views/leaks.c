/* The view of what was never freed. */
#include "lib/base/text.h"
#include "lib/report/views/lost.h"
#include "lib/report/views/rows.h"

static void add_unseen_left(mp_pass *pass)
{
    const mp_query *query = pass->query;
    mp_query of_unseen = *query;
    of_unseen.only_unseen = true;
    mp_figures_unseen_left(pass, "");
    pass->query = &of_unseen;
    mp_grid *grid = mp_ranking_add(pass, MP_MEASURE_LEAKED, "unseen_left", query->top, false);
    grid->title = "Left in RAM where no hook sees";
    grid->callers = grid->beside_profile = true;
    pass->query = query;
}

/* A list that grows inside main() is gone by the end, and "no leaks" would be a false comfort. */
static void point_to_growth(mp_pass *pass)
{
    enum { LEAST_FREED = 16 << 20 };
    const mp_level *level = &pass->ledger->levels[pass->query->memory];
    uint64_t left = 0;
    for (size_t i = 1; i < pass->ledger->sites.count; i++)
        if (pass->ledger->sites.items[i].memory == pass->query->memory)
            left += mp_site_unfreed(pass->ledger, &pass->ledger->sites.items[i]).bytes;
    if (level->peak > 2 * left + LEAST_FREED &&
        level->peak_time > pass->start + (pass->end - pass->start) / 2)
        mp_report_line(
            pass->report, "Freed late",
            mp_report_text(
                pass->report,
                "most of a peak of %s; mpreport growth shows what kept rising until then",
                mp_text_bytes(level->peak).text));
}

void mp_view_leaks(mp_pass *pass)
{
    if (!mp_pass_run_measure(pass))
        return;
    mp_figures_range(pass);
    mp_lost_figures_of_leaks(pass);
    point_to_growth(pass);
    mp_figures_other_memory(pass);
    mp_grid *grid = mp_ranking_add(pass, MP_MEASURE_LEAKED, "rows", pass->query->top, true);
    grid->callers = true;
    pass->report->main_grid = grid;
    mp_lost_add_tables(pass, grid, pass->query->top);
    if (pass->query->unseen == MP_UNSEEN_ADDED)
        add_unseen_left(pass);
}
