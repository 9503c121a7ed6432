/* What <mp/capture.h> calls. */
#define MP_CAPTURE_IMPLEMENTATION
#include <mp/capture.h>

#include "capture/hooks/hooks.h"
#include "capture/session/lifecycle.h"
#include "capture/session/timer.h"

static void run_marked_busy(void (*step)(void))
{
    mp_visit visit = {.error = errno, .busy = mp_thread.busy};
    mp_thread.busy = MP_IN_RECORD;
    step();
    mp_visit_end(&visit);
}

MP_HOOK int mp_capture_start(void)
{
    run_marked_busy(mp_lifecycle_start_window);
    mp_record_nothing();
    return mp_mode_now() == MP_MODE_RECORDING;
}

MP_HOOK void mp_capture_stop(void)
{
    run_marked_busy(mp_lifecycle_stop_window);
}

MP_HOOK void mp_capture_mark(const char *name)
{
    mp_record_nothing();
    run_marked_busy(mp_timer_look);
    mp_record_text(MP_EVENT_MARK, 0, name ? name : "");
}

MP_HOOK void mp_capture_note_alloc(const void *block, size_t size)
{
    if (block && mp_host.skip != MP_SKIP_ALL && mp_enter(MP_CALLER, NULL))
        mp_leave_allocated(MP_CALL_POOL_ALLOC, block, size, &MP_CALLER_REGISTERS());
}

MP_HOOK void mp_capture_note_free(const void *block)
{
    if (block && mp_host.skip != MP_SKIP_ALL && mp_enter(MP_CALLER, NULL)) {
        mp_record_free(MP_CALL_POOL_FREE, block);
        mp_leave();
    }
}
