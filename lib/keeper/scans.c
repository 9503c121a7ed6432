#include "lib/keeper/scans.h"

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/tail/entry.h"

#include <string.h>

/* How much idle time can be saved up for a burst of scans. */
enum { MOST_SAVED_NS = 500000000 };

/* RSS is at a peak when it stops rising, 1/PEAK_DIVISOR above any earlier scan. Scans of peaks get
 * 1/PEAK_SHARE of a core apart, since fast growth uses up the usual share before its peak. */
enum { PEAK_DIVISOR = 20, PEAK_SHARE = 32, MOST_SAVED_FOR_PEAKS_NS = 2000000000 };

/* A scan that follows a fresh one adds little, so it must fit in this smaller share. */
enum { REFINEMENT_SHARE = 512 };

static bool publish(void *context, mp_entry entry)
{
    return mp_watch_publish(context, entry);
}

static uint32_t name(void *context, const char *text)
{
    mp_watch *w = context;
    return mp_definer_string(&w->definer, text, strlen(text));
}

static mp_scan_target target_of(mp_watch *w)
{
    return (mp_scan_target){.tail = w->drain.tail,
                            .gauges = &w->gauges,
                            .proc_id = w->living_tid,
                            .publish = publish,
                            .name = name,
                            .context = w};
}

/* After an exec the pages are another program's, and during an exit they go. */
static bool can_be_scanned(const mp_watch *w)
{
    const mp_tail *tail = w->drain.tail;
    return tail && !w->over && !w->dead && atomic_load(&tail->address) &&
           !atomic_load(&tail->scans_refused) &&
           mp_tail_expected_ending(tail).reason == MP_END_UNKNOWN;
}

static bool has_asked(const mp_watch *w)
{
    return atomic_load(&w->drain.tail->scans_asked) != atomic_load(&w->drain.tail->scans_answered);
}

void mp_scans_ask(mp_watch *w)
{
    if (can_be_scanned(w))
        atomic_fetch_add(&w->drain.tail->scans_asked, 1);
}

bool mp_scans_are_owed(const mp_watch *w)
{
    return can_be_scanned(w) && has_asked(w);
}

static bool is_too_slight(const mp_watch *w, uint64_t now)
{
    return mp_too_slight_to_scan(now - w->last_scan, mp_gauges_in_ram(&w->gauges),
                                 w->drain.tail->forked);
}

static bool is_due(const mp_scan_schedule *schedule, mp_watch *w, uint64_t now)
{
    if (!w->scanner)
        return !is_too_slight(w, now);
    if (now < schedule->next_refinement && mp_scanner_is_fresh(w->scanner, &w->gauges, now))
        return false;
    mp_scan_target target = target_of(w);
    return mp_scanner_is_due(w->scanner, &target, now);
}

static bool is_at_peak(const mp_watch *w, uint64_t now)
{
    uint64_t rss = w->sampler ? mp_sampler_plateau(w->sampler) : 0;
    uint64_t highest = atomic_load(&w->drain.tail->highest_scanned);
    return rss >= MP_LEAST_PEAK && rss - rss / PEAK_DIVISOR > highest &&
           mp_sampler_polled(w->sampler) > w->last_scan && (w->scanner || !is_too_slight(w, now));
}

typedef enum { NOT_WANTED, DUE, AT_PEAK, UNDER_WAY, ASKED } urgency;

static urgency urgency_of(const mp_scan_schedule *schedule, mp_watch *w, bool may_be_due,
                          uint64_t now)
{
    if (!can_be_scanned(w))
        return NOT_WANTED;
    if (has_asked(w))
        return ASKED;
    if (w->scanner && mp_scanner_is_busy(w->scanner))
        return UNDER_WAY;
    if (now >= schedule->next_peak && is_at_peak(w, now))
        return AT_PEAK;
    return may_be_due && now >= schedule->next_affordable && is_due(schedule, w, now) ? DUE
                                                                                      : NOT_WANTED;
}

/* Among equals, the one whose last scan is oldest. */
static mp_watch *choose(mp_scan_schedule *schedule, mp_watch *const *watches, size_t count,
                        uint64_t now)
{
    mp_watch *best = NULL;
    urgency highest = NOT_WANTED;
    for (size_t i = 0; i < count; i++) {
        mp_watch *w = watches[i];
        bool older = !best || w->last_scan < best->last_scan;
        urgency own = urgency_of(schedule, w, older && highest <= DUE, now);
        if (own > highest || (own && own == highest && older)) {
            best = w;
            highest = own;
        }
    }
    if (highest != UNDER_WAY)
        schedule->is_for_peak = highest == AT_PEAK;
    return best;
}

static void scan_slice(mp_watch *w)
{
    bool mapped = mp_watch_map_whole_tail(w);
    mp_tail *tail = w->drain.tail;
    uint32_t asked = atomic_load(&tail->scans_asked);
    mp_scan_result result = MP_SCAN_FAILED;
    if (mapped && (w->scanner || (w->scanner = mp_scanner_new()))) {
        /* What was seen before the request does not answer it. */
        if (asked != w->answering && w->answering == atomic_load(&tail->scans_answered))
            mp_scanner_start_over(w->scanner);
        if (!mp_scanner_is_busy(w->scanner))
            w->answering = asked;
        mp_scan_target target = target_of(w);
        result = mp_scanner_slice(w->scanner, &target);
    }
    /* A scan fails when the thread that it reads ends, and is then tried again with another. */
    if (result == MP_SCAN_MORE || (result == MP_SCAN_FAILED && !mp_watch_read_gauges(w)))
        return;
    w->last_scan = mp_monotonic_now();
    if (result == MP_SCAN_DONE)
        atomic_store(&tail->scans_answered, w->answering);
    else
        atomic_store(&tail->scans_refused, 1);
}

/* Time that has gone unused counts, up to `most_saved`. */
static void spend(uint64_t *paid_at, uint64_t now, uint64_t most_saved, uint64_t time)
{
    *paid_at = MP_HIGHER(*paid_at, now - MP_LOWER(now, most_saved)) + time;
}

void mp_scans_step(mp_scan_schedule *schedule, mp_watch *const *watches, size_t count)
{
    uint64_t now = mp_monotonic_now();
    mp_watch *w = choose(schedule, watches, count, now);
    schedule->under_way = w;
    if (!w)
        return;
    uint64_t start = mp_clock_read(CLOCK_THREAD_CPUTIME_ID);
    scan_slice(w);
    uint64_t work = mp_clock_read(CLOCK_THREAD_CPUTIME_ID) - start;
    if (schedule->is_for_peak)
        spend(&schedule->next_peak, now, MOST_SAVED_FOR_PEAKS_NS, PEAK_SHARE * work);
    else
        spend(&schedule->next_affordable, now, MOST_SAVED_NS, MP_SCAN_SHARE * work);
    spend(&schedule->next_refinement, now, MOST_SAVED_FOR_PEAKS_NS, REFINEMENT_SHARE * work);
    /* The other scans may keep it in debt, but only while they go on. */
    schedule->next_refinement = MP_LOWER(schedule->next_refinement, now + MOST_SAVED_FOR_PEAKS_NS);
}
