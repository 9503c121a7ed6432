#include "lib/report/views/measures.h"

#include "lib/base/text.h"
#include "lib/report/views/residence.h"

bool mp_pass_run_measure(mp_pass *pass)
{
    if (pass->query->measure == MP_MEASURE_RESIDENT)
        return mp_residence_run(pass, pass->subject->at_count ? pass->subject->at[0] : 0);
    if (pass->query->measure == MP_MEASURE_LIVE)
        return mp_pass_run_at(pass, pass->subject->at[0]);
    return mp_pass_run_all(pass);
}

static mp_amount resident_amount(const mp_pass *pass, size_t index)
{
    mp_site_residence site = mp_residence_of(pass, index);
    return (mp_amount){mp_whole_bytes(site.resident), site.requested.blocks, site.variance};
}

static mp_amount live_amount(const mp_pass *pass, size_t index)
{
    const mp_site *site = &pass->ledger->sites.items[index];
    if (site->settled && !site->early)
        return mp_site_sum(pass->ledger, site, MP_SUM_LIVE);
    mp_amount live = mp_site_unfreed(pass->ledger, site);
    if ((live.blocks || live.bytes) && index < pass->left_earlier.count)
        mp_amount_subtract(&live, pass->left_earlier.items[index]);
    return live;
}

mp_leaks mp_pass_leaks(const mp_pass *pass, size_t index)
{
    const mp_site *site = &pass->ledger->sites.items[index];
    if (site->memory != pass->query->memory || site->suppression || site->startup ||
        mp_site_is_unseen(site))
        return (mp_leaks){0};
    /* Most sites leave nothing. But one may have had lost blocks at --at, before an exec. */
    if (!pass->search_near && !mp_site_unfreed(pass->ledger, site).blocks)
        return (mp_leaks){0};
    return mp_site_leaks(pass->ledger, site);
}

mp_amount mp_pass_measure(const mp_pass *pass, size_t index, mp_measure measure)
{
    const mp_site *site = &pass->ledger->sites.items[index];
    if (site->memory != pass->query->memory)
        return (mp_amount){0};
    switch (measure) {
    case MP_MEASURE_PEAK:
        return mp_site_at_peak(pass->ledger, site);
    case MP_MEASURE_LEAKED:
        if (site->suppression || site->startup ||
            mp_site_is_unseen(site) != pass->query->only_unseen)
            return (mp_amount){0};
        return mp_site_leaked(pass->ledger, site);
    case MP_MEASURE_LOST:
    case MP_MEASURE_POSSIBLY_LOST:
    case MP_MEASURE_REACHABLE:
    case MP_MEASURE_UNSEARCHED:
        return mp_pass_leaks(pass, index).parts[measure - MP_MEASURE_LOST];
    case MP_MEASURE_LIVE:
        return live_amount(pass, index);
    case MP_MEASURE_RESIDENT:
        return resident_amount(pass, index);
    case MP_MEASURE_ALLOCATED:
        return mp_site_sum(pass->ledger, site, MP_SUM_ALLOCATED);
    default:
        return mp_site_sum(pass->ledger, site, MP_SUM_TEMPORARY);
    }
}

mp_amount mp_pass_total(const mp_pass *pass, mp_measure measure)
{
    mp_amount total = {0};
    for (size_t i = 1; i < pass->ledger->sites.count; i++)
        mp_amount_add(&total, mp_pass_measure(pass, i, measure));
    return total;
}

uint64_t mp_pass_doubtful(const mp_pass *pass, size_t site)
{
    uint64_t doubtful = mp_site_doubtful(pass->ledger, &pass->ledger->sites.items[site]);
    return doubtful ? MP_LOWER(doubtful, mp_pass_measure(pass, site, MP_MEASURE_LEAKED).bytes) : 0;
}

uint64_t mp_pass_unseen(const mp_pass *pass, mp_measure measure)
{
    uint64_t bytes = 0;
    for (size_t i = 1; pass->report->has_unseen && i < pass->ledger->sites.count; i++)
        if (mp_site_is_unseen(&pass->ledger->sites.items[i]))
            bytes += mp_pass_measure(pass, i, measure).bytes;
    return bytes;
}

const char *mp_pass_total_text(mp_pass *pass, mp_measure measure)
{
    mp_amount total = mp_pass_total(pass, measure);
    uint64_t unseen = mp_pass_unseen(pass, measure);
    if (!unseen)
        return mp_pass_amount_text(pass, total, "block");
    return mp_report_text(pass->report, "%s%s (%s of heap, and %s that no hook saw)",
                          mp_amount_is_rough(total) ? "about " : "",
                          mp_text_bytes(total.bytes).text, mp_text_bytes(total.bytes - unseen).text,
                          mp_text_bytes(unseen).text);
}

const char *mp_pass_amount_text(mp_pass *pass, mp_amount amount, const char *unit)
{
    uint64_t blocks = mp_amount_blocks(amount), error = mp_amount_error(amount);
    if (pass->query->memory >= MP_MEMORY_ANONYMOUS)
        unit = "mapping";
    if (!mp_amount_is_rough(amount))
        return mp_report_text(pass->report, "%s in %s%s %s%s", mp_text_bytes(amount.bytes).text,
                              error ? "about " : "", mp_text_count(blocks).text, unit,
                              mp_text_plural(blocks));
    pass->report->quality[MP_QUALITY_SAMPLED] = true;
    return mp_report_text(pass->report, "about %s (+/- %s) in about %s %s%s",
                          mp_text_bytes(amount.bytes).text, mp_text_bytes(error).text,
                          mp_text_count(blocks).text, unit, mp_text_plural(blocks));
}
