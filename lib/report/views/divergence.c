/* Says in a summary why RSS and the heap differ, at their peaks or for much of the run. Only that
 * takes further replays. */
#include "lib/base/text.h"
#include "lib/heap/totals.h"
#include "lib/report/views/fragmentation.h"
#include "lib/report/views/measures.h"
#include "lib/report/views/residence.h"
#include "lib/report/views/rows.h"

#include <string.h>

enum {
    /* A cause of less than this part of the difference would mislead. */
    LEAST_PART = 4,
    LEAST_MISLEADING = 16 << 20,
    MISLEADING_DIVISOR = 10,
    NEAR_PEAK_DIVISOR = 64
};

/* Whether RSS and the peak differ by enough to put the wrong line first. */
static bool can_mislead(uint64_t high, uint64_t low)
{
    return high > low + MP_HIGHER(low / MISLEADING_DIVISOR, LEAST_MISLEADING);
}

typedef struct {
    const char *text; /* or NULL if the scan shows none */
    bool is_of_sites; /* their sizes in RAM are not what they requested */
    const char *view; /* that says more, or NULL for `resident` */
    bool is_sentence; /* it needs no words before it */
} divergence_cause;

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

static divergence_cause name_cause(mp_report *report, const char *words, double bytes,
                                   const char *more)
{
    return (divergence_cause){.text =
                                  mp_report_text(report, "the largest cause is %s (%s%s)", words,
                                                 mp_text_bytes(mp_whole_bytes(bytes)).text, more)};
}

typedef struct {
    double bytes, swapped;
    uint32_t stack; /* of the row that has the most */
} site_difference;

/* By how much the sites' bytes in RAM exceed what they requested, or with a sign of -1 fall short.
 */
static site_difference compare_sites(mp_pass *pass, int sign)
{
    site_difference all = {0};
    mp_groups rows = {0};
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        mp_site_residence site = mp_residence_of(pass, i);
        double bytes = sign * (site.resident - (double)site.requested.bytes);
        if (bytes <= 0 || !site.requested.bytes)
            continue;
        all.bytes += bytes;
        all.swapped += site.swapped;
        mp_group entry = mp_groups_entry(&rows, pass, i);
        entry.amount = (mp_amount){.bytes = mp_whole_bytes(bytes), .blocks = site.requested.blocks};
        MP_REPORT_ADD(pass->report, rows.entries, entry);
    }
    mp_groups_rank(&rows, pass);
    all.stack = rows.entries.count ? rows.entries.items->stack : 0;
    mp_groups_free(&rows);
    return all;
}

static divergence_cause blame_sites(mp_pass *pass, const char *words, site_difference difference)
{
    const char *site = mp_rows_site_text(pass, difference.stack);
    divergence_cause cause = name_cause(pass->report, words, difference.bytes,
                                        mp_report_text(pass->report, ", most in %s", site));
    cause.is_of_sites = true;
    return cause;
}

static divergence_cause blame_allocator(mp_pass *pass)
{
    mp_report *report = pass->report;
    return (divergence_cause){
        .text = mp_report_text(report, "the largest cause is %s", mp_spare_cause_text(pass)),
        .view = mp_report_text(report, "fragmentation %s",
                               mp_spare_at_option(report, pass->residence->account.latest))};
}

static divergence_cause explain_excess(mp_pass *pass, double least)
{
    double causes[MP_CAUSE_COUNT];
    memcpy(causes, pass->residence->account.causes, sizeof causes);
    causes[MP_CAUSE_PROFILER] = 0;
    /* What has rows is part of the peak, and so explains nothing. */
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        static const mp_cause of_kind[] = {[MP_SITE_UNSEEN] = MP_CAUSE_ANONYMOUS,
                                           [MP_SITE_FILE] = MP_CAUSE_FILES,
                                           [MP_SITE_SHARED] = MP_CAUSE_SHARED};
        if (mp_site_is_unseen(&pass->ledger->sites.items[i]))
            causes[of_kind[pass->ledger->sites.items[i].kind]] -= mp_residence_of(pass, i).resident;
    }
    /* The account takes unseen pages outside mappings for the allocator's. */
    double strays = MP_HIGHER(-causes[MP_CAUSE_ANONYMOUS], 0);
    causes[MP_CAUSE_FREED] -= strays;
    causes[MP_CAUSE_UNTRACKED] -= strays;
    mp_cause largest = MP_CAUSE_OVERHEAD;
    for (unsigned cause = largest; cause < MP_CAUSE_COUNT; cause++)
        largest = causes[cause] > causes[largest] ? cause : largest;
    site_difference copies = compare_sites(pass, 1);
    if (copies.bytes > MP_HIGHER(causes[largest], least))
        return blame_sites(pass, "inherited blocks that children copied by writing to them",
                           copies);
    if (causes[largest] < least)
        return (divergence_cause){0};
    const mp_spare *spare = &pass->residence->account.spare;
    if (largest <= MP_CAUSE_UNTRACKED && mp_spare_held(spare) > causes[largest] / 2 &&
        !mp_spare_may_be_live(pass))
        return blame_allocator(pass);
    return name_cause(pass->report, mp_cause_words(largest), causes[largest],
                      largest_name(pass, largest));
}

