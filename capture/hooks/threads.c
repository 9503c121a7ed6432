/* What a thread sets for itself: its name, and limits on what it may do. */
#include "capture/hooks/hooks.h"
#include "capture/session/lifecycle.h"
#include "capture/stacks/definitions.h"

#include <linux/seccomp.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>

enum { NAME_SIZE = 16 };

/* A thread that has no event yet is introduced later, by the name that it has then. */
static void record_name(uint32_t tid, const char *name)
{
    char kept[NAME_SIZE] = "";
    memcpy(kept, name, strnlen(name, NAME_SIZE - 1));
    mp_visit visit;
    if (mp_visit_begin(&visit, false) && mp_is_own_process()) {
        uint32_t label = mp_label(tid ? tid : mp_thread.tid, MP_EVENT_THREAD, MP_THREAD_NAME);
        mp_lane_publish(visit.lane, (mp_entry){.label = label, .extra = mp_string_id(kept)});
    }
    mp_visit_end(&visit);
}

MP_HOOK int pthread_setname_np(pthread_t thread, const char *name)
{
    uint32_t tid = mp_tid_of(thread);
    int failure = MP_REAL(pthread_setname_np)(thread, name);
    if (!failure && tid)
        record_name(tid, name);
    return failure;
}

/* That mode kills for nearly every system call, and for reading the cycle counter. The kernel
 * refuses it to a thread that has a filter. */
static void stop_before_strict_mode(void)
{
    if (mp_mode_now() == MP_MODE_OFF || !mp_may_lock() ||
        MP_REAL(prctl)(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) != 0)
        return;
    mp_record_text(MP_EVENT_NOTE, MP_NOTE_PROCESS,
                   "a process entered seccomp's strict mode, and is not recorded from then on");
    mp_busy_scope scope = mp_busy_begin(MP_IN_RECORD);
    mp_lifecycle_stop_window();
    mp_set_mode(MP_MODE_OFF);
    mp_busy_end(scope);
}

MP_HOOK int prctl(int option, ...)
{
    unsigned long words[4];
    va_list rest;
    va_start(rest, option);
    for (size_t i = 0; i < 4; i++)
        words[i] = va_arg(rest, unsigned long);
    va_end(rest);
    if (option == PR_SET_TSC && (unsigned)words[0] == PR_TSC_SIGSEGV)
        mp_busy_run(mp_lifecycle_leave_counter);
    if (option == PR_SET_SECCOMP && words[0] == SECCOMP_MODE_STRICT)
        stop_before_strict_mode();
    int result = MP_REAL(prctl)(option, words[0], words[1], words[2], words[3]);
    if (option == PR_SET_NAME && result == 0)
        record_name(0, (const char *)words[0]);
    return result;
}
