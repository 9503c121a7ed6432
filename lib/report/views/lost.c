/* The view of lost blocks, and the parts into which a search divides the leaks. */
#include "lib/report/views/lost.h"

#include "lib/base/text.h"
#include "lib/report/views/rows.h"

static const struct {
    const char *key, *label, *title;
} part_words[] = {
    [MP_LEAK_LOST] = {"lost", "Lost", "Lost: the program can no longer free these"},
    [MP_LEAK_POSSIBLE] = {"possibly_lost", "Possibly lost",
                          "Possibly lost: only pointers into their middle are left"},
    [MP_LEAK_REACHABLE] = {"reachable", "Still reachable", "Still reachable"},
    [MP_LEAK_UNSEARCHED] = {"unsearched", "Not searched", "Not searched: lost or reachable"}};

static mp_leaks total_leaks(const mp_pass *pass)
{
    mp_leaks total = {0};
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        const mp_leaks leaks = mp_pass_leaks(pass, i);
        mp_leaks_add(&total, &leaks);
    }
    return total;
}

static bool python_leads(const mp_pass *pass, const mp_leaks *total)
{
    uint64_t in_python = 0;
    for (size_t i = 1; i < pass->ledger->sites.count; i++)
        if (mp_names_stack(pass->query->names, pass->ledger->sites.items[i].tag)->has_python)
            in_python += mp_pass_leaks(pass, i).parts[MP_LEAK_REACHABLE].bytes;
    return mp_python_leaks_lead(in_python, total->parts[MP_LEAK_LOST].bytes);
}

/* Without a search they are null, so that no script takes them for 0. */
static void add_facts(mp_pass *pass, const char *key, mp_amount amount, bool is_known)
{
    mp_report *report = pass->report;
    mp_report_fact(report, mp_report_text(report, "%s_bytes", key),
                   mp_number(is_known ? MP_VALUE_BYTES : MP_VALUE_NONE, amount.bytes));
    mp_report_fact(report, mp_report_text(report, "%s_blocks", key),
                   mp_number(is_known ? MP_VALUE_COUNT : MP_VALUE_NONE, mp_amount_blocks(amount)));
}

static void add_lost_facts(mp_pass *pass, const mp_leaks *total, bool is_known)
{
    const mp_amount lost = total->parts[MP_LEAK_LOST];
    add_facts(pass, "lost", lost, is_known);
    mp_report_fact(pass->report, "lost_error",
                   mp_number(is_known ? MP_VALUE_BYTES : MP_VALUE_NONE, mp_amount_error(lost)));
    add_facts(pass, "indirect", total->parts[MP_LEAK_INDIRECT], is_known);
}

/* Freeing the directly lost blocks is the fix, though the others may fill the table. */
static const char *describe_indirect(mp_pass *pass, uint64_t bytes)
{
    mp_query of_direct = *pass->query;
    const mp_query *query = pass->query;
    mp_groups groups = {0};
    of_direct.by = MP_BY_LINE;
    of_direct.by_count = false;
    pass->query = &of_direct;
    mp_groups_collect(&groups, pass, MP_MEASURE_LOST, false);
    mp_groups_rank(&groups, pass);
    uint64_t most = 0;
    uint32_t stack = 0;
    size_t sites = 0;
    for (size_t i = 0; i < groups.entries.count; i++) {
        const mp_group *group = &groups.entries.items[i];
        uint64_t direct = group->amount.bytes - group->indirect;
        sites += direct != 0;
        stack = direct > most ? group->stack : stack;
        most = MP_HIGHER(most, direct);
    }
    const char *text = mp_report_text(
        pass->report, "%s of it indirectly, through other lost blocks", mp_text_bytes(bytes).text);
    if (sites)
        text = mp_report_text(pass->report, "%s%s from %s", text,
                              sites > 1 ? ", such as those" : "", mp_rows_site_text(pass, stack));
    mp_groups_free(&groups);
    pass->query = query;
    return text;
}

static void add_lost_line(mp_pass *pass, const mp_leaks *total)
{
    const mp_amount lost = total->parts[MP_LEAK_LOST];
    const uint64_t indirect = total->parts[MP_LEAK_INDIRECT].bytes;
    const char *text = lost.blocks ? mp_pass_amount_text(pass, lost, "block") : "nothing";
    if (indirect)
        text = mp_report_text(pass->report, "%s; %s", text, describe_indirect(pass, indirect));
    MP_REPORT_ADD(pass->report, pass->report->lines, (mp_line){"Lost", text, lost.blocks != 0});
}

static void add_part(mp_pass *pass, const mp_leaks *total, mp_leak_part part, const char *remark)
{
    add_facts(pass, part_words[part].key, total->parts[part], true);
    if (total->parts[part].blocks)
        mp_report_line(pass->report, part_words[part].label,
                       mp_report_text(pass->report, "%s%s%s",
                                      mp_pass_amount_text(pass, total->parts[part], "block"),
                                      remark ? ": " : "", remark ? remark : ""));
}

static const char PYTHON_REMARK[] = "a Python program's leaks are nearly always here";

