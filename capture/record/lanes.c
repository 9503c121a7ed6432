#include "capture/record/lanes.h"

#include "capture/base/clock.h"
#include "capture/stacks/definitions.h"
#include "lib/base/clock.h"
#include "lib/base/os.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A holder may be suspended by a collector that is waiting for us. */
enum { PATIENCE_NS = 200000000 };

/* Most holders have only been preempted, and spare lanes are slow. */
enum { YIELDS_BEFORE_SPARE = 4 };

/* An abandoned lane is never used again, so spare ones must not replace them without end. */
enum { MOST_ABANDONED = 1024 };

/* Threads that run side by side should seldom try for a solo, which disturbs them all. */
enum { STREAK_FOR_SOLO = 4 };

/* A value of `held` that lasts only until the holder lets go. */
enum { STUCK = 2 };

typedef struct lane_set {
    mp_lane lanes[MP_LANES];
    _Atomic(struct lane_set *) next; /* of spare lanes */
} lane_set;

#define FOR_EACH_LANE(lane)                               \
    for (lane_set *set = &ordinary; set; set = set->next) \
        for (mp_lane * (lane) = set->lanes; (lane) < set->lanes + reach_of(set); (lane)++)

static lane_set ordinary;
static _Atomic uint32_t threads_seen, lanes_abandoned;
static atomic_bool gathering; /* from mp_lanes_take_all until they are released */
static uint32_t stream_serial;

/* Ordinary lanes from this number on have never been taken, so their pages stay untouched. The
 * other is its value when the latest gathering began. */
static _Atomic uint32_t reach, gathered_reach;

/* Publishes for the spare lanes, under mp_host.spare_lock. */
static mp_lane spare_writer;

/* A thread does not come back to a spare lane. This is the latest that it took. */
static _Thread_local mp_lane *own_spare;

static bool is_spare(const mp_lane *lane)
{
    return (uintptr_t)lane - (uintptr_t)ordinary.lanes >= sizeof ordinary.lanes;
}

static uint32_t reach_of(const lane_set *set)
{
    return set == &ordinary ? reach : MP_LANES;
}

static mp_lane *take_from(lane_set *set, size_t first)
{
    for (size_t i = 0; i < MP_LANES; i++) {
        uint32_t index = (first + i) % MP_LANES;
        mp_lane *lane = &set->lanes[index];
        if (index >= reach_of(set))
            mp_atomic_raise_to(&reach, index + 1);
        if (!atomic_load_explicit(&lane->held, memory_order_relaxed) && mp_lane_try(lane))
            return lane;
    }
    return NULL;
}

static mp_lane *take_spare(void)
{
    mp_lane *lane = NULL;
    for (lane_set *set = &ordinary; !lane && lanes_abandoned < MOST_ABANDONED;) {
        lane_set *none = NULL, *added = set->next ? NULL : mp_os_map(sizeof *added, -1);
        if (added && !atomic_compare_exchange_strong(&set->next, &none, added))
            mp_os_unmap(added, sizeof *added);
        if (!(set = set->next))
            break;
        lane = take_from(set, 0);
    }
    return lane;
}

/* A lane's caches take up to megabytes, so threads that come and go must not use each in turn. The
 * C library reuses an ended thread's storage, and the new thread gets its lane too. */
static size_t first_lane(void)
{
    static const void *_Atomic given_to[MP_LANES];
    for (size_t i = 0; i < MP_LOWER(threads_seen, MP_LANES); i++)
        if (given_to[i] == &mp_thread)
            return i;
    size_t index = atomic_fetch_add(&threads_seen, 1) % MP_LANES;
    given_to[index] = &mp_thread;
    return index;
}

/* NULL if memory is short, or if the thread that is switching files has stalled. */
static mp_lane *take_any(void)
{
    size_t first = mp_thread.lane ? (size_t)(mp_thread.lane - ordinary.lanes) : first_lane();
    for (unsigned attempt = 0;;) {
        mp_lane *lane = take_from(&ordinary, first);
        if (lane && (!gathering || lane < ordinary.lanes + gathered_reach))
            return lane;
        if (lane)
            mp_lane_release(lane);
        if (gathering) {
            if (!mp_lock_take(&mp_host.session_lock))
                return NULL;
            mp_lock_release(&mp_host.session_lock);
        } else if (attempt < YIELDS_BEFORE_SPARE) {
            mp_back_off(attempt++);
        } else {
            lane = take_spare();
            /* A gathering that began meanwhile may not have seen this lane's set. */
            if (!lane || !gathering)
                return lane;
            mp_lane_release(lane);
        }
    }
}

static void introduce_thread(mp_lane *lane)
{
    char name[16] = "";
    syscall(SYS_prctl, PR_GET_NAME, name);
    mp_lane_publish(lane, (mp_entry){.label = mp_own_label(MP_EVENT_THREAD, MP_THREAD_START),
                                     .extra = mp_string_id(name)});
}

mp_lane *mp_lane_find(bool *stream_ended)
{
    mp_lane *lane = take_any();
    *stream_ended = lane && mp_mode_now() != MP_MODE_RECORDING;
    if (!lane) {
        mp_count_dropped_event();
        return NULL;
    }
    if (*stream_ended) {
        mp_lane_release(lane);
        return NULL;
    }
    /* Its tid may be that of a dead thread, whose stack had other bounds. */
    bool has_moved = mp_thread.lane != lane;
    *(is_spare(lane) ? &own_spare : &mp_thread.lane) = lane;
    bool is_new = mp_thread.stream != stream_serial;
    if (is_new) {
        mp_thread.stream = stream_serial;
        mp_thread.tid = mp_is_own_process() ? (uint32_t)syscall(SYS_gettid) : mp_host.pid;
    }
    if (is_new || has_moved || lane->tid != mp_thread.tid)
        mp_stack_cache_forget(&lane->stack);
    lane->tid = mp_thread.tid;
    lane->abandoned = false;
    if (is_new)
        introduce_thread(lane);
    return lane;
}

