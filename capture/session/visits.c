#include "capture/session/visits.h"

#include "capture/base/descriptors.h"
#include "capture/session/events.h"
#include "capture/session/lifecycle.h"
#include "capture/stacks/definitions.h"
#include "lib/session/messages.h"

bool mp_visit_begin(mp_visit *visit, bool open)
{
    *visit = (mp_visit){.scope = mp_busy_begin(mp_busy_now())};
    if (visit->scope.outer == MP_IDLE && (open || mp_mode_now() == MP_MODE_RECORDING))
        visit->lane = mp_begin_event();
    return visit->lane;
}

void mp_visit_end(mp_visit *visit)
{
    if (visit->lane)
        mp_lane_release(visit->lane);
    mp_busy_end(visit->scope);
}

void mp_record_text(mp_event_type type, unsigned kind, const char *text)
{
    mp_visit visit;
    if (mp_visit_begin(&visit, true))
        mp_lane_publish(visit.lane,
                        (mp_entry){.label = mp_own_label(type, kind), .extra = mp_string_id(text)});
    if (visit.lane && type == MP_EVENT_NOTE) {
        mp_descriptors_lock();
        mp_tell_keeper_note(&mp_process.run, text);
        mp_descriptors_unlock();
    }
    mp_visit_end(&visit);
}

void mp_open_stream_if_due(void)
{
    mp_visit visit;
    mp_visit_begin(&visit, true);
    mp_visit_end(&visit);
}

void mp_caveats_add(mp_caveat caveat)
{
    mp_caveats_raise(caveat);
    mp_visit visit;
    if (mp_visit_begin(&visit, true))
        mp_caveats_publish(visit.lane);
    mp_visit_end(&visit);
}

void mp_record_exit(int status)
{
    /* A child of vfork must leave its parent's thread as it is. */
    if (!mp_is_own_process())
        return;
    if (mp_may_lock() && mp_lifecycle_has_grown_silently())
        mp_open_stream_if_due();
    mp_busy_scope scope = mp_busy_begin(MP_IN_RECORD);
    mp_lifecycle_exit(status);
    mp_busy_end(scope);
}
