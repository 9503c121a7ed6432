/* Calls that end or fork a process without its handlers, or that could take our descriptor. */
#include "capture/descriptors.h"
#include "capture/forking.h"
#include "capture/hooks/hooks.h"

#include <stdlib.h>
#include <unistd.h>

MP_NEXT(_exit);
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

#if __GLIBC_PREREQ(2, 34)
MP_NEXT(_Fork);
MP_HOOK pid_t _Fork(void)
{
    mp_before_fork();
    pid_t pid = MP_REAL(_Fork)();
    if (pid == 0)
        mp_after_fork_in_child();
    else
        mp_after_fork_in_parent();
    return pid;
}
#endif

MP_NEXT(daemon);
MP_HOOK int daemon(int keep_directory, int keep_descriptors)
{
    mp_thread.daemonising = true;
    int result = MP_REAL(daemon)(keep_directory, keep_descriptors);
    mp_thread.daemonising = false;
    return result;
}

MP_NEXT(dup2);
MP_HOOK int dup2(int from, int to)
{
    mp_duplication_begin();
    int result = MP_REAL(dup2)(from, to);
    mp_duplication_end();
    return result;
}

MP_NEXT(dup3);
MP_HOOK int dup3(int from, int to, int flags)
{
    mp_duplication_begin();
    int result = MP_REAL(dup3)(from, to, flags);
    mp_duplication_end();
    return result;
}
