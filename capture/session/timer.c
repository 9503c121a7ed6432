#include "capture/session/timer.h"

#include "capture/base/descriptors.h"
#include "capture/record/caveats.h"
#include "capture/record/culling.h"
#include "capture/record/lanes.h"
#include "capture/record/resident.h"
#include "capture/record/search.h"
#include "capture/record/signpost.h"
#include "capture/record/title.h"
#include "capture/session/children.h"
#include "capture/session/stream.h"
#include "lib/base/clock.h"
#include "lib/session/gauges.h"

#include <string.h>

enum { PERIOD_NS = 50000000, FLUSH_NS = 250000000 };

/* Guarded by the timer lock, which is only ever tried. */
static mp_gauges gauges;
static uint64_t last_flush, next_gauges;

void mp_timer_reset(void)
{
    memset(gauges.reported, 0, sizeof gauges.reported);
    last_flush = mp_monotonic_now();
    mp_resident_reset();
    mp_signpost_publish();
    mp_caveats_reset();
    mp_title_reset();
    mp_host.timer_stamp = 0;
}

void mp_timer_pass_on_dropped(void)
{
    atomic_fetch_add(&mp_output_tail->dropped, atomic_exchange(&mp_host.dropped, 0));
}

static void publish_gauge(void *lane, uint8_t gauge, uint64_t value)
{
    mp_lane_publish(lane, (mp_entry){.label = mp_label(0, MP_EVENT_GAUGE, gauge), .size = value});
}

static void read_gauges(mp_lane *lane)
{
    mp_descriptors_lock();
    mp_gauges_read(&gauges, 0);
    mp_descriptors_unlock();
    mp_gauges_report(&gauges, mp_output_tail, publish_gauge, lane);
}

static uint64_t rotation_time(void)
{
    uint64_t period = mp_process.settings.rotate_time;
    return period ? mp_process.stream_start + period : UINT64_MAX;
}

bool mp_timer_rotation_due(void)
{
    uint64_t size = mp_process.settings.rotate_size;
    return (size && mp_output_length() >= size) || mp_monotonic_now() >= rotation_time();
}

static void set_next(mp_instant now, uint64_t deadline)
{
    uint64_t next = now.nanoseconds + PERIOD_NS;
    if (deadline > now.nanoseconds && deadline < next)
        next = deadline;
    double rate = mp_nanoseconds_per_stamp(&mp_output_drain.constants, now);
    mp_host.timer_stamp = now.stamp + (uint64_t)((double)(next - now.nanoseconds) / rate);
}

mp_timer_verdict mp_timer_fire(mp_lane *lane)
{
    if (!mp_lock_try(&mp_host.timer_lock))
        return MP_TIMER_GO_ON;
    mp_instant now = mp_instant_now(mp_output_tail);
    uint64_t deadline = mp_output_drain.constants.deadline;
    set_next(now, deadline && deadline < rotation_time() ? deadline : rotation_time());
    mp_timer_pass_on_dropped();
    mp_caveats_publish(lane);
    mp_title_publish_if_changed(lane);
    mp_signpost_publish();
    mp_culling_sweep(lane, now);
    mp_resident_scan_if_due(lane, now.nanoseconds);
    if (mp_output_is_kept()) {
        mp_output_catch_up();
    } else {
        if (now.nanoseconds >= next_gauges) {
            read_gauges(lane);
            next_gauges = now.nanoseconds + gauges.rest_ns;
        }
        mp_children_check(false);
        if (now.nanoseconds - last_flush >= FLUSH_NS) {
            last_flush = now.nanoseconds;
            mp_output_drain_all();
        }
    }
    mp_lock_release(&mp_host.timer_lock);
    mp_search_help_if_needed(lane);
    if ((deadline && now.nanoseconds >= deadline) ||
        (!mp_output_is_kept() && mp_run_is_abandoned()))
        return MP_TIMER_STOP;
    return mp_timer_rotation_due() && mp_stream_check_rights(lane) ? MP_TIMER_ROTATE
                                                                   : MP_TIMER_GO_ON;
}

void mp_timer_check_title(mp_lane *lane)
{
    if (!mp_lock_try(&mp_host.timer_lock))
        return;
    mp_title_publish_if_changed(lane);
    mp_lock_release(&mp_host.timer_lock);
}

void mp_timer_take_readings(mp_lane *lane, bool is_last)
{
    mp_timer_pass_on_dropped();
    mp_caveats_publish(lane);
    uint64_t rss = 0;
    if (mp_lock_try(&mp_host.timer_lock)) {
        read_gauges(lane);
        rss = mp_gauges_in_ram(&gauges);
        mp_title_publish_if_changed(lane);
        mp_lock_release(&mp_host.timer_lock);
    }
    mp_resident_scan_now(lane, is_last, rss);
    mp_children_check(is_last);
}
