/* A signal handler may jump out of a hook that it interrupted, as timeouts and runtimes that catch
 * a stack overflow do. The thread would stay marked as busy, and never be recorded again. */
#undef _FORTIFY_SOURCE

#include "capture/hooks/hooks.h"

#include <setjmp.h>

static void abandon_event(void)
{
    if (MP_LIKELY(!mp_busy_now()))
        return;
    mp_lane_abandon();
    mp_count_dropped_event();
    mp_leave();
}

void __longjmp_chk(jmp_buf target, int value) __attribute__((noreturn));

#define JUMP_HOOK(name)                          \
    MP_HOOK void name(jmp_buf target, int value) \
    {                                            \
        abandon_event();                         \
        MP_REAL(name)(target, value);            \
        __builtin_unreachable();                 \
    }

JUMP_HOOK(longjmp)
JUMP_HOOK(_longjmp)
JUMP_HOOK(siglongjmp)
JUMP_HOOK(__longjmp_chk)
