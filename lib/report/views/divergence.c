/* Says in a summary why RSS and the heap differ. Only that can take a second replay. */
#include "lib/base/text.h"
#include "lib/heap/totals.h"
#include "lib/report/views/residence.h"
#include "lib/report/views/rows.h"

#include <string.h>

/* A cause of less than this part of the difference would mislead. */
enum { LEAST_PART = 4 };

static const char *largest_name(mp_pass *pass, mp_cause cause)
{
    const mp_account *account = &pass->residence->account;
    for (size_t i = 1; i < account->files.count; i++) {
        const mp_file_residence *file = &account->files.items[i];
        if (file->cause == cause && file->bytes > account->causes[cause] / 2)
            return mp_report_text(pass->report, ", mostly %s", account->cutter.names.items[i]);
    }
    return "";
}

static const char *name_cause(mp_report *report, mp_cause cause, uint64_t bytes, const char *more)
{
    return mp_report_text(report, "the largest cause is %s (%s%s)", mp_cause_words(cause),
                          mp_text_bytes(bytes).text, more);
}

static const char *explain_excess(mp_pass *pass, uint64_t difference)
{
    const double *causes = pass->residence->account.causes;
    mp_cause largest = MP_CAUSE_OVERHEAD;
    for (unsigned cause = largest; cause < MP_CAUSE_COUNT; cause++)
        largest = causes[cause] > causes[largest] ? cause : largest;
    uint64_t bytes = mp_whole_bytes(causes[largest]);
    if (bytes < difference / LEAST_PART)
        return NULL;
    return name_cause(pass->report, largest, bytes, largest_name(pass, largest));
}

static const char *explain_shortfall(mp_pass *pass, uint64_t difference)
{
    const mp_names *names = pass->query->names;
    double absent = 0, swapped = 0, most = 0;
    uint32_t stack = 0;
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        mp_site_residence site = mp_residence_of(pass, i);
        double missing = MP_HIGHER((double)site.requested.bytes - site.resident, 0);
        absent += missing;
        swapped += site.swapped;
        stack = missing > most ? pass->ledger->sites.items[i].tag : stack;
        most = MP_HIGHER(most, missing);
    }
    if (mp_whole_bytes(absent) < difference / LEAST_PART)
        return NULL;
    mp_row site = {0};
    mp_rows_label_frame(pass, mp_names_stack(names, stack)->headline, &site);
    return mp_report_text(pass->report,
                          "the largest cause is blocks that are %s (%s, most in %s%s%s)",
                          swapped > absent / 2 ? "swapped out" : "untouched or given back",
                          mp_text_bytes(mp_whole_bytes(absent)).text, site.label,
                          site.place ? " at " : "", site.place ? site.place : "");
}

/* A reservation that was never touched is not the answer, so what was in RAM comes first. */
static void lead_with_resident(mp_pass *pass)
{
    mp_report *report = pass->report;
    mp_grid peak = report->grids[0];
    report->grids[0].legend = NULL;
    mp_grid *added = mp_ranking_add(pass, MP_MEASURE_RESIDENT, "resident", pass->query->top, false);
    if (report->failed)
        return;
    mp_grid resident = *added;
    resident.title = "In RAM, at its highest";
    resident.caption = peak.caption;
    peak.title = "Requested at the peak, in RAM or not";
    peak.legend = resident.legend ? NULL : peak.legend;
    peak.caption = NULL;
    memmove(report->grids + 1, report->grids, (report->grid_count - 1) * sizeof peak);
    report->grids[0] = resident;
    report->grids[1] = peak;
}

/* With `shared`, an excess of *rss is lowered to the account's, which alone knows the file pages
 * that unrelated processes have in common. */
static const char *explain(mp_pass *summary, uint64_t *rss, uint64_t heap, bool shared)
{
    if (!summary->residence->survey.level)
        return "no scan of resident pages says why";
    /* More than half of RSS is the largest cause whatever the rest is, and is the usual one. */
    uint64_t mapped = summary->residence->anonymous;
    if (*rss > heap && mapped > *rss / 2)
        return mp_report_text(summary->report, "%s: see mpreport resident",
                              name_cause(summary->report, MP_CAUSE_ANONYMOUS, mapped, ""));
    mp_query query = *summary->query;
    query.ignore_stacks = *rss >= heap; /* the causes of an excess name no site */
    query.suppressions = (mp_suppressions){0};
    mp_pass pass;
    const char *cause = NULL;
    mp_pass_free_replay(summary);
    mp_pass_begin(&pass, &query, 0, summary->report);
    if (mp_residence_run_after(&pass, summary)) {
        *rss = shared ? MP_HIGHER(heap, MP_LOWER(*rss, mp_resident_total(&pass.residence->account)))
                      : *rss;
        cause = *rss >= heap ? explain_excess(&pass, *rss - heap)
                             : explain_shortfall(&pass, heap - *rss);
        if (*rss < heap && cause && query.unseen == MP_UNSEEN_ADDED)
            lead_with_resident(&pass);
    }
    summary->status = mp_pass_end(&pass);
    return cause ? mp_report_text(summary->report, "%s: see mpreport resident", cause)
                 : "the highest scan of resident pages does not show why";
}

void mp_divergence_find(mp_pass *pass, uint64_t peak_rss, size_t processes)
{
    const mp_query *query = pass->query;
    uint64_t level = pass->residence->survey.level;
    uint64_t heap = pass->ledger->levels[MP_MEMORY_HEAP].peak;
    /* Summed RSS counts shared pages many times, but no more than that sum is in RAM. */
    uint64_t least_rss = processes > 1 ? level : MP_HIGHER(level, peak_rss);
    uint64_t most_rss = MP_HIGHER(level, peak_rss);
    bool comparable = query->memory == MP_MEMORY_HEAP && !query->tids.count &&
                      !query->functions.count && most_rss && pass->status == MP_OK;
    bool above = mp_is_far_above(least_rss, heap);
    if (comparable && (above || mp_is_far_above(heap, most_rss)))
        pass->divergence = (mp_divergence){above ? least_rss : most_rss, heap, processes > 1,
                                           pass->report->facts.count, pass->report->lines.count};
    mp_report_fact(pass->report, "divergence", mp_text(NULL));
}

void mp_divergence_explain(mp_pass *pass)
{
    mp_report *report = pass->report;
    mp_divergence gap = pass->divergence;
    if (gap.rss == gap.heap)
        return;
    bool above = gap.rss > gap.heap;
    const char *why = explain(pass, &gap.rss, gap.heap, above && gap.several_processes);
    if (above && !mp_is_far_above(gap.rss, gap.heap))
        return;
    const char *text = mp_report_text(
        report, "%s is %s %s the peak heap; %s",
        above && gap.several_processes ? "RSS, with shared pages counted once," : "RSS",
        mp_text_bytes(above ? gap.rss - gap.heap : gap.heap - gap.rss).text,
        above ? "above" : "below", why);
    mp_report_line(report, "Diverges", text);
    if (report->failed)
        return;
    report->facts.items[gap.fact].value = mp_text(text);
    mp_line *lines = report->lines.items, added = lines[report->lines.count - 1];
    memmove(&lines[gap.line + 1], &lines[gap.line],
            (report->lines.count - 1 - gap.line) * sizeof *lines);
    lines[gap.line] = added;
}
