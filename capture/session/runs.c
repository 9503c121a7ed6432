#include "capture/session/runs.h"

#include "capture/base/clock.h"
#include "capture/session/lifecycle.h"
#include "capture/session/outage.h"
#include "capture/session/stream.h"
#include "lib/session/presence.h"

#include <string.h>

/* What the process had before it joined. */
static mp_host_process earlier;
static mp_presence *earlier_presence;

/* Needs the session lock. The next run names its files from the start, as a child does. */
static void forget_stream(void)
{
    if (!mp_lanes_take_all())
        return;
    mp_stream_discard();
    mp_stream_after_fork();
    mp_outage_after_fork();
    mp_lanes_release_all();
}

void mp_join_run(const mp_capture_config *config)
{
    if (!mp_process.configured) {
        mp_capture_init(config);
        return;
    }
    if (!mp_lock_take(&mp_host.session_lock))
        return;
    forget_stream();
    memcpy(&earlier, &mp_process, sizeof earlier);
    earlier_presence = mp_presence_page;
    mp_presence_page = NULL;
    mp_process.selected = false;
    mp_startup_configure(config);
    mp_clock_join_run();
    mp_set_mode(mp_process.selected ? MP_MODE_PAUSED : MP_MODE_OFF);
    mp_lock_release(&mp_host.session_lock);
}

void mp_leave_run(void)
{
    /* The keeper has usually ended the stream, and an idle process has yet to learn of that. */
    if (mp_lock_take(&mp_host.session_lock)) {
        if (mp_mode_now() == MP_MODE_RECORDING)
            mp_output_drain_all();
        mp_lock_release(&mp_host.session_lock);
    }
    mp_lifecycle_stop_window();
    if (mp_lock_take(&mp_host.session_lock)) {
        forget_stream();
        mp_lock_release(&mp_host.session_lock);
    }
}

void mp_return_to_first_run(void)
{
    mp_leave_run();
    if (!mp_lock_take(&mp_host.session_lock))
        return;
    mp_process.settings = earlier.settings;
    mp_process.run = earlier.run;
    mp_process.rank_plus_one = earlier.rank_plus_one;
    mp_process.selected = earlier.selected;
    mp_process.begins_run = earlier.begins_run;
    memcpy(mp_process.output, earlier.output, sizeof mp_process.output);
    mp_process.window_start = earlier.window_start;
    mp_process.window_end = earlier.window_end;
    mp_presence_page = earlier_presence;
    mp_clock_join_run();
    mp_set_mode(earlier.window_end ? MP_MODE_DELAYED : MP_MODE_PAUSED);
    mp_lock_release(&mp_host.session_lock);
}
