/* The default view. It leads with the peak and its lines, and then has a little of everything. */
#include "lib/base/text.h"
#include "lib/report/views/lost.h"
#include "lib/report/views/residence.h"
#include "lib/report/views/rows.h"
#include "libfmt/times.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { CHART_POINTS = 480, TOP_SITES = 5, FEWER_SITES = 3, PROCESSES_PER_SITE = 4 };

static bool run_with_chart(mp_pass *pass)
{
    uint64_t ticks = (pass->end - pass->start) / pass->tick + 1;
    uint64_t step = (ticks + CHART_POINTS - 1) / CHART_POINTS * pass->tick;
    const mp_journal *journal = mp_replay_journal(pass->replay);
    if (!mp_pass_run(pass, pass->start))
        return false;
    for (uint64_t time = pass->start; time <= pass->end && time < pass->subject->to; time += step) {
        mp_replay_begin_interval(pass->replay);
        bool last = step > pass->end - time || time + step >= pass->subject->to;
        if (!mp_pass_run(pass, last ? pass->subject->to : time + step))
            return false;
        MP_REPORT_ADD(
            pass->report, pass->report->series,
            (mp_point){time, pass->ledger->levels[pass->query->memory].high, journal->rss_high});
        if (last)
            break;
        mp_residence_read_spare(pass, time + step);
    }
    return mp_pass_run_all(pass);
}

/* A process, or what it did between two execs or in one window. */
typedef struct {
    size_t index;
    const mp_process *process;
    uint64_t peak;
    mp_amount leaked, allocated;
} image;

typedef struct {
    MP_VECTOR(image) images; /* those that ran in the range, each process's together */
    size_t processes;
    uint64_t rss, waits, wait_time, longest_wait;
} census;

static int by_process(const void *left, const void *right)
{
    const image *a = left, *b = right;
    size_t first_a = a->process->first_image, first_b = b->process->first_image;
    return first_a != first_b ? MP_ORDER(first_a, first_b) : MP_ORDER(a->index, b->index);
}

static int by_peak(const void *left, const void *right)
{
    const image *a = left, *b = right;
    return a->peak != b->peak ? MP_ORDER(b->peak, a->peak) : MP_ORDER(a->index, b->index);
}

static void list_images(mp_pass *pass, census *all)
{
    size_t count = mp_replay_process_count(pass->replay);
    if (!MP_EXTEND(all->images, count)) {
        pass->report->failed = true;
        return;
    }
    image *images = all->images.items;
    for (size_t i = 1; count && i < pass->ledger->sites.count; i++) {
        image *owner = &images[pass->ledger->sites.items[i].process];
        mp_amount_add(&owner->leaked, mp_pass_measure(pass, i, MP_MEASURE_LEAKED));
        mp_amount_add(&owner->allocated, mp_pass_measure(pass, i, MP_MEASURE_ALLOCATED));
    }
    all->images.count = 0;
    for (size_t i = 0; i < count; i++) {
        const mp_process *process = mp_replay_process(pass->replay, i);
        if (process->counted && process->in_range)
            images[all->images.count++] =
                (image){i, process, pass->ledger->shares[i][pass->query->memory].peak,
                        images[i].leaked, images[i].allocated};
    }
    MP_SORT(all->images, by_process);
}

static census take_census(mp_pass *pass)
{
    census all = {0};
    list_images(pass, &all);
    for (size_t i = 0; i < all.images.count; i++) {
        const mp_process *process = all.images.items[i].process;
        all.processes += !i || process->first_image != all.images.items[i - 1].process->first_image;
        all.rss = process->peak_rss > all.rss ? process->peak_rss : all.rss;
        all.waits += process->gauges[MP_GAUGE_WAITS];
        all.wait_time += process->gauges[MP_GAUGE_WAIT_NS];
        if (process->gauges[MP_GAUGE_LONGEST_WAIT_NS] > all.longest_wait)
            all.longest_wait = process->gauges[MP_GAUGE_LONGEST_WAIT_NS];
    }
    return all;
}

