/* Why the allocator holds more than the live blocks, which sites make it, and what to do. */
#include "lib/report/views/fragmentation.h"

#include "lib/base/text.h"
#include "lib/report/views/residence.h"
#include "lib/report/views/rows.h"

typedef struct {
    uint64_t worst; /* a time, or 0 if no spell has spare memory */
    uint64_t left;  /* the bytes that were live at the end */
} overview;

/* It takes a replay of its own. */
static overview look_over_run(mp_pass *pass)
{
    mp_query query = {.subjects = {*pass->subject},
                      .subject_count = 1,
                      .names = pass->query->names,
                      .ignore_stacks = true,
                      .pids = pass->query->pids};
    mp_pass first;
    mp_pass_free_replay(pass);
    mp_pass_begin(&first, &query, 0, pass->report);
    mp_residence_survey_along(&first);
    uint64_t tick = MP_HIGHER(first.tick, 1); /* it is 0 after a failure */
    uint64_t step = ((first.end - first.start) / tick / MP_SPARE_READINGS + 1) * tick;
    for (uint64_t time = first.start; step <= first.end - time && mp_pass_run(&first, time + step);
         time += step)
        mp_residence_read_spare(&first, time + step);
    overview run = {0};
    if (mp_pass_run_all(&first)) {
        mp_spare_reading worst = mp_spare_history_spells(&first.residence->history).worst;
        run = (overview){worst.is_scanned ? worst.time : 0,
                         mp_ledger_sums(first.ledger, MP_MEMORY_HEAP).leaked.bytes};
    }
    pass->status = mp_pass_end(&first);
    if (pass->status == MP_OK)
        mp_pass_begin_replay(pass);
    return run;
}

static void add_heading(mp_pass *pass)
{
    mp_report *report = pass->report;
    const mp_account *account = &pass->residence->account;
    const mp_spare *spare = &account->spare;
    bool any = account->process_count;
    mp_value_type bytes = any ? MP_VALUE_BYTES : MP_VALUE_NONE;
    uint64_t rss = mp_resident_total(account) - mp_whole_bytes(account->causes[MP_CAUSE_PROFILER]);
    uint64_t live = mp_whole_bytes(account->causes[MP_CAUSE_BLOCKS]);
    uint64_t held = mp_whole_bytes(mp_spare_held(spare));
    mp_allocator_kind holder = mp_spare_holder(spare, mp_spare_largest(spare));
    const char *name = holder == MP_OTHER_ALLOCATOR
                           ? ""
                           : mp_report_text(report, " (%s)", mp_allocator_name(holder));
    mp_report_fact(report, "time", mp_known(MP_VALUE_TIME, account->latest));
    mp_report_fact(report, "scanned_processes", mp_number(MP_VALUE_COUNT, account->process_count));
    mp_report_fact(report, "allocator", mp_text(any ? mp_allocator_name(holder) : NULL));
    mp_report_fact(report, "program_rss", mp_number(bytes, rss));
    mp_report_fact(report, "live_bytes", mp_number(bytes, live));
    mp_report_fact(report, "spare_bytes", mp_number(bytes, held));
    if (!any)
        return;
    const char *which = pass->subject->at_count ? ""
                        : account->time         ? ", when the allocator held most for a while"
                                                : ", the highest scan";
    const char *among = account->process_count == 1
                            ? ""
                            : mp_report_text(report, " in %s processes",
                                             mp_text_count(account->process_count).text);
    mp_report_line(report, "In RAM",
                   mp_report_text(report, "%s%s at %s%s", mp_text_bytes(rss).text, among,
                                  mp_report_time(report, account->latest), which));
    mp_report_line(
        report, "Live",
        mp_report_text(
            report, "%s%s of that; the allocator%s holds %s more",
            spare->unknown[MP_UNKNOWN_BLOCKS] > 0 && !mp_spare_may_be_live(pass) ? "about " : "",
            mp_text_bytes(live).text, name, mp_text_bytes(held).text));
}

static void add_unseen(mp_pass *pass)
{
    double bytes = mp_spare_left_out(pass);
    if (mp_spare_matters(pass, bytes))
        mp_report_line(pass->report, "Left out",
                       mp_report_text(pass->report,
                                      "%s in which no block was recorded, so it may be in use or "
                                      "free: see mpreport resident",
                                      mp_text_bytes(mp_whole_bytes(bytes)).text));
}

