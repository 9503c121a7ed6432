/* Stacks are tested before they are grouped, since traffic through the same line would hide a leak.
 * Each test of a set of sites is of their sum, and takes only those that no earlier one has found:
 * a stack in all processes, a stack in one, stacks that end alike, and all stacks. */
#include "lib/report/views/rising.h"

#include "lib/base/hash.h"
#include "lib/symbols/frames.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEWEST_CHANGES = 2,
    QUIET_CHANGES = 16, /* the most of a site that takes part in a thin leak, at first */
    THIN_PARTS = 8,     /* nor may a stack swing by more than one part in so many of its set */
    MOST_SHARED_FRAMES = 3,
};

typedef MP_VECTOR(mp_mover *) mover_list;

typedef struct {
    mover_list members; /* of the set that is being tested */
    const mp_readings *readings;
    double material; /* a hundredth of what is live when the watch ends */
} rise_search;

static int compare_movers(const void *left, const void *right)
{
    const mp_mover *a = left, *b = right;
    if (a->set != b->set)
        return MP_ORDER(a->set, b->set);
    if (a->stack != b->stack)
        return MP_ORDER(a->stack, b->stack);
    return a->process != b->process ? MP_ORDER(a->process, b->process) : MP_ORDER(a->site, b->site);
}

size_t mp_movers_in_set(const mp_movers *movers, size_t first)
{
    size_t end = first;
    while (end < movers->count && movers->items[end].set == movers->items[first].set)
        end++;
    return end - first;
}

static const mp_process_log *process_of(const rise_search *search, const mp_mover *mover)
{
    return &search->readings->processes.items[mover->process];
}

typedef struct {
    unsigned changes;
    double swing; /* from its lowest to its highest */
} site_motion;

/* From a reading on. It says nothing of the direction, so choosing sites by it feigns no trend. */
static site_motion motion_of(const mp_readings *readings, uint32_t site, unsigned first)
{
    unsigned last = mp_readings_process_of(readings, site)->watched.last, changes = 0;
    double low = mp_readings_value(readings, mp_readings_total(readings, site, first)), high = low;
    for (uint32_t at = readings->sites.items[site].latest_total; at;) {
        const mp_site_change *change = &readings->changes.items[at - 1];
        at = change->earlier;
        if (change->reading <= first || change->reading > last)
            continue;
        changes++;
        low = fmin(low, mp_readings_value(readings, change->live));
        high = fmax(high, mp_readings_value(readings, change->live));
    }
    return (site_motion){changes, high - low};
}

static bool members_rise(const rise_search *search, mp_watched watched, double least)
{
    const mp_readings *readings = search->readings;
    const mover_list *members = &search->members;
    mp_series sum = {0}, part = {0};
    for (size_t i = 0; i < members->count; i++)
        mp_readings_add(readings, members->items[i]->site, &sum);
    uint32_t process = members->items[0]->process;
    bool alone = least == 0 && process == members->items[members->count - 1]->process;
    bool late = mp_replay_process(readings->pass->replay, process)->blind;
    mp_timescale scales[2];
    const mp_timescale *end = scales + mp_readings_scales(readings, watched, scales);
    for (const mp_timescale *scale = scales; scale < end; scale++) {
        for (part.count = 0; part.count < scale->count; part.count++) {
            part.values[part.count] = sum.values[scale->readings[part.count]];
            part.variances[part.count] = sum.variances[scale->readings[part.count]];
        }
        if (part.count && part.values[part.count - 1] - part.values[part.count / 4] >= least &&
            (mp_trend_rises(&part, search->material) ||
             (alone && mp_trend_doubles(&part, search->material, late))))
            return true;
        mp_survivors survivors = {0};
        for (size_t i = 0; i < members->count; i++)
            mp_readings_add_survivors(readings, members->items[i]->site, scale, &survivors);
        if (mp_trend_accumulates(&survivors, least))
            return true;
    }
    return false;
}

static double gain_of_mover(const rise_search *search, const mp_mover *mover)
{
    return mp_readings_value(search->readings, mover->after) -
           mp_readings_value(search->readings, mover->before);
}

