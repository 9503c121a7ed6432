#include "capture/session/lifecycle.h"

#include "capture/base/clock.h"
#include "capture/base/descriptors.h"
#include "capture/record/culling.h"
#include "capture/record/lanes.h"
#include "capture/record/sampling.h"
#include "capture/session/events.h"
#include "capture/session/outage.h"
#include "capture/session/startup.h"
#include "capture/session/stream.h"
#include "capture/session/timer.h"
#include "lib/base/clock.h"
#include "lib/session/messages.h"

#include <errno.h>

static _Atomic uint64_t stream_start;

uint64_t mp_lifecycle_stream_start(void)
{
    return stream_start;
}

static mp_mode mode_for_now(void)
{
    uint64_t now = mp_monotonic_now();
    if (!mp_process.selected)
        return MP_MODE_OFF;
    if (now >= mp_process.window_end)
        return MP_MODE_PAUSED;
    return now < mp_process.window_start ? MP_MODE_DELAYED : MP_MODE_READY;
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
    mp_clock_join_run();
    mp_unwind_after_fork();
    mp_lanes_after_fork();
    mp_sampling_after_fork();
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
static bool prepare_process(void)
{
    mp_startup_configure();
    mp_clock_join_run();
    mp_clock_use_vdso();
    if (!mp_process.output[0] || !mp_stream_adopt())
        return false;
    uint64_t deadline = mp_output_drain.constants.deadline;
    mp_process.window_start = 0;
    mp_process.window_end = deadline ? deadline : UINT64_MAX;
    return true;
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
    if (MP_LIKELY(mp_mode_now() != MP_MODE_UNSET) || mp_startup_is_too_early())
        return;
    uint8_t busy = mp_thread.busy;
    mp_thread.busy = MP_IN_CALL;
    if (!mp_lock_take(&mp_host.session_lock)) {
        count_missed_event();
        mp_thread.busy = busy;
        return;
    }
    if (mp_mode_now() == MP_MODE_UNSET) {
        mp_startup_claim_page();
        bool goes_on = false;
        if (mp_process.configured)
            prepare_child();
        else
            goes_on = prepare_process();
        mp_mode mode = goes_on ? MP_MODE_READY : mode_for_now();
        mp_process.late_start |= mode != MP_MODE_READY;
        mp_set_mode(mode);
    }
    mp_lock_release(&mp_host.session_lock);
    mp_thread.busy = busy;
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
    stream_start = mp_monotonic_now();
    mp_culling_reset();
    mp_timer_reset();
    mp_record_begin_stream();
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
        if (mp_mode_now() == MP_MODE_DELAYED)
            mp_set_mode(mode_for_now());
        if (mp_mode_now() == MP_MODE_READY && !mp_host.leaving && mp_lanes_take_all()) {
            open_stream();
            mp_lanes_release_all();
        }
        mp_lock_release(&mp_host.session_lock);
    }
    return mp_mode_now() == MP_MODE_RECORDING;
}

bool mp_lifecycle_advance(void)
{
    return advance(false);
}

/* Before an exit or an exec. If the file has been deleted, only another can tell of the gap. */
static void resume_if_interrupted(void)
{
    if (!mp_settings_rotate(&mp_process.settings) || !mp_lock_take(&mp_host.session_lock))
        return;
    if (mp_mode_now() == MP_MODE_RECORDING)
        mp_output_flush();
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

void mp_lifecycle_start_window(void)
{
    mp_lifecycle_prepare();
    /* A window that ran out while the process was idle has not been noticed yet. */
    if (mp_monotonic_now() >= mp_process.window_end)
        mp_lifecycle_stop_window();
    if (!mp_lock_take(&mp_host.session_lock))
        return;
    if (mp_mode_now() == MP_MODE_PAUSED || mp_mode_now() == MP_MODE_DELAYED) {
        uint64_t duration = mp_process.settings.duration;
        mp_process.window_start = 0;
        mp_process.window_end = duration ? mp_monotonic_now() + duration : UINT64_MAX;
        uint64_t previous = mp_output_tail ? mp_output_drain.constants.stream_id : 0;
        link_to(previous ? MP_LINK_WINDOW : MP_LINK_NONE, previous, 0, true);
        mp_set_mode(MP_MODE_READY);
    }
    mp_lock_release(&mp_host.session_lock);
}

void mp_lifecycle_stop_window(void)
{
    mp_lifecycle_prepare();
    mp_timer_last_look();
    if (!mp_lock_take(&mp_host.session_lock))
        return;
    if (mp_mode_now() != MP_MODE_OFF) {
        mp_process.window_end = 0;
        close_stream(MP_END_STOP, 0, MP_MODE_PAUSED);
    }
    mp_lock_release(&mp_host.session_lock);
}

void mp_lifecycle_rotate(void)
{
    uint64_t start = mp_monotonic_now();
    if (!mp_is_own_process() || !mp_lock_try(&mp_host.session_lock))
        return;
    if (mp_mode_now() == MP_MODE_RECORDING && !mp_host.leaving && mp_timer_rotation_due() &&
        mp_lanes_take_all()) {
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

static bool keeper_will_finish(void)
{
    mp_descriptors_lock();
    bool heard = mp_output_is_kept() && mp_tell_keeper(&mp_process.run, MP_MESSAGE_LOOK, 0, NULL);
    mp_descriptors_unlock();
    return heard;
}

void mp_lifecycle_exit(int status)
{
    if (!mp_may_lock())
        return;
    mp_timer_last_look();
    resume_if_interrupted();
    if (!mp_lock_take(&mp_host.session_lock))
        return;
    mp_host.leaving++;
    uint32_t code = (uint32_t)status & 0xff;
    if (mp_mode_now() == MP_MODE_RECORDING) {
        mp_timer_pass_on_dropped();
        mp_tail_expect_ending(mp_output_tail, MP_END_EXIT, code);
    }
    /* The keeper can wait for the very end, and so gets what other threads still do. */
    if (mp_mode_now() != MP_MODE_RECORDING || !keeper_will_finish()) {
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
    /* A signal handler's fork may have zeroed it in between. */
    uint32_t leaving = mp_host.leaving;
    while (leaving && !atomic_compare_exchange_weak(&mp_host.leaving, &leaving, leaving - 1))
        ;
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
