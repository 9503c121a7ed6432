#include "capture/session/outage.h"

#include "capture/base/descriptors.h"
#include "capture/base/host.h"
#include "capture/session/startup.h"
#include "capture/session/stream.h"
#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/session/messages.h"
#include "lib/tail/entry.h"

#include <errno.h>

/* Asking for the free space is cheap. A try that fails makes and removes files, so those get rarer:
 * after 1 ms at first, and 4 s at last. */
enum { SPACE_CHECK_NS = 1000000, FIRST_DELAY_NS = 1000000, MOST_DOUBLINGS = 12 };

static _Atomic uint64_t start, next_try;
static unsigned failed_tries;
static bool follows_write_error, counted;

void mp_outage_begin(const mp_drain *drain)
{
    const mp_tail_constants *constants = &drain->constants;
    start = constants->monotonic_origin + (drain->state.position.time - constants->origin);
    follows_write_error = true;
}

void mp_outage_note_failure(int error)
{
    if (!counted && !follows_write_error) {
        mp_startup_report_failure(error);
        counted = true;
    }
    if (!mp_settings_rotate(&mp_process.settings))
        return;
    uint64_t now = mp_monotonic_now();
    if (!start)
        start = now;
    next_try = now + ((uint64_t)FIRST_DELAY_NS << failed_tries);
    failed_tries = MP_LOWER(failed_tries + 1, MOST_DOUBLINGS);
}

uint64_t mp_outage_start(void)
{
    return start;
}

bool mp_outage_try_is_due(bool last_chance)
{
    if (!start)
        return true;
    uint64_t now = mp_monotonic_now();
    if (now < next_try && !last_chance)
        return false;
    bool has_space = mp_stream_disk_has_space();
    if (!has_space)
        next_try = now + SPACE_CHECK_NS;
    return has_space;
}

static void forget(void)
{
    start = next_try = failed_tries = 0;
    follows_write_error = counted = false;
}

void mp_outage_end(void)
{
    if (!start)
        return;
    /* The gap tells of the loss from here on. */
    mp_descriptors_lock();
    if (counted)
        mp_tell_keeper(&mp_process.run, MP_MESSAGE_RESUMED, 0, NULL);
    mp_descriptors_unlock();
    forget();
}

void mp_outage_after_fork(void)
{
    forget();
}
