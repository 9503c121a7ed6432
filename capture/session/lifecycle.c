#include "capture/session/lifecycle.h"

#include "capture/base/busy.h"
#include "capture/base/clock.h"
#include "capture/base/own_memory.h"
#include "capture/record/caveats.h"
#include "capture/record/culling.h"
#include "capture/record/lanes.h"
#include "capture/record/module_events.h"
#include "capture/record/sampling.h"
#include "capture/record/search.h"
#include "capture/session/outage.h"
#include "capture/session/startup.h"
#include "capture/session/stream.h"
#include "capture/session/threshold.h"
#include "capture/session/timer.h"
#include "lib/base/clock.h"
#include "lib/session/presence.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LEAST_SILENT_GROWTH = 8 << 20 };
static struct rusage first_usage;

static mp_mode mode_for_now(void)
{
    uint64_t now = mp_monotonic_now();
    if (!mp_process.selected)
        return MP_MODE_OFF;
    if (now >= mp_process.window_end)
        return MP_MODE_PAUSED;
    bool waits = now < mp_process.window_start || mp_process.settings.start_above;
    return waits ? MP_MODE_DELAYED : MP_MODE_READY;
}

static void link_to(mp_link link, uint64_t stream, uint64_t fork_token, bool late_start)
{
    mp_process.link = link;
    mp_process.linked_stream = stream;
    mp_process.fork_token = fork_token;
    mp_process.late_start = late_start;
}

static void prepare_child(void)
{
    if (!mp_host.pid)
        mp_host.pid = (uint32_t)getpid();
    mp_clock_join_run();
    mp_modules_after_fork();
    mp_lanes_after_fork();
    mp_sampling_after_fork();
    mp_caveats_after_fork();
    /* A parent with no stream yet has no blocks of its own, so its link holds for the child. */
    if (mp_thread.forking && mp_thread.fork_stream)
        link_to(MP_LINK_FORK, mp_thread.fork_stream, mp_thread.fork_token, mp_process.late_start);
    else if (mp_output_tail || mp_process.link >= MP_LINK_ROTATION)
        link_to(MP_LINK_NONE, 0, 0, true);
    mp_stream_after_fork();
    mp_outage_after_fork();
    mp_thread.forking = false;
    if (mp_process.settings.no_children)
        mp_process.selected = false;
}

/* True if the previous program's window goes on, whatever opened it. Even one that has just run out
 * needs a stream, to seal the file. */
static bool continue_after_exec(void)
{
    if (!mp_process.output[0] || !mp_stream_adopt())
        return false;
    uint64_t deadline = mp_output_drain.constants.deadline;
    mp_process.window_start = mp_process.settings.start_above = 0;
    mp_process.window_end = deadline ? deadline : UINT64_MAX;
    return true;
}

static void enter_first_mode(mp_mode mode)
{
    syscall(SYS_getrusage, RUSAGE_SELF, &first_usage);
    mp_process.late_start |= mode != MP_MODE_READY;
    mp_set_mode(mode);
}

void mp_capture_init(const mp_capture_config *config)
{
    mp_own_memory_install();
    mp_clock_install();
    mp_busy_scope scope = mp_busy_begin(MP_IN_CALL);
    if (mp_lock_take(&mp_host.session_lock)) {
        if (!mp_process.configured) {
            mp_host.pid = (uint32_t)getpid();
            syscall(SYS_madvise, &mp_host, sizeof mp_host, MADV_WIPEONFORK);
            mp_process.configured = true;
            mp_startup_configure(config);
            mp_clock_join_run();
            mp_clock_use_vdso();
            enter_first_mode(continue_after_exec() ? MP_MODE_READY : mode_for_now());
        }
        mp_lock_release(&mp_host.session_lock);
    }
    mp_busy_end(scope);
}

/* For an event that comes while a stalled thread keeps the stream from opening. A window just
 * begins later. A stream that claims to hold everything begins with a gap. */
