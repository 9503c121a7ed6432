/* Sites whose live memory keeps rising. It is read at even steps inside the range, which leaves out
 * most of a program's start-up and tear-down. */
#include "lib/base/text.h"
#include "lib/report/views/rows.h"

#include <stdlib.h>

enum { READINGS = 21, FEWEST_RISES = 3 };

typedef struct {
    uint64_t first, middle, previous, now;
    unsigned rises, falls;
} trend;

typedef struct {
    mp_groups groups;
    MP_VECTOR(trend) trends;
    mp_map trend_index; /* by the group's key */
} growth_watch;

static trend *trend_for(growth_watch *all, uint64_t key)
{
    const mp_map_slot *known = mp_map_get(&all->trend_index, key);
    if (known)
        return &all->trends.items[known->extra];
    mp_map_slot slot = {key, 1, (uint32_t)all->trends.count};
    trend *added = MP_APPEND(all->trends);
    return added && mp_map_put(&all->trend_index, slot) ? added : NULL;
}

static void take_reading(mp_pass *pass, growth_watch *all, unsigned reading)
{
    for (size_t i = 1; i < pass->ledger->sites.count && !pass->report->failed; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        mp_amount live = mp_site_sum(pass->ledger, site, MP_SUM_LIVE);
        if (site->memory != pass->query->memory || !live.blocks || site->suppression)
            continue;
        mp_group entry = mp_groups_entry(&all->groups, pass, i);
        trend *its = trend_for(all, entry.key);
        if (!its) {
            pass->report->failed = true;
            return;
        }
        its->now += pass->query->by_count ? live.blocks : live.bytes;
        *(reading == 0 ? &entry.before : &entry.amount) = live;
        if (reading == 0 || reading == READINGS - 1)
            MP_REPORT_ADD(pass->report, all->groups.entries, entry);
    }
    for (size_t i = 0; i < all->trends.count; i++) {
        trend *its = &all->trends.items[i];
        its->first = reading == 0 ? its->now : its->first;
        its->middle = reading == READINGS / 2 ? its->now : its->middle;
        its->rises += reading && its->now > its->previous;
        its->falls += its->now < its->previous;
        its->previous = its->now;
        its->now = 0;
    }
}

static bool keeps_rising(const trend *its)
{
    return its->previous > its->middle && its->previous > its->first &&
           its->rises >= FEWEST_RISES && its->rises >= 2 * its->falls;
}

static void growth_cells(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context)
{
    const growth_watch *all = context;
    const mp_map_slot *slot = group->stacks ? mp_map_get(&all->trend_index, group->key) : NULL;
    mp_rows_change_cells(pass, grid, group, NULL);
    mp_report_cell(pass->report, grid, "rises", "RISES",
                   mp_number(MP_VALUE_COUNT, slot ? all->trends.items[slot->extra].rises : 0));
}

static void describe(mp_pass *pass, const growth_watch *all, uint64_t first, uint64_t last)
{
    mp_report *report = pass->report;
    mp_amount before = {0}, after = {0};
    for (size_t i = 0; i < all->groups.entries.count; i++) {
        mp_amount_add(&before, all->groups.entries.items[i].before);
        mp_amount_add(&after, all->groups.entries.items[i].amount);
    }
    uint64_t growth = after.bytes > before.bytes ? after.bytes - before.bytes : 0;
    mp_report_fact(report, "before_time", mp_number(MP_VALUE_TIME, first));
    mp_report_fact(report, "after_time", mp_number(MP_VALUE_TIME, last));
    mp_report_fact(report, "growth_bytes", mp_number(MP_VALUE_BYTES, growth));
    mp_report_line(report, "Watched",
                   mp_report_text(report, "%s to %s, in %d steps", mp_report_time(report, first),
                                  mp_report_time(report, last), READINGS - 1));
    const char *text = "nothing keeps rising";
    if (all->groups.entries.count && last > first) {
        double rate = (double)growth * 1e9 / (double)(last - first);
        text = mp_report_text(report, "%s, or %s a second", mp_text_bytes(growth).text,
                              mp_text_bytes(rate < 0x1p63 ? (uint64_t)rate : INT64_MAX).text);
    }
    mp_report_line(report, "Growth", text);
    if ((pass->end - pass->start) / pass->tick < READINGS)
        mp_report_notice(report, "This run is too short for its tick to show trends well.");
}

void mp_view_growth(mp_pass *pass)
{
    growth_watch all = {0};
    uint64_t ticks = (pass->end - pass->start) / pass->tick, first = 0, time = 0;
    pass->report->comparison = true;
    pass->report->measure = mp_measure_names[MP_MEASURE_LIVE];
    for (unsigned reading = 0; reading < READINGS; reading++) {
        uint64_t parts = READINGS + 1, part = reading + 1;
        time = pass->start + (ticks / parts * part + ticks % parts * part / parts) * pass->tick;
        first = reading ? first : time;
        if (mp_pass_run(pass, time < pass->subject->to ? time + 1 : pass->subject->to))
            take_reading(pass, &all, reading);
    }
    if (mp_pass_run_all(pass)) {
        size_t kept = 0;
        for (size_t i = 0; i < all.groups.entries.count; i++)
            if (keeps_rising(trend_for(&all, all.groups.entries.items[i].key)))
                all.groups.entries.items[kept++] = all.groups.entries.items[i];
        all.groups.entries.count = kept;
        mp_groups_add_profile(&all.groups, pass);
        mp_groups_rank(&all.groups, pass);
        describe(pass, &all, first, time);
        mp_grid *grid = mp_report_grid(pass->report, "rows", NULL);
        grid->callers = true;
        mp_rows_tabulate(&all.groups, pass, grid, pass->query->top, growth_cells, &all);
        pass->report->main_grid = grid;
    }
    mp_groups_free(&all.groups);
    mp_map_clear(NULL, &all.trend_index);
    free(all.trends.items);
}
