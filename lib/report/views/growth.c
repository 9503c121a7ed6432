/* The sites whose live memory keeps rising, grouped as the query asks. */
#include "lib/base/text.h"
#include "lib/report/views/lost.h"
#include "lib/report/views/replacement.h"
#include "lib/report/views/rows.h"
#include "lib/report/views/watched.h"

#include <stdlib.h>

/* The column of rises counts in steps of this many readings. */
enum { STEP = MP_READINGS_MARGIN, STEPS = MP_MOST_READINGS / STEP - 2 };

typedef struct {
    double levels[STEPS + 1];
    mp_leaks leaks; /* of its rising stacks */
} group_course;

typedef struct {
    mp_readings readings;
    mp_movers movers;
    mp_groups rising, stopped;
    MP_VECTOR(group_course) courses;
    mp_map course_index; /* by the group's key */
    bool was_searched;
    bool adds_brief_processes;
    unsigned last; /* the latest reading at which a rising process is watched */
} growth_watch;

static void add_to_course(growth_watch *all, uint64_t key, uint32_t site)
{
    const mp_map_slot *known = mp_map_get(&all->course_index, key);
    uint32_t index = known ? known->extra : (uint32_t)all->courses.count;
    if (!known && (!MP_APPEND(all->courses) ||
                   !mp_map_put(&all->course_index, (mp_map_slot){key, 1, index}))) {
        all->readings.pass->report->failed = true;
        return;
    }
    for (uint32_t each = site; each; each = all->readings.sites.items[each].next) {
        const mp_leaks leaks = mp_pass_leaks(all->readings.pass, each);
        mp_leaks_add(&all->courses.items[index].leaks, &leaks);
    }
    mp_series series = {0};
    mp_readings_add(&all->readings, site, &series);
    for (size_t i = 0; i <= STEPS; i++)
        all->courses.items[index].levels[i] += series.values[(i + 1) * STEP];
}

static void growth_cells(mp_pass *pass, mp_grid *grid, const mp_group *group, void *context)
{
    const growth_watch *all = context;
    const mp_map_slot *slot = group->stacks ? mp_map_get(&all->course_index, group->key) : NULL;
    unsigned rises = 0;
    for (size_t i = 0; slot && i < STEPS; i++) {
        const double *levels = all->courses.items[slot->extra].levels;
        rises += levels[i + 1] > levels[i];
    }
    mp_rows_change_cells(pass, grid, group, NULL);
    mp_report_cell(pass->report, grid, "rises", "RISES", mp_number(MP_VALUE_COUNT, rises));
    if (all->was_searched) {
        const mp_leaks leaks = slot ? all->courses.items[slot->extra].leaks : (mp_leaks){0};
        const uint64_t lost = leaks.parts[MP_LEAK_LOST].bytes;
        mp_report_cell(pass->report, grid, NULL, "LOST",
                       mp_leaks_are_unsearched(&leaks) ? mp_text(NULL)
                                                       : mp_number(MP_VALUE_BYTES, lost));
    }
}

static void group_movers(mp_pass *pass, growth_watch *all)
{
    for (size_t i = 0; i < all->movers.count && !pass->report->failed; i++) {
        const mp_mover *mover = &all->movers.items[i];
        const mp_process_log *process = &all->readings.processes.items[mover->process];
        bool rises = mover->course == MP_COURSE_RISES;
        if (!rises && (mover->course != MP_COURSE_OTHER || !process->lasting))
            continue;
        mp_groups *groups = rises ? &all->rising : &all->stopped;
        mp_group entry = mp_groups_entry(groups, pass, mover->site);
        entry.before = mover->before;
        entry.amount = mover->after;
        MP_REPORT_ADD(pass->report, groups->entries, entry);
        if (rises) {
            add_to_course(all, entry.key, mover->site);
            all->adds_brief_processes |= !process->lasting;
            all->last = MP_HIGHER(all->last, process->watched.last);
        }
    }
}

/* Under much noise, the last reading of a rising stack can be below its first. */
static void keep_gains(const mp_readings *readings, mp_groups *groups)
{
    size_t kept = 0;
    for (size_t i = 0; i < groups->entries.count; i++) {
        const mp_group *group = &groups->entries.items[i];
        if (mp_readings_value(readings, group->amount) > mp_readings_value(readings, group->before))
            groups->entries.items[kept++] = *group;
    }
    groups->entries.count = kept;
}

static uint64_t gain_of(const mp_groups *groups)
{
    mp_group sum = {0};
    for (size_t i = 0; i < groups->entries.count; i++)
        mp_group_add(&sum, &groups->entries.items[i]);
    return sum.amount.bytes > sum.before.bytes ? sum.amount.bytes - sum.before.bytes : 0;
}

static bool can_tell(const mp_pass *pass, const mp_readings *readings)
{
    for (size_t i = 0; i < readings->processes.count; i++)
        if (readings->processes.items[i].testable)
            return (readings->end - readings->start) / pass->tick >= MP_FEWEST_READINGS;
    return false;
}

