#include "capture/record/resident.h"

#include "capture/base/busy.h"
#include "capture/base/descriptors.h"
#include "capture/base/own_memory.h"
#include "capture/stacks/definitions.h"
#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/session/messages.h"
#include "lib/session/resident/scanner.h"

enum {
    PERIOD_NS = 40000000,
    /* A scan of a gibibyte takes up to 25 ms, after a fork. */
    LEAST_PATIENCE_NS = 1000000000,
    PATIENCE_NS_PER_MIB = 30000,
    /* Scans on request may take 1/MP_SCAN_SHARE of the time, and this much more in a burst. */
    ALLOWANCE_NS = 250000000,
    LEAST_PART_OF_RSS = 8,
    LEAST_RISE = 32,
    /* These three divide RSS. */
    PURGE_STEP = 128, /* RSS is checked each time that so much has been purged */
    PURGE_FALL = 64,  /* a fall of so much ends a peak */
    PURGE_RISE = 20,  /* a peak gets a scan if it is so much above all that had one */
    LEAST_PURGE_STEP = 1 << 20,
    /* Checks of RSS may take 1/MP_SCAN_SHARE of the time, and this much more in a burst. */
    CHECK_ALLOWANCE_NS = 4000000,
    LONGEST_CHECK_NS = 1000000, /* any more was spent waiting for a core */
    LEAST_GROWTH = 16 << 20,
    MOST_WORK_NS = 8000000,
    LONGEST_AWAITED_TICK_NS = 1000000,
    MOST_ATTEMPTS = 48
};
#define MOST_PATIENCE_NS UINT64_C(10000000000)

/* Guarded by mp_host.scan_lock. A fork clears that, but leaves `in_use` as it was. */
static _Atomic bool in_use;
static mp_scanner *scanner;
static mp_gauges gauges;
static uint64_t next_slice, release_checks_spent_until, budget_spent_until, highest_scanned_rss;
static uint64_t inherited_size; /* a child's anonymous memory when its stream began */
static uint64_t highest_rss;    /* that any check of a purge has read */
static bool has_failed;

static _Atomic int64_t until_purge_check; /* in bytes */
static _Atomic uint64_t purge_checks_spent_until;
static _Atomic uint64_t purges_held_until; /* so that the peak lasts through its scan */

mp_large_block mp_large_blocks[MP_LARGE_BLOCKS];

static uint32_t last_pid;
static _Atomic bool has_forked;
static bool has_fallen; /* RSS has, by a large release, since this file last published it */

void mp_resident_reset(void)
{
    if (mp_process.settings.no_resident)
        return;
    /* Another thread of the parent may have been inside the scanner, so a child leaves it be. */
    bool is_child = last_pid && last_pid != mp_host.pid;
    bool is_torn = atomic_exchange(&in_use, false);
    mp_descriptors_lock();
    if (scanner)
        (is_torn ? mp_scanner_forget : mp_scanner_free)(scanner);
    scanner = NULL;
    memset(gauges.values, 0, sizeof gauges.values);
    if (is_child)
        mp_gauges_read(&gauges, 0);
    mp_descriptors_unlock();
    inherited_size = gauges.values[MP_GAUGE_RSS_ANON];
    memset(gauges.reported, 0, sizeof gauges.reported);
    next_slice = highest_scanned_rss = highest_rss = 0;
    until_purge_check = LEAST_PURGE_STEP;
    purges_held_until = 0;
    budget_spent_until = is_child ? 0 : budget_spent_until;
    has_failed = false;
    has_forked = has_forked || is_child || mp_process.link == MP_LINK_FORK;
    last_pid = mp_host.pid;
    atomic_store(&mp_output_tail->forked, has_forked);
    mp_own_memory_publish(mp_output_tail);
}

static bool enter(void)
{
    if (!mp_lock_try(&mp_host.scan_lock))
        return false;
    in_use = true;
    return true;
}

static void leave(void)
{
    in_use = false;
    mp_lock_release(&mp_host.scan_lock);
}

