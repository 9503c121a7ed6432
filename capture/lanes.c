#include "capture/lanes.h"

#include "capture/lifecycle.h"
#include "capture/record.h"
#include "capture/timer.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A holder may be suspended by a collector that is waiting for us. */
enum { PATIENCE_NS = 200000000, PATIENCE_ATTEMPTS = 200 };

static mp_lane lanes[MP_LANES];
static _Atomic uint32_t threads_seen, lanes_abandoned;
static uint32_t stream_serial;

/* NULL if the lanes may never come free. */
static mp_lane *take_any(void)
{
    size_t at = mp_thread.lane ? (size_t)(mp_thread.lane - lanes)
                               : atomic_fetch_add(&threads_seen, 1) % MP_LANES;
    for (unsigned attempt = 0;; attempt++) {
        for (size_t i = 0; i < MP_LANES; i++) {
            mp_lane *lane = &lanes[(at + i) % MP_LANES];
            if (!atomic_load_explicit(&lane->held, memory_order_relaxed) && mp_lane_try(lane))
                return lane;
        }
        if (lanes_abandoned >= MP_LANES / 2)
            return NULL;
        mp_back_off(attempt);
    }
}

static void introduce_thread(mp_lane *lane)
{
    char name[16] = "";
    syscall(SYS_prctl, PR_GET_NAME, name);
    mp_lane_publish(lane, (mp_entry){.label = mp_own_label(MP_EVENT_THREAD, MP_THREAD_START),
                                     .extra = mp_string_id(name)});
}

mp_lane *mp_lane_find(void)
{
    while (mp_lifecycle_advance()) {
        mp_lane *lane = take_any();
        if (!lane) {
            mp_timer_count_dropped();
            break;
        }
        if (mp_mode_now() != MP_MODE_RECORDING) {
            mp_lane_release(lane);
            continue;
        }
        /* Its tid may be that of a dead thread, whose stack had other bounds. */
        bool has_moved = mp_thread.lane != lane;
        mp_thread.lane = lane;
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
    return NULL;
}

bool mp_lane_refill(mp_lane *lane)
{
    lane->block = mp_output_exchange_block(lane->block);
    if (!lane->block)
        return false;
    lane->position = atomic_load_explicit(&lane->block->head, memory_order_relaxed);
    lane->room = MP_BLOCK_ENTRIES;
    return true;
}

void mp_lane_abandon(void)
{
    mp_lane *lane = mp_thread.lane;
    if (lane && lane->held && lane->tid == mp_thread.tid) {
        /* Should it come free after all, its next holder must pass through mp_lane_find. */
        lane->tid = 0;
        lane->abandoned = true;
        atomic_fetch_add(&lanes_abandoned, 1);
    }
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

bool mp_lane_await_holder(unsigned attempt)
{
    mp_back_off(attempt);
    return attempt < PATIENCE_ATTEMPTS || !lanes_abandoned;
}

/* Guarded by the session lock. */
static bool taken[MP_LANES];

static void release_first(size_t count)
{
    while (count--)
        if (taken[count])
            mp_lane_release(&lanes[count]);
}

bool mp_lanes_take_all(void)
{
    uint64_t deadline = mp_monotonic_now() + PATIENCE_NS;
    for (size_t i = 0; i < MP_LANES; i++) {
        for (unsigned attempt = 0; !(taken[i] = mp_lane_try(&lanes[i])); attempt++) {
            if (lanes[i].abandoned)
                break;
            if (mp_monotonic_now() > deadline) {
                release_first(i);
                return false;
            }
            mp_back_off(attempt);
        }
    }
    return true;
}

void mp_lanes_release_all(void)
{
    release_first(MP_LANES);
}

void mp_lanes_wait_for_holders(void)
{
    uint64_t deadline = mp_monotonic_now() + PATIENCE_NS;
    for (size_t i = 0; i < MP_LANES; i++) {
        /* A busy thread's lane is nearly always held, but each event moves its position on. */
        uint64_t position = __atomic_load_n(&lanes[i].position, __ATOMIC_ACQUIRE);
        for (unsigned attempt = 0; lanes[i].held && mp_monotonic_now() < deadline; attempt++) {
            if (__atomic_load_n(&lanes[i].position, __ATOMIC_ACQUIRE) != position ||
                lanes[i].abandoned)
                break;
            mp_back_off(attempt);
        }
    }
}

void mp_lanes_reset(void)
{
    stream_serial++;
    for (size_t i = 0; i < MP_LANES; i++) {
        lanes[i].tid = lanes[i].room = 0;
        lanes[i].block = NULL;
    }
}

void mp_lanes_after_fork(void)
{
    lanes_abandoned = 0;
    /* Its holder may have been half-way through growing the arrays. */
    for (size_t i = 0; i < MP_LANES; i++)
        if (lanes[i].held)
            memset(&lanes[i], 0, sizeof lanes[i]);
}
