/* The summary's sentence on an allocator that holds far more than the heap for much of the run. */
#include "lib/base/text.h"
#include "lib/heap/totals.h"
#include "lib/report/views/fragmentation.h"
#include "lib/report/views/residence.h"

enum {
    /* RSS must be far above the heap for this part of the run, within these bounds. */
    LASTING_DIVISOR = 10,
    LEAST_LASTING_MS = 400,
    MOST_LASTING_MS = 60000,
    /* A cause of less than this part of the difference would mislead. */
    LEAST_PART = 4
};

mp_spare_spells mp_lasting_find(const mp_pass *pass)
{
    enum { MS = 1000000 };
    uint64_t least = MP_HIGHER((pass->end - pass->start) / MS / LASTING_DIVISOR, LEAST_LASTING_MS);
    mp_spare_spells spells = mp_spare_history_spells(&pass->residence->history);
    return spells.far_time / MS >= MP_LOWER(least, MOST_LASTING_MS) ? spells : (mp_spare_spells){0};
}

/* NULL unless the account of the worst moment bears the readings out. */
static const char *explain_moment(mp_pass *pass, uint64_t *explained)
{
    const mp_account *account = &pass->residence->account;
    uint64_t live = mp_whole_bytes(account->causes[MP_CAUSE_BLOCKS]);
    uint64_t held = mp_whole_bytes(mp_spare_held(&account->spare));
    if (!mp_is_far_above(live + held, live) ||
        (mp_spare_largest(&account->spare) == MP_SPARE_UNKNOWN && mp_spare_may_be_live(pass)))
        return NULL;
    uint64_t rss = mp_resident_total(account) - mp_whole_bytes(account->causes[MP_CAUSE_PROFILER]);
    if (live + LEAST_PART * held < rss)
        return NULL;
    bool is_largest = true;
    for (unsigned cause = MP_CAUSE_ANONYMOUS; cause < MP_CAUSE_PROFILER; cause++)
        is_largest &= account->causes[cause] <= (double)held;
    *explained = held;
    return mp_report_text(pass->report,
                          "%s with %s live at %s; %s cause is %s: see mpreport fragmentation",
                          mp_text_bytes(rss).text, mp_text_bytes(live).text,
                          mp_report_time(pass->report, account->latest),
                          is_largest ? "the largest" : "one", mp_spare_cause_text(pass));
}

const char *mp_lasting_describe(mp_pass *summary, mp_spare_spells spells, uint64_t *explained)
{
    mp_report *report = summary->report;
    const char *why = NULL;
    if (spells.worst.is_scanned) {
        mp_query query = *summary->query;
        query.suppressions = (mp_suppressions){0};
        mp_pass pass;
        mp_pass_free_replay(summary);
        mp_pass_begin(&pass, &query, 0, report);
        pass.account_flags = MP_ACCOUNT_SPLITS | MP_ACCOUNT_PREFERS_TIME;
        if (mp_residence_run(&pass, spells.worst.time))
            why = explain_moment(&pass, explained);
        summary->status = mp_pass_end(&pass);
    } else if (summary->divergence.rss <= summary->divergence.heap) {
        why = mp_report_text(report, "by %s at %s; no scan of resident pages says why",
                             mp_text_bytes(spells.worst.spare).text,
                             mp_report_time(report, spells.worst.time));
    }
    if (!why)
        return NULL;
    return mp_report_text(
        report, "For %.0f%% of the %s, RSS is far above the heap: %s",
        100 * (double)spells.far_time / (double)(summary->end - summary->start),
        summary->subject->from || summary->subject->to != UINT64_MAX ? "range" : "run", why);
}
