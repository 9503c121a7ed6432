/* A row for each interval of time. */
#include "lib/base/text.h"
#include "lib/report/views/kinds.h"
#include "lib/report/views/measures.h"
#include "lib/report/views/rows.h"

#include <stdlib.h>

enum { DEFAULT_ROWS = 25 };

typedef struct {
    mp_groups groups;
    MP_VECTOR(mp_amount) counted; /* what each site had allocated before this interval */
} timeline;

/* Ranks what was allocated in the interval, and gives its sum. */
static mp_amount rank_interval(mp_pass *pass, timeline *line)
{
    mp_amount total = {0};
    line->groups.entries.count = 0;
    if (!MP_EXTEND(line->counted, pass->ledger->sites.count))
        pass->report->failed = true;
    for (size_t i = 0; i < pass->ledger->active.count && !pass->report->failed; i++) {
        uint32_t site = pass->ledger->active.items[i];
        mp_group entry = mp_groups_entry(&line->groups, pass, site);
        entry.amount = mp_pass_measure(pass, site, MP_MEASURE_ALLOCATED);
        mp_amount_subtract(&entry.amount, line->counted.items[site]);
        mp_amount_add(&line->counted.items[site], entry.amount);
        mp_amount_add(&total, entry.amount);
        MP_REPORT_ADD(pass->report, line->groups.entries, entry);
    }
    mp_groups_rank(&line->groups, pass);
    return total;
}

static void add_row(mp_pass *pass, timeline *line, mp_grid *grid, uint64_t time)
{
    mp_report *report = pass->report;
    const mp_level *level = &pass->ledger->levels[pass->query->memory];
    uint64_t rss = mp_replay_journal(pass->replay)->rss_high;
    mp_amount total = rank_interval(pass, line);
    mp_group top = line->groups.entries.count ? line->groups.entries.items[0] : (mp_group){0};
    mp_rows_begin(&line->groups, pass, grid, &top);
    mp_report_cell(report, grid, "time", "TIME", mp_number(MP_VALUE_TIME, time));
    mp_report_cell(report, grid, "peak_bytes", "HIGHEST", mp_number(MP_VALUE_BYTES, level->high));
    mp_report_cell(report, grid, "live_bytes", "AT END", mp_number(MP_VALUE_BYTES, level->live));
    mp_report_cell(report, grid, "rss", "RSS", mp_known(MP_VALUE_BYTES, rss));
    mp_report_cell(report, grid, "allocated_bytes", "ALLOCATED",
                   mp_number(MP_VALUE_BYTES, total.bytes));
    mp_report_cell(report, grid, "allocated_blocks", "BLOCKS",
                   mp_number(MP_VALUE_COUNT, mp_amount_blocks(total)));
    mp_rows_name_cells(&line->groups, pass, grid, &top);
    MP_REPORT_ADD(report, report->series, (mp_point){time, level->high, rss});
}

void mp_view_timeline(mp_pass *pass)
{
    mp_report *report = pass->report;
    uint64_t interval =
        pass->query->interval ? pass->query->interval : mp_pass_round_interval(pass, DEFAULT_ROWS);
    if ((pass->end - pass->start) / interval >= MP_MOST_INTERVALS)
        pass->status = MP_LIMIT;
    uint64_t time = pass->start, to = pass->subject->to;
    if (!pass->subject->from && time > report->origin)
        time -= (time - report->origin) % interval;
    timeline line = {0};
    mp_grid *grid = mp_report_grid(report, "rows", NULL);
    for (bool last = !mp_pass_run(pass, time < to ? time : to); !last; time += interval) {
        last = interval > pass->end - time || time + interval >= to;
        mp_replay_begin_interval(pass->replay);
        if (!mp_pass_run(pass, last ? to : time + interval))
            break;
        add_row(pass, &line, grid, time);
    }
    if (pass->status == MP_OK) {
        grid->label_title = mp_report_text(report, "TOP %s", grid->label_title);
        mp_kinds_finish(pass, grid);
        report->main_grid = grid;
        mp_figures_range(pass);
        mp_report_fact(report, "interval", mp_number(MP_VALUE_DURATION, interval));
        mp_figures_measure(pass, MP_MEASURE_PEAK);
        mp_figures_measure(pass, MP_MEASURE_ALLOCATED);
        line.groups.entries.count = 0;
        mp_groups_collect(&line.groups, pass, pass->query->measure, false);
        mp_groups_add_profile(&line.groups, pass);
    }
    mp_groups_free(&line.groups);
    free(line.counted.items);
}
