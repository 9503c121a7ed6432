/* The two ways to name a thread. */
#include "capture/hooks/hooks.h"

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

MP_NEXT(pthread_setname_np);
MP_HOOK int pthread_setname_np(pthread_t thread, const char *name)
{
    uint32_t tid = mp_tid_of(thread);
    int failure = MP_REAL(pthread_setname_np)(thread, name);
    if (!failure && tid)
        record_name(tid, name);
    return failure;
}

MP_NEXT(prctl);
MP_HOOK int prctl(int option, ...)
{
    unsigned long words[4];
    va_list rest;
    va_start(rest, option);
    for (size_t i = 0; i < 4; i++)
        words[i] = va_arg(rest, unsigned long);
    va_end(rest);
    int result = MP_REAL(prctl)(option, words[0], words[1], words[2], words[3]);
    if (option == PR_SET_NAME && result == 0)
        record_name(0, (const char *)words[0]);
    return result;
}
