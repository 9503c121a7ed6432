#include "lib/keeper/scans.h"

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/tail/entry.h"

#include <time.h>

/* How much idle time can be saved up for a burst of scans. */
enum { MOST_SAVED_NS = 500000000 };

static bool publish(void *context, mp_entry entry)
{
    return watch_publish(context, entry);
}

static uint32_t name(void *context, const char *text)
{
    return watch_string(context, text);
}

static mp_scan_target target_of(watch *w)
{
    return (mp_scan_target){.tail = w->drain.tail,
                            .gauges = &w->gauges,
                            .proc_id = w->living_tid,
                            .publish = publish,
                            .name = name,
                            .context = w};
}

/* After an exec the pages are another program's, and during an exit they go. */
static bool can_be_scanned(const watch *w)
{
    const mp_tail *tail = w->drain.tail;
    return tail && !w->over && !w->dead && atomic_load(&tail->address) &&
           !atomic_load(&tail->scans_refused) &&
           mp_tail_expected_ending(tail).reason == MP_END_UNKNOWN;
}

static bool has_asked(const watch *w)
{
    return atomic_load(&w->drain.tail->scans_asked) != atomic_load(&w->drain.tail->scans_answered);
}

static bool is_due(watch *w, uint64_t now)
{
    if (!w->scanner)
        return !mp_too_slight_to_scan(now - w->last_scan, &w->gauges, w->drain.tail->forked);
    mp_scan_target target = target_of(w);
    return mp_scanner_is_due(w->scanner, &target, now);
}

typedef enum { NOT_WANTED, DUE, UNDER_WAY, ASKED } urgency;

static urgency urgency_of(watch *w, bool affordable, uint64_t now)
{
    if (!can_be_scanned(w))
        return NOT_WANTED;
    if (has_asked(w))
        return ASKED;
    if (w->scanner && mp_scanner_is_busy(w->scanner))
        return UNDER_WAY;
    return affordable && is_due(w, now) ? DUE : NOT_WANTED;
}

/* Among equals, the one whose last scan is oldest. */
static watch *choose(const scan_schedule *schedule, watch *const *watches, size_t count,
                     uint64_t now)
{
    watch *best = NULL;
    urgency highest = NOT_WANTED;
    for (size_t i = 0; i < count; i++) {
        watch *w = watches[i];
        bool older = !best || w->last_scan < best->last_scan;
        urgency own = urgency_of(w, now >= schedule->paid_off && older && highest <= DUE, now);
        if (own > highest || (own && own == highest && older)) {
            best = w;
            highest = own;
        }
    }
    return best;
}

static void scan_slice(watch *w)
{
    bool mapped = watch_map_whole_tail(w);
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
    if (result == MP_SCAN_MORE)
        return;
    w->last_scan = mp_monotonic_now();
    if (result == MP_SCAN_DONE)
        atomic_store(&tail->scans_answered, w->answering);
    else
        atomic_store(&tail->scans_refused, 1);
}

static uint64_t processor_time(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (uint64_t)used.tv_sec * 1000000000u + (uint64_t)used.tv_nsec;
}

void scans_step(scan_schedule *schedule, watch *const *watches, size_t count)
{
    uint64_t now = mp_monotonic_now(), start = processor_time();
    watch *w = choose(schedule, watches, count, now);
    schedule->under_way = w;
    if (!w)
        return;
    scan_slice(w);
    if (now > MOST_SAVED_NS)
        schedule->paid_off = MP_HIGHER(schedule->paid_off, now - MOST_SAVED_NS);
    schedule->paid_off += MP_SCAN_SHARE * (processor_time() - start);
}