static void describe_growth(mp_pass *pass, const growth_watch *all)
{
    mp_report *report = pass->report;
    const mp_readings *readings = &all->readings;
    uint64_t first = readings->times[readings->watched.first];
    uint64_t last = readings->times[MP_HIGHER(readings->watched.last, all->last)];
    uint64_t growth = gain_of(&all->rising);
    mp_report_fact(report, "before_time", mp_number(MP_VALUE_TIME, first));
    mp_report_fact(report, "after_time", mp_number(MP_VALUE_TIME, last));
    mp_report_fact(report, "growth_bytes", mp_number(MP_VALUE_BYTES, growth));
    mp_report_line(report, "Watched",
                   mp_report_text(report, "%s to %s", mp_report_time(report, first),
                                  mp_report_time(report, last)));
    const char *text = can_tell(pass, readings) ? "nothing keeps rising" : "cannot tell";
    if (all->rising.entries.count && last > first) {
        double rate = (double)growth * 1e9 / (double)(last - first);
        text = mp_report_text(report, "%s, or %s a second", mp_text_bytes(growth).text,
                              mp_text_bytes(rate < 0x1p63 ? (uint64_t)rate : INT64_MAX).text);
    }
    if (all->rising.entries.count && all->adds_brief_processes)
        text = mp_report_text(report, "%s, added up over processes that came and went", text);
    mp_report_line(report, "Growth", text);
    if (!can_tell(pass, readings))
        mp_report_notice(report, "No process ran for long enough to show a trend. Record for "
                                 "longer or with a finer --tick, or choose one with --pid.");
}

/* So that no all-clear passes over a large rise in silence. */
static void describe_stopped(mp_pass *pass, const growth_watch *all)
{
    mp_report *report = pass->report;
    uint64_t gain = gain_of(&all->stopped), live = 0;
    for (size_t i = 0; i < all->movers.count; i++)
        live += all->movers.items[i].after.bytes;
    if (gain <= gain_of(&all->rising) || gain < live / 10)
        return;
    const mp_group *largest = all->stopped.entries.items;
    const char *site = mp_groups_by_owner(pass->query)
                           ? all->stopped.owners.items[largest->owner].label
                           : mp_rows_site_text(pass, largest->stack);
    mp_report_line(report, "Other rises",
                   mp_report_text(report, "%s that levelled off or comes and goes, most in %s",
                                  mp_text_bytes(gain).text, site));
}

static void describe_lost(mp_pass *pass, const growth_watch *all)
{
    mp_leaks rising = {0};
    for (size_t i = 0; i < all->rising.entries.count; i++) {
        const mp_map_slot *slot = mp_map_get(&all->course_index, all->rising.entries.items[i].key);
        if (slot)
            mp_leaks_add(&rising, &all->courses.items[slot->extra].leaks);
    }
    if (all->rising.entries.count && pass->query->memory == MP_MEMORY_HEAP)
        mp_lost_figures_of_growth(pass, &rising);
}

static void describe_replaced(mp_report *report, uint64_t bytes)
{
    if (!bytes)
        return;
    mp_report_fact(report, "replaced_bytes", mp_number(MP_VALUE_BYTES, bytes));
    mp_report_line(report, "Not growth",
                   mp_report_text(report, "%s that replaced blocks from before the capture",
                                  mp_text_bytes(bytes).text));
}

void mp_view_growth(mp_pass *pass)
{
    growth_watch all = {0};
    pass->report->comparison = true;
    pass->report->measure = mp_measure_names[MP_MEASURE_LIVE];
    if (mp_watched_read(&all.readings, pass) && mp_pass_run_all(pass)) {
        all.was_searched = mp_lost_is_known(pass);
        mp_rising_find(&all.readings, &all.movers);
        uint64_t replaced = mp_replacement_deduct(&all.readings, &all.movers);
        group_movers(pass, &all);
        mp_groups_add_profile(&all.rising, pass);
        mp_groups_rank(&all.rising, pass);
        mp_groups_rank(&all.stopped, pass);
        keep_gains(&all.readings, &all.rising);
        keep_gains(&all.readings, &all.stopped);
        describe_growth(pass, &all);
        describe_lost(pass, &all);
        describe_replaced(pass->report, replaced);
        describe_stopped(pass, &all);
        mp_figures_startup(pass);
        mp_grid *grid = mp_report_grid(pass->report, "rows", NULL);
        grid->callers = true;
        mp_rows_tabulate(&all.rising, pass, grid, pass->query->top, growth_cells, &all);
        pass->report->main_grid = grid;
    }
    mp_readings_free(&all.readings);
    mp_groups_free(&all.rising);
    mp_groups_free(&all.stopped);
    mp_map_clear(NULL, &all.course_index);
    free(all.movers.items);
    free(all.courses.items);
    /* Generations have wiped the peak, so a budget for it takes a replay of its own. */
    if (pass->status == MP_OK && pass->query->has_budget[MP_BUDGET_PEAK])
        mp_readings_rewind(pass);
}
