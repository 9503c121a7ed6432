#include "capture/hooks/exits.h"

#include "capture/hooks/hooks.h"
#include "capture/session/visits.h"

#include <stdlib.h>
#include <unistd.h>

static int quick_status;

static void at_exit(int status, void *unused)
{
    (void)unused;
    mp_record_exit(status);
}

static void at_quick(void)
{
    mp_record_exit(quick_status);
}

void mp_exits_install(void)
{
    static atomic_flag installed;
    if (!atomic_flag_test_and_set(&installed)) {
        /* The C library may need another block of handlers. That is recorded like the earlier ones,
         * which it alone points to, and which would otherwise seem lost. */
        mp_busy_scope scope = mp_busy_begin(MP_IDLE);
        MP_REAL(on_exit)(at_exit, NULL);
        at_quick_exit(at_quick);
        mp_busy_end(scope);
    }
}

/* Another library's constructor may call it before ours has run. */
MP_HOOK int on_exit(void (*handler)(int, void *), void *argument)
{
    mp_exits_install();
    return MP_REAL(on_exit)(handler, argument);
}

MP_HOOK void quick_exit(int status)
{
    quick_status = status;
    MP_REAL(quick_exit)(status);
    __builtin_unreachable();
}

MP_HOOK void _exit(int status)
{
    mp_record_exit(status);
    MP_REAL(_exit)(status);
    __builtin_unreachable();
}

MP_HOOK void _Exit(int status)
{
    _exit(status);
}
