#include "lib/report/views/replacement.h"

#include "lib/base/text.h"
#include "lib/report/views/measures.h"

#include <math.h>
#include <stdlib.h>

/* What processes that began late have really gained. Like the claims, it is of the second half of
 * the watch, when the older blocks that had short lives are gone, and caches have filled. */
typedef struct {
    double blocks; /* new ones that stay, less the older ones that were freed */
    double older_frees;
    double rss, whole_rss; /* the latter is of the whole watch */
    double rss_at_first;   /* before any claim has used some of it */
    double claimed;        /* the bytes of all claims */
    bool knows_rss;
} net_gain;

/* What the rising sites of one stack seem to have gained in those processes. */
typedef struct {
    mp_mover *movers;
    size_t count;
    double bytes, whole_bytes, blocks;
    bool counted; /* the frees of older blocks would tell against it */
    bool refills; /* all its sites do */
    bool real;
} stack_claim;

/* Sampling leaves out the frees of older blocks, and memory that is not in blocks has none. */
static bool sees_older_frees(const mp_pass *pass, const mp_site *site, mp_amount live)
{
    return site->memory <= MP_MEMORY_POOL && live.variance < 1 && (live.blocks || !live.bytes) &&
           !mp_pass_header(pass, site->stream)->sample_interval;
}

static bool is_in_doubt(const mp_pass *pass, const mp_mover *mover)
{
    return mover->course == MP_COURSE_RISES &&
           mp_replay_process(pass->replay, mover->process)->blind;
}

static unsigned middle_of(const mp_readings *readings, const mp_process_log *log)
{
    mp_timescale scales[2];
    const mp_timescale *scale = &scales[mp_readings_scales(readings, log->watched, scales) - 1];
    return MP_LOWER(scale->readings[scale->count / 2], scales->readings[scales->count / 2]);
}

static mp_amount live_in_middle(const mp_readings *readings, const mp_mover *mover)
{
    return mp_readings_total(readings, mover->site,
                             middle_of(readings, &readings->processes.items[mover->process]));
}

static double blocks_gained(mp_amount before, mp_amount after)
{
    return ((double)after.blocks - (double)before.blocks) / MP_ONE_BLOCK;
}

/* A cache that evicts at random levels off, and so is not among the rising, but it takes its share
 * of the older blocks all the same. It has freed some of its own, and its number has not fallen. */
static bool is_refilling(const mp_readings *readings, const mp_mover *mover)
{
    uint64_t allocated = 0, lowest_later = UINT64_MAX;
    for (uint32_t site = mover->site; site; site = readings->sites.items[site].next)
        allocated += readings->sites.items[site].allocated_blocks;
    const mp_watched watched = readings->processes.items[mover->process].watched;
    for (uint32_t at = readings->sites.items[mover->site].latest_total; at;) {
        const mp_site_change *change = &readings->changes.items[at - 1];
        at = change->earlier;
        if (change->reading > watched.last)
            continue;
        if (change->live.blocks > lowest_later &&
            change->live.blocks - lowest_later > mover->after.blocks / 10)
            return false;
        lowest_later = MP_LOWER(lowest_later, change->live.blocks);
    }
    return allocated / 11 * 10 > mover->after.blocks;
}

static net_gain find_net_gain(const mp_readings *readings, const mp_movers *movers)
{
    const mp_pass *pass = readings->pass;
    net_gain net = {0};
    for (size_t i = 0; i < readings->processes.count; i++) {
        const mp_process_log *log = &readings->processes.items[i];
        if (!log->testable)
            continue;
        const mp_process_reading *middle = mp_process_log_at(log, middle_of(readings, log));
        const mp_process_reading *last = mp_process_log_at(log, log->watched.last);
        net.older_frees += last->older_frees - middle->older_frees;
        net.rss += middle->highest_rss > 0 ? last->highest_rss - middle->highest_rss : 0;
        unsigned first = log->watched.first;
        while (first < log->watched.last && mp_process_log_at(log, first)->highest_rss == 0)
            first++;
        net.whole_rss += last->highest_rss - mp_process_log_at(log, first)->highest_rss;
        net.knows_rss |= middle->highest_rss > 0;
    }
    net.rss_at_first = net.rss;
    double rising = 0, refilling = 0;
    for (size_t i = 0; i < movers->count; i++) {
        const mp_mover *mover = &movers->items[i];
        if (!mp_replay_process(pass->replay, mover->process)->blind ||
            !sees_older_frees(pass, &pass->ledger->sites.items[mover->site], mover->after))
            continue;
        double gain = blocks_gained(live_in_middle(readings, mover), mover->after);
        if (mover->course == MP_COURSE_RISES)
            rising += gain;
        else if (is_refilling(readings, mover))
            refilling += gain;
    }
    net.blocks = rising - fmax(net.older_frees - refilling, 0);
    return net;
}