static bool rise_together(rise_search *search, mp_mover *movers, size_t count, bool only_lasting,
                          mp_watched watched)
{
    unsigned changes = 0;
    double gain = 0;
    search->members.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (only_lasting && !process_of(search, &movers[i])->lasting)
            continue;
        gain += gain_of_mover(search, &movers[i]);
        changes += motion_of(search->readings, movers[i].site, watched.first).changes;
        MP_REPORT_ADD(search->readings->pass->report, search->members, &movers[i]);
    }
    return changes >= FEWEST_CHANGES && gain > 0 && members_rise(search, watched, 0);
}

/* Of many workers, one will rise by chance. So it must gain well over what the others swing by. */
static double usual_swing(const rise_search *search, const mp_mover *movers, size_t count)
{
    double sum = 0, most = 0, lasting = 0;
    for (size_t i = 0; i < count; i++) {
        const mp_process_log *process = process_of(search, &movers[i]);
        if (!process->lasting)
            continue;
        double swing = motion_of(search->readings, movers[i].site, process->watched.first).swing;
        sum += swing;
        most = fmax(most, swing);
        lasting++;
    }
    return lasting > 1 ? (sum - most) / (lasting - 1) : 0;
}

/* What most processes of a kind do is no chance. Otherwise a lasting one must stand out, and a
 * short-lived one may just be doing its job. */
static void test_stack(rise_search *search, mp_mover *movers, size_t count)
{
    const mp_readings *readings = search->readings;
    bool together = rise_together(search, movers, count, true, readings->watched);
    size_t tested[2] = {0}, rising[2] = {0}; /* by `lasting` */
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && movers[end].process == movers[first].process)
            end++;
        const mp_process_log *process = process_of(search, &movers[first]);
        bool rises = (together && process->lasting) ||
                     rise_together(search, movers + first, end - first, false, process->watched);
        tested[process->lasting]++;
        rising[process->lasting] += rises;
        for (size_t i = first; i < end && rises; i++)
            movers[i].course = MP_COURSE_RISES;
    }
    bool common[2] = {rising[false] > 1 && 2 * rising[false] >= tested[false],
                      2 * rising[true] > tested[true]};
    double least = rising[true] && !common[true] ? 1.5 * usual_swing(search, movers, count) : 0;
    for (mp_mover *mover = movers; mover < movers + count; mover++) {
        bool lasting = process_of(search, mover)->lasting;
        if (!common[lasting] && (!lasting || gain_of_mover(search, mover) < least))
            mover->course = MP_COURSE_OTHER;
    }
}

static bool is_still(const rise_search *search, const mp_mover *mover, unsigned from)
{
    return mover->course == MP_COURSE_OTHER && process_of(search, mover)->lasting &&
           !motion_of(search->readings, mover->site, from).changes;
}

/* The stacks that stood still after `from` were not tested. They are the start of the same leak if
 * they gained no more than its pace explains. */
static void add_thin_start(const rise_search *search, mp_mover *movers, size_t count, unsigned from)
{
    double early = 0, later = 0;
    for (size_t i = 0; i < search->members.count; i++)
        later += gain_of_mover(search, search->members.items[i]);
    for (size_t i = 0; i < count; i++)
        early += is_still(search, &movers[i], from) ? fabs(gain_of_mover(search, &movers[i])) : 0;
    for (size_t i = 0; i < count && early <= later / 2; i++)
        if (is_still(search, &movers[i], from))
            movers[i].course = MP_COURSE_RISES;
}