static void count_missed_event(void)
{
    if (!mp_process.late_start)
        atomic_fetch_add(&mp_host.dropped, 1);
}

void mp_lifecycle_prepare(void)
{
    if (MP_LIKELY(mp_mode_now() != MP_MODE_UNSET) || !mp_process.configured)
        return;
    mp_busy_scope scope = mp_busy_begin(MP_IN_CALL);
    if (mp_lock_take(&mp_host.session_lock)) {
        if (mp_mode_now() == MP_MODE_UNSET) {
            prepare_child();
            enter_first_mode(mode_for_now());
        }
        mp_lock_release(&mp_host.session_lock);
    } else {
        count_missed_event();
    }
    mp_busy_end(scope);
}

/* Needs the session lock and all lanes. Blocks live on across the gap, so it is a rotation. */
static void take_note_of_write_error(void)
{
    mp_drain *drain = &mp_output_drain;
    if (!mp_output_tail || !mp_drain_refresh(drain) || !mp_outage_follows(&drain->state))
        return;
    mp_stream_close(MP_END_ROTATION, 0);
    link_to(MP_LINK_ROTATION, drain->constants.stream_id, 0, true);
    mp_outage_begin(drain);
}

/* Needs the session lock and all lanes. */
static void open_stream(void)
{
    take_note_of_write_error();
    mp_stream_discard();
    int error = mp_outage_try_is_due(true) ? mp_stream_open(mp_outage_start()) : ENOSPC;
    if (error) {
        mp_outage_note_failure(error);
        mp_set_mode(mp_outage_start() ? MP_MODE_READY : MP_MODE_PAUSED);
        return;
    }
    mp_outage_end();
    mp_process.stream_start = mp_monotonic_now();
    mp_culling_reset();
    mp_timer_reset();
    mp_modules_unlisted = true;
    mp_set_mode(MP_MODE_RECORDING);
}

static bool delay_is_over(void)
{
    return mp_clock_read(CLOCK_MONOTONIC_COARSE) >= mp_process.window_start;
}

static bool advance(bool last_chance)
{
    mp_lifecycle_prepare();
    mp_mode mode = mp_mode_now();
    if ((mode == MP_MODE_READY || (mode == MP_MODE_DELAYED && delay_is_over())) &&
        mp_outage_try_is_due(last_chance) && mp_is_own_process()) {
        if (!mp_lock_take(&mp_host.session_lock)) {
            count_missed_event();
            return false;
        }
        if (mp_mode_now() == MP_MODE_DELAYED) {
            mp_threshold_check();
            mp_set_mode(mode_for_now());
        }
        if (mp_mode_now() == MP_MODE_READY && !mp_host.leaving && mp_lanes_take_all()) {
            open_stream();
            mp_lanes_release_all();
        }
        mp_lock_release(&mp_host.session_lock);
    }
    return mp_mode_now() == MP_MODE_RECORDING;
}

mp_lane *mp_lifecycle_find_lane(void)
{
    mp_lane *lane = NULL;
    for (bool stream_ended = true; stream_ended && advance(false);)
        lane = mp_lane_find(&stream_ended);
    return lane;
}

void mp_lifecycle_take_readings(bool is_last)
{
    mp_lane *lane = mp_mode_now() == MP_MODE_RECORDING ? mp_lifecycle_take_lane() : NULL;
    if (lane) {
        mp_timer_take_readings(lane, is_last);
        mp_lane_release(lane);
    }
}

static void search_after_readings(void (*search)(mp_lane *, mp_search_origin),
                                  mp_search_origin origin)
{
    mp_lifecycle_take_readings(true);
    mp_lane *lane = mp_mode_now() == MP_MODE_RECORDING ? mp_lifecycle_take_lane() : NULL;
    if (lane) {
        search(lane, origin);
        mp_lane_release(lane);
    }
}

