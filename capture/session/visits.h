/* Events other than calls of the allocator. All of this is for use outside mp_enter, and nothing
 * here changes errno. */
#ifndef MP_CAPTURE_VISITS_H
#define MP_CAPTURE_VISITS_H

#include "capture/base/busy.h"
#include "capture/record/caveats.h"

/* mp_visit_end must follow whatever the result. Without `open`, it does not begin a stream. */
typedef struct {
    mp_lane *lane;
    mp_busy_scope scope;
} mp_visit;

bool mp_visit_begin(mp_visit *visit, bool open);
void mp_visit_end(mp_visit *visit);

void mp_record_text(mp_event_type type, unsigned kind, const char *text);
void mp_record_exit(int status);

/* As mp_caveats_raise, and publishes it now if it can. */
void mp_caveats_add(mp_caveat caveat);

void mp_open_stream_if_due(void);

#endif
