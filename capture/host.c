#include "capture/host.h"

#include <unistd.h>

mp_host_state mp_host;
mp_process_state mp_process;
_Thread_local mp_thread_state mp_thread;

void mp_set_mode(mp_mode mode)
{
    mp_skip skip = MP_SKIP_NONE;
    if (mode == MP_MODE_PAUSED || mode == MP_MODE_OFF)
        skip = MP_SKIP_ALL;
    else if (mode == MP_MODE_RECORDING && mp_process.settings.sample_interval)
        skip = MP_SKIP_UNSAMPLED;
    atomic_store(&mp_host.mode, (uint8_t)mode);
    atomic_store(&mp_host.skip, (uint8_t)skip);
}

bool mp_is_own_process(void)
{
    return mp_host.pid == (uint32_t)getpid();
}
