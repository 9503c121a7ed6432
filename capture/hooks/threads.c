/* The names of threads, and the limits that one sets on what it may do. */
#include "capture/hooks/hooks.h"
#include "capture/hooks/python_threads.h"
#include "capture/record/search.h"
#include "capture/session/lifecycle.h"
#include "capture/session/timer.h"
#include "capture/session/visits.h"
#include "capture/stacks/definitions.h"

#include <linux/seccomp.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>

enum { NAME_SIZE = 16 };

/* Outside a stream it does nothing: a thread is introduced by the name that it has then. */
static void record_name(uint32_t tid, const char *name)
{
    mp_visit visit;
    if (mp_visit_begin(&visit, false) && mp_is_own_process()) {
        uint32_t label = mp_label(tid ? tid : mp_thread.tid, MP_EVENT_THREAD, MP_THREAD_NAME);
        mp_lane_publish(visit.lane, (mp_entry){.label = label, .extra = mp_string_id(name)});
        /* setproctitle names the thread last, and the process may then be idle for good. */
        mp_timer_check_title(visit.lane);
    }
    mp_visit_end(&visit);
}

/* The kernel reads no further than it keeps. */
static void record_kernel_name(uint32_t tid, const char *name)
{
    char kept[NAME_SIZE] = "";
    memcpy(kept, name, strnlen(name, NAME_SIZE - 1));
    record_name(tid, kept);
}

MP_HOOK int pthread_setname_np(pthread_t thread, const char *name)
{
    char whole[MP_PYTHON_NAME_SIZE];
    uint32_t tid = mp_tid_of(thread);
    int failure = MP_REAL(pthread_setname_np)(thread, name);
    if (failure || !tid)
        return failure;
    if (mp_called_by_python(MP_CALLER) && mp_python_thread_name(whole))
        record_name(tid, whole);
    else
        record_kernel_name(tid, name);
    return 0;
}

/* In older versions pthread_create is in libpthread. A plug-in may load that for itself alone, and
 * a hook would then find no real function. */
#if __GLIBC_PREREQ(2, 34)

/* The thread is joinable until Python hears of it, so its handle is still good. */
static __attribute__((noinline)) int create_python_thread(pthread_t *thread,
                                                          const pthread_attr_t *attributes,
                                                          void *(*start)(void *), void *argument)
{
    char name[MP_PYTHON_NAME_SIZE];
    bool has_name = mp_python_thread_name(name);
    int failure = MP_REAL(pthread_create)(thread, attributes, start, argument);
    uint32_t tid = has_name && !failure ? mp_tid_of(*thread) : 0;
    if (tid)
        record_name(tid, name);
    return failure;
}

/* It ends in a tail call, so that it is not in the stacks of what the real one allocates. */
MP_HOOK int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                           void *(*start)(void *), void *argument)
{
    if (mp_called_by_python(MP_CALLER))
        return create_python_thread(thread, attributes, start, argument);
    return MP_REAL(pthread_create)(thread, attributes, start, argument);
}

#endif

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
    if (option == PR_SET_PTRACER && result == 0)
        mp_search_note_tracer(words[0]);
    if (option == PR_SET_NAME && result == 0)
        record_kernel_name(0, (const char *)words[0]);
    return result;
}