/* A leak through many stacks, each of which rises too seldom to tell. */
static void test_thin(rise_search *search, mp_mover *movers, size_t count, unsigned most_changes)
{
    const mp_readings *readings = search->readings;
    mp_watched watched = readings->watched;
    mp_timescale scales[2];
    const mp_timescale *shortest = &scales[mp_readings_scales(readings, watched, scales) - 1];
    unsigned from =
        MP_LOWER(shortest->readings[shortest->count / 4], scales->readings[scales->count / 4]);
    mover_list *members = &search->members;
    double swings = 0;
    members->count = 0;
    for (size_t i = 0; i < count; i++) {
        site_motion motion = motion_of(readings, movers[i].site, from);
        if (movers[i].course == MP_COURSE_OTHER && process_of(search, &movers[i])->lasting &&
            motion.changes && motion.changes <= most_changes) {
            MP_REPORT_ADD(readings->pass->report, *members, &movers[i]);
            swings += motion.swing;
        }
    }
    size_t kept = 0, stacks = 0;
    for (size_t first = 0, end = 0; first < members->count; first = end) {
        double swing = 0;
        for (; end < members->count && members->items[end]->stack == members->items[first]->stack;
             end++)
            swing += motion_of(readings, members->items[end]->site, from).swing;
        if (swing * THIN_PARTS > swings)
            continue;
        stacks++;
        for (size_t i = first; i < end; i++)
            members->items[kept++] = members->items[i];
    }
    members->count = kept;
    if (stacks < THIN_PARTS || !members_rise(search, watched, search->material))
        return;
    /* Those that lost count too, or the chance gains of the others would swell the sum. */
    for (size_t i = 0; i < kept; i++) {
        mp_mover *member = members->items[i];
        double after = mp_readings_value(readings, member->after);
        if (after > mp_readings_value(readings, mp_readings_total(readings, member->site, from)) ||
            after < mp_readings_value(readings, member->before))
            member->course = MP_COURSE_RISES;
    }
    add_thin_start(search, movers, count, from);
}

static void test_thin_twice(rise_search *search, mp_mover *movers, size_t count)
{
    if (count < THIN_PARTS)
        return;
    test_thin(search, movers, count, QUIET_CHANGES);
    test_thin(search, movers, count, MP_MOST_READINGS);
}

typedef void set_test(rise_search *search, mp_mover *movers, size_t count);

static void test_sets(rise_search *search, mp_movers *movers, set_test *test)
{
    MP_SORT(*movers, compare_movers);
    for (size_t first = 0, count; first < movers->count; first += count) {
        count = mp_movers_in_set(movers, first);
        test(search, movers->items + first, count);
    }
}

static void set_by_stack(mp_movers *movers)
{
    for (size_t i = 0; i < movers->count; i++)
        movers->items[i].set = movers->items[i].stack;
}

/* The same for stacks that have the same functions from the blamed frame outward, so far. */
static uint64_t ending_of(const mp_names *names, uint32_t stack, size_t frames)
{
    uint32_t functions[MOST_SHARED_FRAMES] = {0};
    const mp_named_stack *at = mp_names_stack(names, mp_stack_from_headline(names, stack));
    for (size_t i = 0; i < frames; i++, at = mp_names_stack(names, at->parent))
        functions[i] = mp_frame_alike(names, at->frame, MP_ALIKE_FUNCTION);
    return mp_hash(functions, sizeof functions);
}

void mp_rising_find(const mp_readings *readings, mp_movers *movers)
{
    const mp_pass *pass = readings->pass;
    rise_search search = {.readings = readings};
    for (uint32_t i = 1; i < readings->sites.count; i++) {
        const mp_site *site = &pass->ledger->sites.items[i];
        const mp_process_log *process = mp_readings_process_of(readings, i);
        if (readings->sites.items[i].head != i || !process->testable)
            continue;
        mp_mover mover = {.site = i,
                          .process = site->process,
                          .stack = site->tag,
                          .before = mp_readings_total(readings, i, process->watched.first),
                          .after = mp_readings_total(readings, i, process->watched.last)};
        if (process->lasting)
            search.material += mp_readings_value(readings, mover.after) / 100;
        if (!site->suppression && !site->startup &&
            motion_of(readings, i, process->watched.first).changes)
            MP_REPORT_ADD(pass->report, *movers, mover);
    }
    set_by_stack(movers);
    test_sets(&search, movers, test_stack);

    for (size_t frames = MOST_SHARED_FRAMES + 1; frames--;) {
        for (size_t i = 0; i < movers->count; i++)
            movers->items[i].set = ending_of(pass->query->names, movers->items[i].stack, frames);
        test_sets(&search, movers, test_thin_twice);
    }
    free(search.members.items);
    set_by_stack(movers);
    MP_SORT(*movers, compare_movers);
}