/* Before an exit or an exec. If the file has been deleted, only another can tell of the gap. */
static void resume_if_interrupted(void)
{
    if (!mp_settings_rotate(&mp_process.settings) || !mp_lock_take(&mp_host.session_lock))
        return;
    if (mp_mode_now() == MP_MODE_RECORDING)
        mp_output_drain_all();
    bool interrupted = mp_outage_start() || (mp_output_tail && mp_output_tail->write_errno);
    mp_lock_release(&mp_host.session_lock);
    if (interrupted)
        advance(true);
}

/* Needs the session lock. */
static void close_stream(mp_end_reason reason, uint32_t code, mp_mode next)
{
    if (mp_mode_now() == MP_MODE_RECORDING) {
        mp_set_mode(next);
        /* Parked entries change in place, so they are exact only once every thread is out. */
        bool quiet = mp_process.settings.minimum_lifetime && mp_lanes_take_all();
        mp_stream_close(reason, code);
        if (quiet)
            mp_lanes_release_all();
    }
    mp_set_mode(next);
}

/* Needs the session lock. */
static void begin_window(void)
{
    uint64_t duration = mp_process.settings.duration;
    mp_process.window_start = mp_process.settings.start_above = 0;
    mp_process.window_end = duration ? mp_monotonic_now() + duration : UINT64_MAX;
    uint64_t previous = mp_output_tail ? mp_output_drain.constants.stream_id : 0;
    link_to(previous ? MP_LINK_WINDOW : MP_LINK_NONE, previous, 0, true);
}

void mp_lifecycle_open_window(void)
{
    if (!mp_lock_take(&mp_host.session_lock))
        return;
    if (mp_mode_now() == MP_MODE_PAUSED && !mp_host.leaving && mp_lanes_take_all()) {
        begin_window();
        open_stream();
        mp_lanes_release_all();
    }
    mp_lock_release(&mp_host.session_lock);
}

void mp_lifecycle_start_window(void)
{
    mp_lifecycle_prepare();
    /* A window that ran out while the process was idle has not been noticed yet. */
    if (mp_monotonic_now() >= mp_process.window_end)
        mp_lifecycle_stop_window();
    if (!mp_lock_take(&mp_host.session_lock))
        return;
    if (mp_mode_now() == MP_MODE_PAUSED || mp_mode_now() == MP_MODE_DELAYED) {
        begin_window();
        mp_set_mode(MP_MODE_READY);
    }
    mp_lock_release(&mp_host.session_lock);
}

/* Needs the session lock. The keeper ends such a stream, once it has put in the search's results.
 */
static void leave_stream_if_searched(void)
{
    if (mp_mode_now() != MP_MODE_RECORDING || !mp_search_is_pending())
        return;
    mp_tail_expect_ending(mp_output_tail, MP_END_STOP, 0);
    if (mp_search_is_pending())
        mp_set_mode(MP_MODE_PAUSED);
}

static void stop_window(mp_search_origin origin)
{
    mp_lifecycle_prepare();
    search_after_readings(mp_search_at_window_end, origin);
    if (!mp_lock_take(&mp_host.session_lock))
        return;
    if (mp_mode_now() != MP_MODE_OFF) {
        mp_process.window_end = 0;
        leave_stream_if_searched();
        close_stream(MP_END_STOP, 0, MP_MODE_PAUSED);
    }
    mp_lock_release(&mp_host.session_lock);
}

void mp_lifecycle_stop_window(void)
{
    stop_window(MP_FROM_CALL);
}

void mp_lifecycle_finish_window(void)
{
    mp_lifecycle_stop_window();
    if (!mp_lock_take(&mp_host.session_lock))
        return;
    if (mp_mode_now() == MP_MODE_PAUSED && mp_output_tail &&
        mp_tail_expected_ending(mp_output_tail).reason == MP_END_STOP) {
        mp_search_await_results();
        mp_stream_close(MP_END_STOP, 0);
    }
    mp_lock_release(&mp_host.session_lock);
}