static bool another_is_held(const mp_lane *own)
{
    FOR_EACH_LANE(lane)
    {
        if (lane != own && lane->held)
            return true;
    }
    return false;
}

/* Whoever takes a lane after the store sees it, and whoever took one before is seen. */
static void begin_solo(const mp_lane *lane)
{
    mp_host.soloist = &mp_thread;
    if (!mp_clock_may_read_counter() || (!mp_alone() && another_is_held(lane)))
        mp_host.soloist = NULL;
    else
        mp_read_stamp_counter(true); /* for its fence */
}

static void consider_solo(mp_lane *lane)
{
    static const mp_lane *_Atomic latest;
    if (mp_host.soloist == &mp_thread || !mp_stamps_use_counter(mp_output_tail))
        return;
    lane->streak = atomic_exchange(&latest, lane) == lane ? lane->streak + 1 : 1;
    if (lane->streak % STREAK_FOR_SOLO == 0 || mp_alone())
        begin_solo(lane);
}

bool mp_lane_refill(mp_lane *lane)
{
    if (is_spare(lane) && lane != &spare_writer)
        return true;
    lane->block = mp_output_exchange_block(lane->block);
    if (!lane->block)
        return false;
    lane->position = atomic_load_explicit(&lane->block->head, memory_order_relaxed);
    lane->room = MP_BLOCK_ENTRIES;
    consider_solo(lane);
    return true;
}

void mp_lane_publish_without_room(mp_lane *lane, uint32_t label, uint64_t address, uint64_t size,
                                  uint32_t stack, uint32_t extra)
{
    mp_entry entry = {0, address, size, stack, extra, label, 0};
    if (!is_spare(lane)) {
        if (mp_lane_refill(lane))
            mp_lane_append(lane, entry);
    } else if (mp_lock_take(&mp_host.spare_lock)) {
        if (mp_lane_ensure_room(&spare_writer))
            mp_lane_append(&spare_writer, entry);
        lane->last_stamp = spare_writer.last_stamp;
        lane->position++;
        mp_lock_release(&mp_host.spare_lock);
    } else {
        mp_count_dropped_event();
    }
}

static void abandon_if_own(mp_lane *lane)
{
    if (lane && lane->held && lane->tid == mp_thread.tid) {
        /* Should it come free after all, its next holder must pass through mp_lane_find. */
        lane->tid = 0;
        lane->abandoned = true;
        atomic_fetch_add(&lanes_abandoned, 1);
    }
}

void mp_lane_abandon(void)
{
    abandon_if_own(mp_thread.lane);
    abandon_if_own(own_spare);
}

/* If another thread has taken the lane meanwhile, its bounds are forgotten anyway. */
void mp_lane_note_unreadable(const void *start, size_t size)
{
    mp_lane *lane = mp_thread.lane;
    uint32_t tid = mp_thread.tid;
    if (lane && (uintptr_t)start < lane->stack.trace.own.high &&
        (uintptr_t)start + size > lane->stack.trace.own.low)
        __atomic_compare_exchange_n(&lane->tid, &tid, 0, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

bool mp_lanes_take_all(void)
{
    /* The lane that the latest attempt failed on. Its holder gets its time only once. */
    static mp_lane *stuck;
    static uint64_t since;
    uint64_t now = mp_monotonic_now();
    if (!stuck || stuck->held != STUCK || stuck->abandoned)
        since = now;
    uint64_t deadline = since + PATIENCE_NS;
    if (now > deadline)
        return false;
    gathering = true;
    gathered_reach = reach;
    FOR_EACH_LANE(lane)
    {
        for (unsigned attempt = 0; !(lane->gathered = mp_lane_try(lane)) && !lane->abandoned;
             attempt++) {
            if (mp_monotonic_now() > deadline) {
                stuck = lane;
                atomic_compare_exchange_strong(&lane->held, &(uint32_t){1}, STUCK);
                mp_lanes_release_all();
                return false;
            }
            mp_back_off(attempt);
        }
    }
    return true;
}

void mp_lanes_release_all(void)
{
    FOR_EACH_LANE(lane)
    {
        if (lane->gathered)
            mp_lane_release(lane);
        lane->gathered = false;
    }
    gathering = false;
}

void mp_lanes_wait_for_holders(void)
{
    uint64_t deadline = mp_monotonic_now() + PATIENCE_NS;
    FOR_EACH_LANE(lane)
    {
        /* A busy thread's lane is nearly always held, but each event moves its position on. */
        uint64_t position = __atomic_load_n(&lane->position, __ATOMIC_ACQUIRE);
        for (unsigned attempt = 0; lane->held && mp_monotonic_now() < deadline; attempt++) {
            if (__atomic_load_n(&lane->position, __ATOMIC_ACQUIRE) != position || lane->abandoned)
                break;
            mp_back_off(attempt);
        }
    }
}

void mp_lanes_reset(void)
{
    stream_serial++;
    mp_host.soloist = NULL;
    spare_writer = (mp_lane){0};
    FOR_EACH_LANE(lane)
    {
        lane->tid = lane->room = lane->plain_calls = 0;
        lane->block = NULL;
    }
}

void mp_lanes_after_fork(void)
{
    lanes_abandoned = 0;
    /* Its holder may have been half-way through growing the arrays. */
    FOR_EACH_LANE(lane)
    {
        if (lane->held)
            memset(lane, 0, sizeof *lane);
        lane->gathered = false;
    }
    gathering = false;
}