/* Frees just before the end look like a teardown, but may be what the user is asking about. */
static void point_to_end(mp_pass *pass, uint64_t left)
{
    const mp_account *account = &pass->residence->account;
    double live = account->causes[MP_CAUSE_BLOCKS];
    if (mp_spare_matters(pass, mp_spare_held(&account->spare)) ||
        !mp_spare_matters(pass, live - 2 * (double)left) || pass->end >= pass->subject->to)
        return;
    mp_report_line(pass->report, "At the end",
                   mp_report_text(pass->report,
                                  "most blocks have been freed; %s shows what was held then",
                                  mp_spare_at_option(pass->report, pass->end)));
}

static void kept_cells(mp_pass *pass, mp_grid *grid, const mp_group *group, void *title)
{
    mp_report *report = pass->report;
    mp_report_cell(report, grid, "bytes", title, mp_number(MP_VALUE_BYTES, group->amount.bytes));
    mp_report_cell(report, grid, "error", pass->sampled ? "+/-" : NULL,
                   mp_number(MP_VALUE_BYTES, mp_amount_error(group->amount)));
    mp_report_cell(report, grid, "requested", "LIVE", mp_number(MP_VALUE_BYTES, group->requested));
    mp_report_cell(report, grid, "blocks", "BLOCKS",
                   mp_number(MP_VALUE_COUNT, mp_amount_blocks(group->amount)));
}

static void add_sites(mp_pass *pass, mp_spare_part part)
{
    enum { LEAST_ROW = 100, LEAST_TABLE = 20, LEAST_BYTES = 1 << 20 };
    const mp_spare *spare = &pass->residence->account.spare;
    bool pins = part == MP_SPARE_PINNED;
    mp_groups groups = {0};
    mp_spare_rank(&groups, pass, pins ? MP_KEPT_PINNED : MP_KEPT_ROUNDING, pins);
    mp_grid *grid = pins ? mp_report_grid(pass->report, "rows", "Sites that pin pages")
                         : mp_report_grid(pass->report, "rounding", "Sites with most rounding");
    double total = mp_spare_total(spare, part);
    grid->whole = pass->query->by_count ? 0 : mp_whole_bytes(total);
    grid->callers = pins;
    size_t top = pass->query->top;
    if (pass->query->terse) {
        grid->only_for_programs =
            total < MP_HIGHER(mp_spare_held(spare) / LEAST_TABLE, LEAST_BYTES);
        while (top > 1 && (top > groups.entries.count ||
                           groups.entries.items[top - 1].weight < grid->whole / LEAST_ROW))
            top--;
    }
    mp_rows_tabulate(&groups, pass, grid, top, kept_cells, pins ? "PINNED" : "ROUNDING");
    for (size_t i = 0; i < groups.entries.count; i++)
        total -= (double)groups.entries.items[i].amount.bytes;
    if (pins && pass->sampled && !mp_spare_is_filtered(pass) &&
        total > mp_spare_total(spare, part) / LEAST_TABLE)
        grid->caption = mp_report_text(
            pass->report, "%s more is pinned by objects with too few samples to name their lines.",
            mp_text_bytes(mp_whole_bytes(total)).text);
    mp_groups_free(&groups);
    if (pins)
        pass->report->main_grid = grid;
}

void mp_view_fragmentation(mp_pass *pass)
{
    bool has_time = pass->subject->at_count;
    overview run = has_time ? (overview){0} : look_over_run(pass);
    pass->account_flags = MP_ACCOUNT_SPLITS | MP_ACCOUNT_PREFERS_TIME;
    pass->report->measure = "pinned";
    pass->report->has_own_profile = true;
    if (!mp_residence_run(pass, has_time ? pass->subject->at[0] : run.worst))
        return;
    mp_figures_range(pass);
    add_heading(pass);
    mp_spare_facts(pass);
    mp_spare_lines(pass);
    add_unseen(pass);
    if (!has_time)
        point_to_end(pass, run.left);
    if (pass->residence->account.process_count)
        mp_resident_notices(pass);
    else
        mp_resident_notice_no_scan(pass);
    add_sites(pass, MP_SPARE_PINNED);
    add_sites(pass, MP_SPARE_ROUNDING);
    mp_remedy_add(pass);
}