static bool publish(void *lane, mp_entry entry)
{
    bool has_room = mp_lane_ensure_room(lane);
    if (has_room)
        mp_lane_publish(lane, entry);
    return has_room;
}

static uint32_t name(void *lane, const char *text)
{
    (void)lane;
    return mp_string_id(text);
}

static mp_scan_target target_for(mp_lane *lane)
{
    return (mp_scan_target){.tail = mp_output_tail,
                            .gauges = &gauges,
                            .tid = mp_host.pid,
                            .publish = publish,
                            .name = name,
                            .context = lane,
                            .lock = mp_descriptors_lock,
                            .unlock = mp_descriptors_unlock,
                            .hide = mp_descriptor_hide};
}

static bool keeper_scans(void)
{
    return mp_output_is_kept() && !atomic_load(&mp_output_tail->scans_refused);
}

static void read_gauges(void)
{
    mp_descriptors_lock();
    mp_gauges_read(&gauges, 0);
    mp_descriptors_unlock();
}

static void publish_gauge(void *lane, uint8_t gauge, uint64_t value)
{
    publish(lane, (mp_entry){.label = mp_label(0, MP_EVENT_GAUGE, gauge), .size = value});
}

void mp_resident_note_fork(mp_lane *lane)
{
    has_forked = true;
    if (!lane)
        return;
    atomic_store(&mp_output_tail->forked, true);
    if (!enter())
        return;
    /* Or the child's RSS would be added to a peak that is over. */
    if (has_fallen) {
        read_gauges();
        mp_gauges_report(&gauges, mp_output_tail, publish_gauge, lane);
    }
    has_fallen = false;
    leave();
}

/* Reads the gauges too. */
static bool is_too_small_to_scan(uint64_t now)
{
    read_gauges();
    bool inherited =
        gauges.values[MP_GAUGE_RSS_ANON] < inherited_size + LEAST_GROWTH && inherited_size;
    return mp_too_slight_to_scan(now - mp_process.stream_start, mp_gauges_in_ram(&gauges),
                                 inherited);
}

static mp_scan_result scan_slice(mp_lane *lane)
{
    if (!scanner)
        scanner = mp_scanner_new();
    mp_scan_target target = target_for(lane);
    mp_scan_result result = scanner ? mp_scanner_slice(scanner, &target) : MP_SCAN_FAILED;
    if (result == MP_SCAN_FAILED && !has_failed) {
        const char *note = "a scan of resident pages failed; it needs to read the process's maps "
                           "and pagemap in /proc";
        mp_lane_publish(lane, (mp_entry){.label = mp_own_label(MP_EVENT_NOTE, MP_NOTE_REMARK),
                                         .extra = mp_string_id(note)});
        has_failed = true;
    }
    return result;
}

static bool wants_slice(mp_lane *lane, uint64_t now)
{
    if (scanner && mp_scanner_is_busy(scanner))
        return true;
    mp_scan_target target = target_for(lane);
    return !is_too_small_to_scan(now) && (!scanner || mp_scanner_is_due(scanner, &target, now));
}

void mp_resident_scan_if_due(mp_lane *lane, uint64_t now)
{
    if (mp_process.settings.no_resident || !enter())
        return;
    if (keeper_scans()) {
        if (scanner)
            mp_scanner_start_over(scanner);
    } else if (now >= next_slice) {
        next_slice = now + PERIOD_NS;
        uint64_t start = mp_monotonic_now();
        if (wants_slice(lane, now)) {
            scan_slice(lane);
            mp_output_count_wait(start);
            next_slice = now + MP_SCAN_SHARE * (mp_monotonic_now() - start);
        }
    }
    leave();
}

/* False if the keeper will not do it. */
static bool ask_keeper(uint64_t deadline)
{
    mp_tail *tail = mp_output_tail;
    if (!keeper_scans())
        return false;
    uint32_t asked = atomic_fetch_add(&tail->scans_asked, 1) + 1;
    bool heard = mp_wake_keeper();
    for (unsigned attempt = 0; heard && keeper_scans(); attempt++) {
        if (atomic_load(&tail->scans_answered) == asked || mp_monotonic_now() >= deadline ||
            mp_mode_now() != MP_MODE_RECORDING || tail->ending)
            return true;
        mp_back_off(attempt);
    }
    return false;
}

