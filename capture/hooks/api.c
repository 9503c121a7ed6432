/* What <mp/capture.h> calls. */
#define MP_CAPTURE_IMPLEMENTATION
#include <mp/capture.h>

#include "capture/hooks/hooks.h"
#include "capture/record/search.h"
#include "capture/session/lifecycle.h"
#include "capture/session/visits.h"

static void take_readings(void)
{
    mp_lifecycle_take_readings(false);
}

MP_HOOK int mp_capture_start(void)
{
    mp_real_resolve();
    mp_busy_run(mp_lifecycle_start_window);
    mp_open_stream_if_due();
    return mp_mode_now() == MP_MODE_RECORDING;
}

MP_HOOK void mp_capture_stop(void)
{
    mp_real_resolve();
    mp_busy_run(mp_lifecycle_finish_window);
}

MP_HOOK void mp_capture_mark(const char *name)
{
    mp_real_resolve();
    mp_open_stream_if_due();
    mp_busy_run(take_readings);
    mp_visit visit;
    if (mp_visit_begin(&visit, false) && mp_is_own_process())
        mp_search_at_mark(visit.lane);
    mp_visit_end(&visit);
    mp_record_text(MP_EVENT_MARK, 0, name ? name : "");
}

MP_HOOK void mp_capture_note_alloc(const void *block, size_t size)
{
    mp_real_resolve();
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