static void add_run(mp_pass *pass, const census *all)
{
    mp_report *report = pass->report;
    /* An import may have no date, and then starts at the epoch. */
    char wall[sizeof " from " + MP_TIME_TEXT_SIZE] = "";
    if (pass->start > UINT64_C(1000000000) * 3600 * 24 * 365)
        mp_time_wall(stpcpy(wall, " from "), pass->start - pass->start % 1000000000, 0);
    mp_figures_command(pass);
    mp_report_fact(report, "duration", mp_number(MP_VALUE_DURATION, pass->end - pass->start));
    mp_report_fact(report, "processes", mp_number(MP_VALUE_COUNT, all->processes));
    if (!all->processes)
        return;
    const char *outcome =
        all->processes == 1
            ? mp_quality_ending(pass, all->images.items[all->images.count - 1].process)
            : mp_report_text(report, "%s processes", mp_text_count(all->processes).text);
    mp_report_line(report, "Ran",
                   mp_report_text(report, "%s%s; %s",
                                  mp_text_duration(pass->end - pass->start).text, wall, outcome));
}

/* People hear of waits only if those can have changed how the program behaved. */
static void add_waits(mp_pass *pass, const census *all)
{
    enum { LEAST_PART = 20, LEAST_WAIT_NS = 100000000 };
    mp_report *report = pass->report;
    mp_report_fact(report, "waits", mp_number(MP_VALUE_COUNT, all->waits));
    mp_report_fact(report, "wait_time", mp_number(MP_VALUE_DURATION, all->wait_time));
    mp_report_fact(report, "longest_wait", mp_number(MP_VALUE_DURATION, all->longest_wait));
    if (all->wait_time > MP_HIGHER((pass->end - pass->start) / LEAST_PART, LEAST_WAIT_NS) ||
        all->longest_wait > LEAST_WAIT_NS)
        mp_report_line(report, "Waited",
                       mp_report_text(report, "%s for the profiler, in %s wait%s of up to %.1f ms",
                                      mp_text_duration(all->wait_time).text,
                                      mp_text_count(all->waits).text, mp_text_plural(all->waits),
                                      (double)all->longest_wait / 1e6));
}

static void add_failures(mp_pass *pass)
{
    mp_report *report = pass->report;
    const mp_journal *journal = mp_replay_journal(pass->replay);
    const mp_incident *largest = &journal->largest_failure;
    mp_report_fact(report, "failed_allocations", mp_number(MP_VALUE_COUNT, journal->failures));
    uint32_t stack = 0;
    if (journal->failures && pass->status == MP_OK)
        pass->status = mp_names_resolve(pass->query->names, pass->reader, largest->stream,
                                        largest->event.stack, &stack);
    if (!journal->failures || pass->status != MP_OK)
        return;
    const char *text =
        mp_report_text(report, "%s allocation%s; the largest was %s in %s, at %s",
                       mp_text_count(journal->failures).text, mp_text_plural(journal->failures),
                       mp_text_bytes(largest->event.size).text, mp_rows_site_text(pass, stack),
                       mp_report_time(report, largest->event.time));
    /* A program may try for huge pages or a large reservation, and do as well without. */
    const mp_ending *ending =
        &mp_replay_process(pass->replay, mp_replay_process_of(pass->replay, largest->stream))
             ->ending;
    const bool went_on = ending->reason == MP_END_EXIT && !ending->code;
    if (went_on)
        text = mp_report_text(report, "%s; the process went on, and exited with 0", text);
    MP_REPORT_ADD(report, report->lines, (mp_line){"Failed", text, !went_on});
}

static void add_process(mp_pass *pass, mp_grid *grid, const image *shown)
{
    mp_report *report = pass->report;
    const mp_process *process = shown->process;
    const mp_stream_header *header = mp_pass_header(pass, process->first_stream);
    const char *command = mp_pass_command(pass, process->first_stream);
    const char *ending = mp_quality_ending(pass, process);
    mp_row row = {.label = ending, .place = mp_pass_process_name(pass, process)};
    if (header->rank_plus_one)
        row.place =
            mp_report_text(report, "rank %" PRIu32 ": %s", header->rank_plus_one - 1, row.place);
    mp_report_row(report, grid, row);
    mp_report_cell(report, grid, "stream", NULL, mp_number(MP_VALUE_ID, process->first_stream + 1));
    mp_report_cell(report, grid, "pid", "PID", mp_number(MP_VALUE_ID, header->pid));
    mp_report_cell(report, grid, "parent_pid", NULL, mp_known(MP_VALUE_ID, header->parent_pid));
    mp_report_cell(report, grid, "rank", NULL,
                   header->rank_plus_one ? mp_number(MP_VALUE_ID, header->rank_plus_one - 1)
                                         : mp_text(NULL));
    mp_report_cell(report, grid, "peak_bytes", "PEAK", mp_number(MP_VALUE_BYTES, shown->peak));
    mp_report_cell(report, grid, "leaked_bytes", "LEAKED",
                   mp_number(MP_VALUE_BYTES, shown->leaked.bytes));
    mp_report_cell(report, grid, "allocated_blocks", "ALLOCS",
                   mp_number(MP_VALUE_COUNT, mp_amount_blocks(shown->allocated)));
    mp_report_cell(report, grid, "peak_rss", "RSS", mp_known(MP_VALUE_BYTES, process->peak_rss));
    mp_report_cell(report, grid, "ending", NULL, mp_text(ending));
    mp_report_cell(report, grid, "host", NULL, mp_text(header->host));
    mp_report_cell(report, grid, "command", NULL, mp_text(command));
}