static divergence_cause explain_shortfall(mp_pass *pass, double least)
{
    site_difference absent = compare_sites(pass, -1);
    if (absent.bytes < least)
        return (divergence_cause){0};
    return blame_sites(pass,
                       absent.swapped > absent.bytes / 2
                           ? "blocks that are swapped out"
                           : "blocks that are untouched or given back",
                       absent);
}

/* Whether the largest site of the heap's peak had freed most of that, or was yet to allocate it. */
static bool lacks_top_site(const mp_pass *pass, const mp_divergence *gap)
{
    uint64_t held = 0;
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        if (site->stream == gap->top_stream && site->stack == gap->top_stack)
            held += mp_residence_of(pass, i).requested.bytes;
    }
    return gap->top_bytes >= LEAST_MISLEADING && held < gap->top_bytes / 2;
}

static divergence_cause blame_other_time(mp_pass *pass)
{
    mp_report *report = pass->report;
    return (divergence_cause){
        .text = mp_report_text(report, "RSS was highest near %s, in other blocks than the peak's",
                               mp_report_time(report, pass->residence->account.latest)),
        .is_of_sites = true,
        .is_sentence = true};
}

/* Where requested bytes would mislead, what was in RAM comes first. */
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
    peak.title = "Requested at the peak, in RAM or not";
    peak.legend = resident.legend ? NULL : peak.legend;
    peak.caption = NULL;
    memmove(report->grids + 1, report->grids, (report->grid_count - 1) * sizeof peak);
    report->grids[0] = resident;
    report->grids[1] = peak;
    report->leads_with_resident = true;
}

/* The excess of several processes is taken from the account, which alone knows which pages they
 * have in common. */
static divergence_cause explain_by_account(mp_pass *pass, mp_divergence *gap)
{
    const mp_account *account = &pass->residence->account;
    uint64_t scanned =
        mp_resident_total(account) - mp_whole_bytes(account->causes[MP_CAUSE_PROFILER]);
    bool is_excess = gap->rss > gap->heap;
    if (is_excess && gap->several_processes)
        gap->rss = MP_HIGHER(gap->heap, scanned);
    if (is_excess && !can_mislead(gap->rss, gap->heap))
        return (divergence_cause){0};
    double difference = (double)gap->rss - (double)gap->heap;
    bool is_near_peak =
        gap->several_processes || scanned >= gap->peak_rss - gap->peak_rss / LEAST_PART;
    divergence_cause cause = {0};
    if (is_excess)
        cause = explain_excess(pass, difference / LEAST_PART);
    else if (is_near_peak && lacks_top_site(pass, gap))
        cause = blame_other_time(pass);
    else if (!gap->is_slight)
        cause = explain_shortfall(pass, -difference / LEAST_PART);
    if (cause.is_of_sites && is_near_peak && pass->query->unseen == MP_UNSEEN_ADDED)
        lead_with_resident(pass);
    return cause;
}

static divergence_cause explain(mp_pass *summary, mp_divergence *gap)
{
    divergence_cause cause = {.text = "no scan of resident pages says why"};
    if (!summary->residence->survey.level)
        return cause;
    cause.text = NULL;
    mp_query query = *summary->query;
    /* More than half of RSS is the largest cause whatever the rest is, and is the usual one. */
    uint64_t mapped = query.unseen == MP_UNSEEN_ADDED ? 0 : summary->residence->anonymous;
    if (gap->rss > gap->heap && mapped > gap->rss / 2) {
        cause = name_cause(summary->report, mp_cause_words(MP_CAUSE_ANONYMOUS), (double)mapped, "");
    } else {
        query.ignore_stacks =
            gap->rss > gap->heap && !gap->several_processes; /* no site is named */
        query.suppressions = (mp_suppressions){0};
        mp_pass pass;
        mp_pass_free_replay(summary);
        mp_pass_begin(&pass, &query, 0, summary->report);
        pass.account_flags = gap->rss > gap->heap ? MP_ACCOUNT_SPLITS : 0;
        if (mp_residence_run_after(&pass, summary))
            cause = explain_by_account(&pass, gap);
        summary->status = mp_pass_end(&pass);
    }
    cause.text = cause.text ? mp_report_text(summary->report, "%s: see mpreport %s", cause.text,
                                             cause.view ? cause.view : "resident")
                            : "the highest scan of resident pages does not show why";
    return cause;
}

/* When the heap was last about at its peak, and so had had the longest to be touched; or 0. */
static uint64_t rss_at_peak(const mp_report *report, uint64_t heap)
{
    for (size_t i = report->series.count; i--;)
        if (report->series.items[i].bytes >= heap - heap / NEAR_PEAK_DIVISOR)
            return report->series.items[i].rss;
    return 0;
}