/* Asks the keeper, or else scans here, which needs a lane. After `most_work` the timer does the
 * rest of a scan here. */
static void scan_wholly(mp_lane *lane, uint64_t now, uint64_t most_work)
{
    uint64_t rss = gauges.values[MP_GAUGE_RSS];
    uint64_t patience =
        MP_LOWER(LEAST_PATIENCE_NS + (rss >> 20) * PATIENCE_NS_PER_MIB, MOST_PATIENCE_NS);
    highest_scanned_rss = MP_HIGHER(highest_scanned_rss, rss);
    if (ask_keeper(now + patience) || !lane)
        return;
    if (scanner)
        mp_scanner_start_over(scanner);
    while (scan_slice(lane) == MP_SCAN_MORE &&
           mp_monotonic_now() - now < MP_LOWER(patience, most_work))
        ;
}

static bool can_afford(uint64_t now)
{
    return budget_spent_until < now + (uint64_t)ALLOWANCE_NS * MP_SCAN_SHARE;
}

static void charge(uint64_t start)
{
    mp_output_count_wait(start);
    budget_spent_until =
        MP_HIGHER(budget_spent_until, start) + MP_SCAN_SHARE * (mp_monotonic_now() - start);
}

static bool can_afford_check(uint64_t spent_until, uint64_t now)
{
    return spent_until < now + (uint64_t)CHECK_ALLOWANCE_NS * MP_SCAN_SHARE;
}

static uint64_t spent_after_check(uint64_t spent_until, uint64_t start)
{
    return MP_HIGHER(spent_until, start) + gauges.rest_ns +
           MP_SCAN_SHARE * MP_LOWER(mp_monotonic_now() - start, LONGEST_CHECK_NS);
}

/* A mark's scan tells of what came before, so a range that begins or ends there must not share its
 * tick. A coarser tick than the usual one is not waited for. */
static void await_next_tick(void)
{
    const uint64_t tick = mp_process.settings.tick, until = mp_monotonic_now() + tick;
    for (unsigned attempt = 0; tick <= LONGEST_AWAITED_TICK_NS && mp_monotonic_now() < until;
         attempt++)
        mp_back_off(attempt);
}

void mp_resident_scan_now(mp_lane *lane, bool is_last, uint64_t rss)
{
    /* The run's first process always gets a last scan; a script's short commands do not. */
    bool may_skip = is_last && mp_host.pid != mp_process.run.first_pid;
    if (mp_process.settings.no_resident ||
        (may_skip && rss &&
         mp_too_slight_to_scan(mp_monotonic_now() - mp_process.stream_start, rss, false)))
        return;
    for (unsigned attempt = 0; !enter(); attempt++) {
        if (!is_last || attempt == MOST_ATTEMPTS)
            return;
        mp_back_off(attempt);
    }
    uint64_t now = mp_monotonic_now();
    if (is_last) {
        if (!is_too_small_to_scan(now) || !may_skip)
            scan_wholly(lane, now, UINT64_MAX);
    } else if (can_afford(now)) {
        read_gauges();
        highest_scanned_rss = 0; /* a mark may begin a range, whose own peak deserves a scan */
        scan_wholly(lane, now, UINT64_MAX);
        await_next_tick();
        charge(now);
    }
    leave();
}