static stack_claim claim_of(const mp_readings *readings, mp_mover *movers, size_t count)
{
    const mp_pass *pass = readings->pass;
    stack_claim claim = {.movers = movers, .count = count, .counted = true, .refills = true};
    for (const mp_mover *mover = movers; mover < movers + count; mover++) {
        if (!is_in_doubt(pass, mover))
            continue;
        mp_amount middle = live_in_middle(readings, mover);
        claim.bytes += (double)mover->after.bytes - (double)middle.bytes;
        claim.whole_bytes += (double)mover->after.bytes - (double)mover->before.bytes;
        claim.blocks += blocks_gained(middle, mover->after);
        claim.refills &= is_refilling(readings, mover);
        claim.counted &=
            sees_older_frees(pass, &pass->ledger->sites.items[mover->site], mover->after);
    }
    return claim;
}

static int compare_claims(const void *left, const void *right)
{
    const stack_claim *a = left, *b = right;
    return a->bytes != b->bytes ? MP_ORDER(b->bytes, a->bytes) : MP_ORDER(a->movers, b->movers);
}

/* A store that overwrites at random gains ever less, as more of what it frees is its own. */
static bool is_cache(const stack_claim *claim, const net_gain *net)
{
    return claim->refills && claim->bytes < 0.45 * claim->whole_bytes && claim->counted &&
           claim->blocks > 0 && claim->blocks <= 1.1 * net->older_frees;
}

typedef enum { BORNE_OUT_BY_BOTH, BORNE_OUT_BY_BLOCKS, BORNE_OUT_BY_RSS } evidence_kind;

/* What real leaks leave of the rise of RSS is mostly their allocator's overhead, and replacing
 * blocks moves RSS too, by a few percent of their size. */
static bool rss_outweighs_count(const stack_claim *claim, const net_gain *net)
{
    const bool is_within_error = claim->blocks < net->older_frees / 10;
    return net->knows_rss && claim->bytes > net->rss_at_first / 3 &&
           (is_within_error || net->rss_at_first > net->claimed / 10);
}

/* A claim that fits in what is left of the real gain uses that much of it up. */
static void judge_claim(stack_claim *claim, net_gain *net, evidence_kind evidence)
{
    bool in_rss = !net->knows_rss ||
                  (claim->bytes <= 1.25 * net->rss && claim->whole_bytes <= 1.25 * net->whole_rss);
    bool in_blocks =
        claim->blocks <= 1.1 * fmax(net->blocks, 0) || claim->blocks > 4 * net->older_frees;
    if (evidence == BORNE_OUT_BY_RSS)
        claim->real = in_rss && (!claim->counted || rss_outweighs_count(claim, net));
    else
        claim->real = claim->counted && in_blocks && (in_rss || evidence == BORNE_OUT_BY_BLOCKS);
    if (claim->real) {
        net->rss -= claim->bytes;
        net->whole_rss -= claim->whole_bytes;
        net->blocks -= claim->counted ? claim->blocks : 0;
    }
}

static uint64_t part_of(uint64_t before, uint64_t after, double share)
{
    return after > before ? (uint64_t)((double)(after - before) * share) : 0;
}

static uint64_t deduct_claim(const mp_pass *pass, const stack_claim *claim, double share)
{
    uint64_t bytes = 0;
    for (mp_mover *mover = claim->movers; mover < claim->movers + claim->count; mover++) {
        if (!is_in_doubt(pass, mover))
            continue;
        mp_amount older = {part_of(mover->before.bytes, mover->after.bytes, share),
                           part_of(mover->before.blocks, mover->after.blocks, share), 0};
        bytes += older.bytes;
        mp_amount_add(&mover->before, older);
        if (share >= 1)
            mover->course = MP_COURSE_REPLACES;
    }
    return bytes;
}

