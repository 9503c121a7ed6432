/* The totals of a scan of resident pages, and how far to trust them. */
#include "lib/base/text.h"
#include "lib/report/views/measures.h"
#include "lib/report/views/residence.h"

/* A difference from the kernel's figures is worth a notice from this part of RSS on. */
enum { NOTABLE_DIVISOR = 10, LEAST_NOTABLE = 4 << 20, LONG_SCAN_NS = 250000000 };

#define WORDS(name, key, words) words,

const char *mp_cause_words(mp_cause cause)
{
    static const char *const words[] = {MP_CAUSES(WORDS)};
    return words[cause];
}

uint64_t mp_resident_total(const mp_account *account)
{
    double total = 0;
    for (unsigned cause = 0; cause < MP_CAUSE_COUNT; cause++)
        total += account->causes[cause];
    return mp_whole_bytes(total);
}

/* Sums over the processes of the moment. */
typedef struct {
    uint64_t rss, hugetlb, rss_peak, pss;
    uint64_t earliest, latest, longest;
    bool lacks_pss, doubtful;
} scan_totals;

static scan_totals add_up(const mp_survey *survey)
{
    scan_totals all = {.earliest = UINT64_MAX};
    for (size_t i = 0; i < survey->process_count; i++) {
        const mp_snapshot *snapshot = mp_survey_snapshot(survey, i);
        if (!snapshot)
            continue;
        const mp_picture *picture = &snapshot->picture;
        all.rss += snapshot->rss;
        all.hugetlb += snapshot->hugetlb;
        all.rss_peak += survey->processes[i].rss_peak;
        all.pss += snapshot->pss;
        all.lacks_pss |= !snapshot->pss;
        all.doubtful |= picture->doubtful;
        all.earliest = MP_LOWER(all.earliest, picture->end_time);
        all.latest = MP_HIGHER(all.latest, picture->end_time);
        all.longest = MP_HIGHER(all.longest, picture->end_time - picture->begin_time);
    }
    return all;
}

static void add_facts(mp_pass *pass, const scan_totals *all)
{
    mp_report *report = pass->report;
    const mp_account *account = &pass->residence->account;
    bool any = account->process_count;
    mp_value_type bytes = any ? MP_VALUE_BYTES : MP_VALUE_NONE;
    mp_report_fact(report, "scanned_processes", mp_number(MP_VALUE_COUNT, account->process_count));
    mp_report_fact(report, "scan_time", mp_known(MP_VALUE_TIME, all->latest));
    mp_report_fact(report, "scan_duration",
                   mp_number(any ? MP_VALUE_DURATION : MP_VALUE_NONE, all->longest));
    mp_report_fact(report, "total_bytes", mp_number(bytes, mp_resident_total(account)));
    mp_report_fact(report, "rss", mp_number(bytes, all->rss));
    mp_report_fact(report, "pss", mp_known(MP_VALUE_BYTES, all->lacks_pss ? 0 : all->pss));
    mp_report_fact(report, "below_high_water", mp_number(bytes, all->rss_peak - all->rss));
    mp_report_fact(report, "swapped_bytes", mp_number(bytes, mp_whole_bytes(account->swapped)));
}

static const char *describe_total(mp_pass *pass, const scan_totals *all)
{
    const mp_account *account = &pass->residence->account;
    mp_text_number total = mp_text_bytes(mp_resident_total(account));
    if (account->process_count == 1)
        return mp_report_text(pass->report, "%s", total.text);
    const char *kernel = all->lacks_pss ? ""
                                        : mp_report_text(pass->report, ", the kernel's PSS to %s",
                                                         mp_text_bytes(all->pss).text);
    return mp_report_text(pass->report,
                          "about %s in %s processes (PSS, an estimate); RSS adds up to %s%s",
                          total.text, mp_text_count(account->process_count).text,
                          mp_text_bytes(all->rss).text, kernel);
}

static void add_lines(mp_pass *pass, const scan_totals *all)
{
    mp_report *report = pass->report;
    const mp_account *account = &pass->residence->account;
    bool several = account->process_count > 1;
    const char *when = mp_report_time(report, all->latest);
    if (all->earliest != all->latest)
        when = mp_report_text(report, "%s to %s", mp_report_time(report, all->earliest), when);
    const char *which = account->time ? mp_report_text(report, "the last by %s",
                                                       mp_report_time(report, account->time))
                                      : "the highest";
    uint64_t below = all->rss_peak - all->rss;
    const char *distance =
        below ? mp_report_text(report, "%s below", mp_text_bytes(below).text) : "at";
    mp_report_line(report, "In RAM", describe_total(pass, all));
    mp_report_line(report, several ? "Scans" : "Scan",
                   mp_report_text(report, "at %s, %s; %s the kernel's high-water mark%s of %s",
                                  when, which, distance, several ? "s" : "",
                                  mp_text_bytes(all->rss_peak).text));
    if (account->swapped > 0)
        mp_report_line(report, "Swapped",
                       mp_report_text(report, "%s more",
                                      mp_text_bytes(mp_whole_bytes(account->swapped)).text));
}