static void rotate(void)
{
    uint64_t start = mp_monotonic_now();
    if (!mp_is_own_process() || !mp_lock_try(&mp_host.session_lock))
        return;
    if (mp_mode_now() == MP_MODE_RECORDING && !mp_host.leaving && mp_timer_rotation_due() &&
        !mp_search_is_pending() && mp_lanes_take_all()) {
        mp_stream_close(MP_END_ROTATION, 0);
        bool whole = mp_output_drain.state.end_reason == MP_END_ROTATION;
        link_to(whole ? MP_LINK_ROTATION : MP_LINK_WINDOW, mp_output_drain.constants.stream_id, 0,
                true);
        open_stream();
        if (mp_output_tail)
            mp_output_count_wait(start);
        mp_lanes_release_all();
    }
    mp_lock_release(&mp_host.session_lock);
}

void mp_lifecycle_run_timer(void)
{
    mp_lane *lane = mp_lifecycle_take_lane();
    if (!lane)
        return;
    mp_timer_verdict verdict = mp_timer_fire(lane);
    mp_lane_release(lane);
    if (verdict == MP_TIMER_STOP)
        stop_window(MP_FROM_EVENT);
    else if (verdict == MP_TIMER_ROTATE)
        rotate();
}

void mp_lifecycle_leave_counter(void)
{
    mp_lifecycle_prepare();
    bool locked = mp_lock_take(&mp_host.session_lock);
    if (mp_clock_leave_counter() && mp_output_tail)
        mp_stamps_leave_counter(mp_output_tail);
    if (locked)
        mp_lock_release(&mp_host.session_lock);
}

/* The highest RSS misses copied pages, and is carried over an exec. Faults miss huge pages. */
bool mp_lifecycle_has_grown_silently(void)
{
    struct rusage now;
    return mp_mode_now() == MP_MODE_READY && syscall(SYS_getrusage, RUSAGE_SELF, &now) == 0 &&
           (now.ru_maxrss - first_usage.ru_maxrss >= LEAST_SILENT_GROWTH / 1024 ||
            now.ru_minflt - first_usage.ru_minflt >= LEAST_SILENT_GROWTH / getpagesize());
}

void mp_lifecycle_exit(int status)
{
    if (!mp_may_lock())
        return;
    search_after_readings(mp_search_finally, MP_FROM_EXIT);
    resume_if_interrupted();
    if (!mp_lock_take(&mp_host.session_lock))
        return;
    /* Those of a window that has ended. */
    mp_search_await_results();
    mp_host.leaving++;
    uint32_t code = (uint32_t)status & 0xff;
    if (mp_mode_now() == MP_MODE_RECORDING) {
        mp_timer_pass_on_dropped();
        mp_tail_expect_ending(mp_output_tail, MP_END_EXIT, code);
    }
    /* The keeper can wait for the very end, and so gets what other threads still do. */
    if (mp_mode_now() != MP_MODE_RECORDING || !mp_output_is_kept() ||
        !(mp_presence_keeper_listens(&mp_process.run) || mp_wake_keeper())) {
        if (mp_mode_now() != MP_MODE_RECORDING && mp_output_tail)
            mp_stream_close(MP_END_STOP, 0);
        close_stream(MP_END_EXIT, code, MP_MODE_OFF);
    }
    mp_lock_release(&mp_host.session_lock);
}

void mp_lifecycle_before_exec(void)
{
    resume_if_interrupted();
    bool locked = mp_lock_take(&mp_host.session_lock);
    mp_host.leaving++;
    if (locked)
        mp_lock_release(&mp_host.session_lock);
}

void mp_lifecycle_exec_failed(void)
{
    mp_atomic_count_down(&mp_host.leaving);
}

void mp_lifecycle_end_for_exec(void)
{
    if (!mp_lock_take(&mp_host.session_lock))
        return;
    if (mp_mode_now() == MP_MODE_RECORDING) {
        link_to(MP_LINK_WINDOW, mp_output_drain.constants.stream_id, 0, true);
        close_stream(MP_END_EXEC, 0, MP_MODE_READY);
    }
    mp_lock_release(&mp_host.session_lock);
}