void mp_lost_figures(mp_pass *pass)
{
    const mp_leaks total = total_leaks(pass);
    const bool is_known = mp_lost_is_known(pass);
    pass->report->has_own_profile = true;
    add_lost_facts(pass, &total, is_known);
    mp_search_warn_of_rest(pass);
    if (!is_known) {
        mp_report_line(pass->report, "Lost", "not known");
        return;
    }
    add_lost_line(pass, &total);
    add_part(pass, &total, MP_LEAK_POSSIBLE, NULL);
    /* The replay has run on, so of what was reachable at --at only a part is left. */
    if (!pass->search_near)
        add_part(pass, &total, MP_LEAK_REACHABLE,
                 python_leads(pass, &total)
                     ? mp_report_text(pass->report, "%s; see mpreport leaks", PYTHON_REMARK)
                     : "see mpreport leaks");
    mp_figures_lost_in_startup(pass);
    mp_search_describe(pass);
}

void mp_lost_figures_of_leaks(mp_pass *pass)
{
    const mp_leaks total = total_leaks(pass);
    const bool is_known = mp_lost_is_known(pass), by_python = python_leads(pass, &total);
    if (is_known) {
        if (by_python)
            add_part(pass, &total, MP_LEAK_REACHABLE, PYTHON_REMARK);
        add_lost_line(pass, &total);
        add_part(pass, &total, MP_LEAK_POSSIBLE, NULL);
        if (!by_python)
            add_part(pass, &total, MP_LEAK_REACHABLE, NULL);
        add_part(pass, &total, MP_LEAK_UNSEARCHED, mp_search_why_none(pass));
    }
    mp_figures_measure(pass, MP_MEASURE_LEAKED);
    if (pass->query->memory == MP_MEMORY_HEAP) {
        add_lost_facts(pass, &total, is_known);
        if (is_known)
            mp_search_describe(pass);
        else if (total.parts[MP_LEAK_UNSEARCHED].blocks)
            mp_report_line(pass->report, "Lost",
                           mp_report_text(pass->report, "not known: %s", mp_search_why_none(pass)));
    }
    mp_figures_set_apart(pass);
}

void mp_lost_figures_of_growth(mp_pass *pass, const mp_leaks *rising)
{
    mp_report *report = pass->report;
    const bool is_known = mp_lost_is_known(pass);
    const mp_amount *parts = rising->parts;
    add_facts(pass, "lost", parts[MP_LEAK_LOST], is_known && !mp_leaks_are_unsearched(rising));
    const char *text =
        mp_leaks_are_unsearched(rising) ? "not known" : "none of what these stacks hold";
    if (!is_known)
        text = mp_report_text(report, "not known: %s", mp_search_why_none(pass));
    else if (parts[MP_LEAK_LOST].blocks)
        text = mp_report_text(report, "%s of what these stacks hold",
                              mp_text_bytes(parts[MP_LEAK_LOST].bytes).text);
    static const char *const verbs[] = {[MP_LEAK_POSSIBLE] = "is possibly lost",
                                        [MP_LEAK_REACHABLE] = "is still reachable",
                                        [MP_LEAK_UNSEARCHED] = "was not searched"};
    for (int part = MP_LEAK_POSSIBLE; is_known && part <= MP_LEAK_UNSEARCHED; part++)
        if (parts[part].blocks)
            text = mp_report_text(report, "%s; %s %s", text, mp_text_bytes(parts[part].bytes).text,
                                  verbs[part]);
    mp_report_line(report, "Lost", text);
    if (is_known)
        mp_search_describe(pass);
}

static void add_table(mp_pass *pass, mp_leak_part part, size_t top, bool callers)
{
    mp_grid *grid =
        mp_ranking_add(pass, mp_measure_of_leak_part(part), part_words[part].key, top, false);
    grid->title = part_words[part].title;
    grid->callers = callers;
    grid->beside_profile = part <= MP_LEAK_POSSIBLE;
}

void mp_lost_add_tables(mp_pass *pass, mp_grid *all, size_t top)
{
    if (!mp_lost_is_known(pass))
        return;
    const mp_leaks total = total_leaks(pass);
    const bool by_python = python_leads(pass, &total);
    all->only_for_programs = true;
    if (by_python)
        add_table(pass, MP_LEAK_REACHABLE, top, all->callers);
    for (mp_leak_part part = MP_LEAK_LOST; part <= MP_LEAK_UNSEARCHED; part++)
        if (!by_python || part != MP_LEAK_REACHABLE)
            add_table(pass, part, top, all->callers);
}

void mp_view_lost(mp_pass *pass)
{
    if (!mp_pass_run_measure(pass))
        return;
    mp_figures_range(pass);
    mp_lost_figures(pass);
    mp_grid *grid = mp_ranking_add(pass, MP_MEASURE_LOST, "rows", pass->query->top, true);
    grid->callers = true;
    pass->report->main_grid = grid;
    add_table(pass, MP_LEAK_POSSIBLE, pass->query->top, true);
}