/* Keeps the highest peaks, and as many again of those that ended badly. */
static void keep_notable(census *all, size_t most)
{
    size_t kept = 0;
    MP_SORT(all->images, by_peak);
    for (size_t i = 0; i < all->images.count; i++) {
        const mp_process *process = all->images.items[i].process;
        bool failed = mp_process_interrupted(process) || process->ending.code;
        if (kept < most || (failed && kept / 2 < most))
            all->images.items[kept++] = all->images.items[i];
    }
    all->images.count = kept;
    MP_SORT(all->images, by_process);
}

static void add_processes(mp_pass *pass, census *all)
{
    size_t count = all->images.count;
    mp_grid *grid = mp_report_grid(pass->report, "processes", "Processes, by what each allocated");
    grid->label_title = "END";
    grid->places_line_up = true;
    grid->only_for_programs = count == 1;
    if (pass->query->top)
        keep_notable(all, pass->query->top * PROCESSES_PER_SITE);
    for (size_t i = 0; i < all->images.count; i++)
        add_process(pass, grid, &all->images.items[i]);
    if (all->images.count < count)
        grid->footer = mp_report_text(pass->report, "and %s smaller",
                                      mp_text_count(count - all->images.count).text);
}

void mp_view_summary(mp_pass *pass)
{
    mp_pass_name_late(pass);
    mp_residence_survey_along(pass);
    if (!run_with_chart(pass))
        return;
    census all = take_census(pass);
    mp_report *report = pass->report;
    const uint64_t in_ram = mp_figures_rss(pass, all.processes, all.rss);
    mp_figures_measure(pass, MP_MEASURE_PEAK);
    mp_figures_range(pass);
    add_failures(pass);
    report->lead_lines = report->lines.count;
    add_run(pass, &all);
    mp_lost_figures_of_leaks(pass);
    mp_figures_unseen_left(pass, ": see mpreport leaks");
    mp_figures_measure(pass, MP_MEASURE_ALLOCATED);
    mp_figures_measure(pass, MP_MEASURE_TEMPORARY);
    mp_figures_other_memory(pass);
    mp_divergence_find(pass, all.processes);
    add_waits(pass, &all);
    if (all.processes > 1 &&
        mp_pass_total(pass, MP_MEASURE_LEAKED).bytes > mp_pass_total(pass, MP_MEASURE_PEAK).bytes)
        MP_NOTICE(report, "Leaks exceed the peak because they add up over processes that "
                          "ended at different times.");
    size_t top = pass->query->top ? pass->query->top : TOP_SITES;
    size_t fewer = pass->query->terse ? FEWER_SITES : top;
    mp_grid *peak = mp_ranking_add(pass, MP_MEASURE_PEAK, "peak", top, true);
    peak->title = "At the peak";
    peak->caption = mp_figures_rest_of_rss(pass, all.processes, in_ram);
    mp_grid *leaked = mp_ranking_add(pass, MP_MEASURE_LEAKED, "leaked", top, false);
    leaked->title = "Leaked";
    mp_lost_add_tables(pass, leaked, top);
    mp_ranking_add(pass, MP_MEASURE_ALLOCATED, "allocated", fewer, false)->title =
        "Allocated, freed or not";
    mp_sizes_add(pass)->only_for_programs = true;
    add_processes(pass, &all);
    free(all.images.items);
}