/* The release must be a good part of RSS, so that the scan takes no longer than it does itself. */
void mp_resident_before_release(mp_lane *lane, size_t size)
{
    if (mp_process.settings.no_resident || !(size >> MP_LARGE_BLOCK_BITS) || !enter())
        return;
    uint64_t now = mp_monotonic_now();
    if (can_afford_check(release_checks_spent_until, now) && can_afford(now)) {
        read_gauges();
        uint64_t rss = gauges.values[MP_GAUGE_RSS];
        release_checks_spent_until = spent_after_check(release_checks_spent_until, now);
        const bool ends_peak = size >= rss / LEAST_PART_OF_RSS && rss >> MP_LARGE_BLOCK_BITS;
        has_fallen |= ends_peak;
        if (ends_peak && rss > highest_scanned_rss + highest_scanned_rss / LEAST_RISE) {
            scan_wholly(lane, now, MOST_WORK_NS);
            charge(now);
        } else if (ends_peak) {
            mp_gauges_report(&gauges, mp_output_tail, publish_gauge, lane);
        }
    }
    leave();
}

/* Once half of the allowance is gone a peak must rise further, which saves the rest for the
 * highest. A scan that was only begun counts too, or each purge would start a slow one over. */
static bool is_new_peak(uint64_t rss, uint64_t now)
{
    bool has_plenty = budget_spent_until < now + (uint64_t)ALLOWANCE_NS * MP_SCAN_SHARE / 2;
    uint64_t highest =
        MP_HIGHER(atomic_load(&mp_output_tail->highest_scanned), highest_scanned_rss);
    return rss >= MP_LEAST_PEAK && can_afford(now) &&
           rss - rss / (has_plenty ? PURGE_RISE : PURGE_RISE / 2) > highest;
}

/* The allocator may hold its lock, and a fork may hold our descriptors while it waits for that. */
static void check_purge(mp_lane *lane, size_t size)
{
    uint64_t now = mp_monotonic_now();
    if (!mp_descriptors_try_lock())
        return;
    mp_gauges_read(&gauges, 0);
    mp_descriptors_unlock();
    uint64_t rss = gauges.values[MP_GAUGE_RSS];
    purge_checks_spent_until = spent_after_check(purge_checks_spent_until, now);
    highest_rss = MP_HIGHER(highest_rss, rss);
    bool is_falling = rss - MP_LOWER(size, rss) < highest_rss - highest_rss / PURGE_FALL;
    if (is_falling && is_new_peak(rss, now) && (lane || keeper_scans())) {
        purges_held_until = now + LEAST_PATIENCE_NS;
        scan_wholly(lane, now, MOST_WORK_NS);
        purges_held_until = 0;
        charge(now);
    }
    until_purge_check = (int64_t)MP_HIGHER(highest_rss / PURGE_STEP, LEAST_PURGE_STEP);
}

/* A lane or the session lock keeps the stream open. Both are only tried: inside realloc the thread
 * holds a lane already, which the lock's holder may be waiting for. */
static void try_to_check_purge(size_t size)
{
    mp_lane *lane = mp_lane_retake();
    if (!lane && !mp_lock_try(&mp_host.session_lock))
        return;
    if (mp_mode_now() == MP_MODE_RECORDING && !mp_host.leaving && enter()) {
        check_purge(lane, size);
        leave();
    }
    if (lane)
        mp_lane_release(lane);
    else
        mp_lock_release(&mp_host.session_lock);
}

void mp_resident_before_purge(size_t size)
{
    if (mp_mode_now() != MP_MODE_RECORDING || mp_process.settings.no_resident ||
        mp_busy_now() == MP_IN_RECORD)
        return;
    int64_t purged = (int64_t)MP_LOWER(size, UINT32_MAX);
    bool is_due = atomic_fetch_sub(&until_purge_check, purged) <= purged &&
                  can_afford_check(purge_checks_spent_until, mp_monotonic_now());
    if ((!is_due && !purges_held_until) || !mp_may_lock())
        return;
    mp_busy_scope scope = mp_busy_begin(MP_IN_RECORD);
    if (!purges_held_until)
        try_to_check_purge(size);
    /* So that a signal handler that runs during the wait is recorded. */
    mp_busy_set(scope.outer);
    for (unsigned attempt = 0; mp_monotonic_now() < purges_held_until; attempt++)
        mp_back_off(attempt);
    mp_busy_end(scope);
}
