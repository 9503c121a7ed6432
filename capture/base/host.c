#include "capture/base/host.h"

#include <unistd.h>

mp_host_state mp_host;
mp_host_process mp_process;
_Thread_local mp_host_thread mp_thread;

static mp_skip skip_for_now(void)
{
    mp_mode mode = (mp_mode)atomic_load(&mp_host.mode);
    if (mode == MP_MODE_OFF)
        return MP_SKIP_ALL;
    if (mp_process.vigilant)
        return MP_SKIP_NONE;
    if (mode == MP_MODE_RECORDING && mp_process.settings.sample_interval &&
        !mp_process.hooks_may_nest)
        return MP_SKIP_UNSAMPLED;
    return mode == MP_MODE_PAUSED ? MP_SKIP_ALL : MP_SKIP_NONE;
}

/* Checks again, since another thread may be changing the other input. */
static void update_skip(void)
{
    mp_skip skip;
    do {
        skip = skip_for_now();
        atomic_store(&mp_host.skip, (uint8_t)skip);
        __atomic_store_n(&mp_host.sampling_mask, skip == MP_SKIP_UNSAMPLED ? UINTPTR_MAX : 0,
                         __ATOMIC_SEQ_CST);
    } while (skip != skip_for_now());
}

void mp_set_mode(mp_mode mode)
{
    atomic_store(&mp_host.mode, (uint8_t)mode);
    update_skip();
}

void mp_leave_recording(mp_mode next)
{
    uint8_t recording = MP_MODE_RECORDING;
    if (atomic_compare_exchange_strong(&mp_host.mode, &recording, (uint8_t)next))
        update_skip();
}

void mp_set_vigilant(bool vigilant)
{
    mp_process.vigilant = vigilant;
    update_skip();
}

bool mp_is_own_process(void)
{
    return mp_host.pid == (uint32_t)getpid();
}

bool mp_may_lock(void)
{
    return !mp_lock_any_held() && mp_is_own_process();
}

void mp_count_dropped_event(void)
{
    if (mp_mode_now() != MP_MODE_RECORDING)
        return;
    atomic_fetch_add(&mp_host.dropped, 1);
    mp_host.timer_stamp = 0;
}