static void note_top_site(mp_pass *pass)
{
    mp_divergence *gap = &pass->divergence;
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        uint64_t bytes = mp_pass_measure(pass, i, MP_MEASURE_PEAK).bytes;
        if (bytes > gap->top_bytes && !mp_site_is_unseen(site)) {
            gap->top_stream = site->stream;
            gap->top_stack = site->stack;
            gap->top_bytes = bytes;
        }
    }
}

void mp_divergence_find(mp_pass *pass, size_t processes)
{
    const mp_query *query = pass->query;
    mp_program_rss own = mp_replay_program_rss(pass->replay);
    uint64_t level = pass->residence->survey.level;
    level -= MP_LOWER(level, own.profiler);
    uint64_t heap = pass->ledger->levels[MP_MEMORY_HEAP].peak;
    /* Summed RSS counts shared pages many times, but no more than that sum is in RAM. */
    uint64_t most_rss = MP_HIGHER(level, own.bytes), least_rss = processes > 1 ? level : most_rss;
    bool for_people = query->unseen == MP_UNSEEN_ADDED;
    uint64_t code = for_people ? mp_unseen_fixed_pages(pass->unseen).code : 0;
    bool far_above = mp_is_far_above(least_rss - MP_LOWER(least_rss, code), heap);
    /* Children may have copied blocks. The level has their code once, and `code` once for each. */
    bool above = far_above ||
                 (for_people && processes > 1 && can_mislead(least_rss, heap + code / processes));
    bool below = for_people ? can_mislead(heap, most_rss) : mp_is_far_above(heap, most_rss);
    bool comparable = query->memory == MP_MEMORY_HEAP && !query->tids.count &&
                      !query->functions.count && most_rss && pass->status == MP_OK;
    /* Peaks of one size can still be those of different blocks, if the heap's are untouched. */
    uint64_t rss_then = rss_at_peak(pass->report, heap);
    rss_then -= MP_LOWER(rss_then, own.profiler);
    uint64_t data_then = rss_then - MP_LOWER(rss_then, code);
    bool below_then = for_people && rss_then && most_rss > rss_then + LEAST_MISLEADING &&
                      heap > data_then + LEAST_MISLEADING;
    uint64_t low_rss = below ? most_rss : data_then;
    if (comparable && (above || below || below_then))
        pass->divergence = (mp_divergence){.rss = above ? least_rss : low_rss,
                                           .heap = heap,
                                           .peak_rss = most_rss,
                                           .several_processes = processes > 1,
                                           .is_slight = above ? !far_above : !below};
    if (for_people && pass->divergence.rss < pass->divergence.heap)
        note_top_site(pass);
    if (comparable)
        pass->divergence.spells = mp_lasting_find(pass);
    pass->divergence.fact = pass->report->facts.count;
    mp_report_fact(pass->report, "divergence", mp_text(NULL));
}

static const char *describe_peaks(mp_pass *pass, mp_divergence gap)
{
    mp_report *report = pass->report;
    bool above = gap.rss > gap.heap;
    divergence_cause why = explain(pass, &gap);
    bool is_slight = gap.is_slight || (above && !mp_is_far_above(gap.rss, gap.heap));
    if (is_slight && !report->leads_with_resident)
        return NULL;
    if (why.is_sentence)
        return why.text;
    return mp_report_text(
        report, "%s is %s %s the peak%s; %s",
        above && gap.several_processes ? "RSS, with shared pages counted once," : "RSS",
        mp_text_bytes(above ? gap.rss - gap.heap : gap.heap - gap.rss).text,
        above ? "above" : "below", strcmp(mp_memory_word(report), "heap") ? "" : " heap", why.text);
}

static void add_line(mp_pass *pass, const char *text)
{
    mp_report *report = pass->report;
    if (text)
        mp_report_line(report, "Diverges", text);
    if (!text || report->failed)
        return;
    mp_value *fact = &report->facts.items[pass->divergence.fact].value;
    *fact = mp_text(fact->text ? mp_report_text(report, "%s. %s", fact->text, text) : text);
    size_t place = report->lead_lines++;
    mp_line *lines = report->lines.items, added = lines[report->lines.count - 1];
    memmove(&lines[place + 1], &lines[place], (report->lines.count - 1 - place) * sizeof *lines);
    lines[place] = added;
}

void mp_divergence_explain(mp_pass *pass)
{
    mp_divergence gap = pass->divergence;
    uint64_t explained = 0;
    const char *lasting =
        gap.spells.far_time ? mp_lasting_describe(pass, gap.spells, &explained) : NULL;
    bool is_said = gap.rss > gap.heap && explained > (gap.rss - gap.heap) / 2;
    if (gap.rss != gap.heap && !is_said && pass->status == MP_OK)
        add_line(pass, describe_peaks(pass, gap));
    add_line(pass, lasting);
}