/* Stacks that both replace and add share what is left, unless that is within the error. */
static double replaced_share(const stack_claim *claims, size_t count, const net_gain *net)
{
    double bytes = 0, whole_bytes = 0, blocks = 0;
    for (size_t i = 0; i < count; i++) {
        const stack_claim *claim = &claims[i];
        bytes += claim->real ? 0 : claim->bytes;
        whole_bytes += claim->real ? 0 : claim->whole_bytes;
        blocks += claim->real || !claim->counted ? 0 : claim->blocks;
    }
    double by_blocks = blocks > 0 ? net->blocks / blocks : 0;
    double by_rss =
        bytes > 0 && whole_bytes > 0 ? fmin(net->rss / bytes, net->whole_rss / whole_bytes) : 0;
    if (by_blocks > 0.1)
        return 1 - fmin(by_blocks, 1);
    return by_rss > 0.5 ? 1 - fmin(by_rss, 1) : 1;
}

uint64_t mp_replacement_deduct(const mp_readings *readings, mp_movers *movers)
{
    const mp_pass *pass = readings->pass;
    MP_VECTOR(stack_claim) claims = {0};
    net_gain net = find_net_gain(readings, movers);
    uint64_t bytes = 0;
    for (size_t first = 0, count; first < movers->count; first += count) {
        count = mp_movers_in_set(movers, first);
        stack_claim claim = claim_of(readings, movers->items + first, count);
        net.claimed += fmax(claim.bytes, 0);
        if (is_cache(&claim, &net))
            bytes += deduct_claim(pass, &claim, 1);
        else if (claim.bytes > 0)
            MP_REPORT_ADD(pass->report, claims, claim);
    }
    MP_SORT(claims, compare_claims);
    for (evidence_kind evidence = BORNE_OUT_BY_BOTH; evidence <= BORNE_OUT_BY_RSS; evidence++)
        for (size_t i = 0; i < claims.count; i++)
            if (!claims.items[i].real)
                judge_claim(&claims.items[i], &net, evidence);
    double share = replaced_share(claims.items, claims.count, &net);
    for (size_t i = 0; i < claims.count; i++)
        if (!claims.items[i].real)
            bytes += deduct_claim(pass, &claims.items[i], share);
    free(claims.items);
    return bytes;
}

void mp_replacement_describe_leaks(mp_pass *pass)
{
    mp_amount leaked = {0};
    bool counted = true, knows_rss = false;
    for (size_t i = 1; i < pass->ledger->sites.count; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        if (!mp_replay_process(pass->replay, site->process)->blind)
            continue;
        mp_amount amount = mp_pass_measure(pass, i, MP_MEASURE_LEAKED);
        mp_amount_add(&leaked, amount);
        counted &= !amount.bytes || sees_older_frees(pass, site, amount);
    }
    uint64_t frees = 0, rss = 0;
    for (size_t i = 0; i < mp_replay_process_count(pass->replay); i++) {
        const mp_late_start *start = &pass->ledger->late_starts[i];
        frees += start->older_frees[pass->query->memory];
        rss += start->highest_rss - start->first_rss;
        knows_rss |= start->first_rss != 0;
    }
    /* Each older block that was freed accounts for a new one at most, and what RSS gained is new.
     */
    double share =
        counted ? fmin((double)frees / (double)(mp_amount_blocks(leaked) + 1), 1) : knows_rss;
    uint64_t replaced = MP_LOWER((uint64_t)(share * (double)leaked.bytes),
                                 leaked.bytes - MP_LOWER(rss, leaked.bytes));
    if (replaced <= leaked.bytes / 10)
        return;
    mp_report *report = pass->report;
    const char *why = knows_rss ? mp_report_text(report, "RSS rose by %s", mp_text_bytes(rss).text)
                                : "RSS is not known";
    if (frees)
        why = mp_report_text(report, "%s of those were freed, and %s", mp_text_count(frees).text,
                             why);
    mp_report_fact(report, "replaced_bytes", mp_number(MP_VALUE_BYTES, replaced));
    mp_report_line(report, "Not growth",
                   mp_report_text(report,
                                  "about %s of that replaced blocks from before the "
                                  "capture: %s",
                                  mp_text_bytes(replaced).text, why));
}