void mp_resident_notices(mp_pass *pass)
{
    const mp_account *account = &pass->residence->account;
    const scan_totals sums = add_up(account->cutter.survey), *all = &sums;
    size_t unscanned = account->cutter.survey->unscanned;
    uint64_t notable = MP_HIGHER(all->rss / NOTABLE_DIVISOR, LEAST_NOTABLE);
    if (account->process_count > 1)
        MP_NOTICE(pass->report,
                  "Figures over several processes are estimates: each was scanned at its own "
                  "time, and a page that n of them share counts 1/n in each. A block that children "
                  "inherit is requested once, but is resident again for each that writes to it.");
    if (unscanned)
        MP_NOTICE(pass->report, "%s more process%s had not been scanned by then, and %s left out.",
                  mp_text_count(unscanned).text, unscanned == 1 ? "" : "es",
                  unscanned == 1 ? "is" : "are");
    /* The high-water mark may be from before a range. */
    if (!account->time && !account->cutter.survey->from && all->rss_peak - all->rss > notable)
        MP_NOTICE(pass->report,
                  "RSS was %s higher at another time. A mark there would get it a scan.",
                  mp_text_bytes(all->rss_peak - all->rss).text);
    if (all->doubtful)
        MP_NOTICE(pass->report,
                  "Events were lost before this scan, which records only changes. So pages may "
                  "be wrong.");
    if (mp_whole_bytes(account->excess) > notable / 2)
        MP_NOTICE(pass->report,
                  "The scan found %s more than the kernel's RSS at its end: memory went during "
                  "it, or an older kernel showed pages of zeros as shared.",
                  mp_text_bytes(mp_whole_bytes(account->excess)).text);
    if (all->longest > LONG_SCAN_NS)
        MP_NOTICE(pass->report, "The scan took %s, and the program ran on meanwhile.",
                  mp_text_duration(all->longest).text);
    if (all->hugetlb)
        MP_NOTICE(pass->report, "This includes %s of reserved huge pages, which RSS leaves out.",
                  mp_text_bytes(all->hugetlb).text);
}

void mp_resident_notice_no_scan(mp_pass *pass)
{
    MP_NOTICE(pass->report,
              "There is no scan of resident pages %s. There are none with --no-resident, nor "
              "while a process is small and less than 0.1 s old.",
              pass->residence->account.time ? "of a process that ran at that time"
                                            : "in this capture or range");
}

void mp_resident_figures(mp_pass *pass)
{
    mp_report *report = pass->report;
    const mp_account *account = &pass->residence->account;
    scan_totals all = add_up(account->cutter.survey);
    mp_amount resident = mp_pass_total(pass, MP_MEASURE_RESIDENT), requested = {0};
    for (size_t i = 1; i < pass->ledger->sites.count; i++)
        mp_amount_add(&requested, mp_residence_of(pass, i).requested);
    add_facts(pass, &all);
    mp_report_fact(report, "resident_bytes", mp_number(MP_VALUE_BYTES, resident.bytes));
    mp_report_fact(report, "resident_error", mp_number(MP_VALUE_BYTES, mp_amount_error(resident)));
    mp_report_fact(report, "requested_bytes", mp_number(MP_VALUE_BYTES, requested.bytes));
    if (!account->process_count) {
        mp_resident_notice_no_scan(pass);
        return;
    }
    add_lines(pass, &all);
    uint64_t unseen = mp_pass_unseen(pass, MP_MEASURE_RESIDENT);
    mp_report_line(report, "Requested", mp_pass_amount_text(pass, requested, "block"));
    mp_report_line(
        report, "Resident",
        mp_report_text(report, "%s%s of that",
                       account->process_count > 1 || mp_amount_is_rough(resident) ? "about " : "",
                       mp_text_bytes(resident.bytes - unseen).text));
    if (unseen)
        mp_report_line(
            report, "Unseen",
            mp_report_text(report, "%s more, which no hook saw", mp_text_bytes(unseen).text));
    mp_resident_notices(pass);
}
