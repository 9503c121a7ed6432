/* Calls that fork or end a process without its handlers. */
#include "capture/hooks/hooks.h"
#include "capture/session/forking.h"

#include <stdlib.h>
#include <unistd.h>

#if __GLIBC_PREREQ(2, 34)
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

MP_HOOK int daemon(int keep_directory, int keep_descriptors)
{
    mp_thread.daemonising = true;
    int result = MP_REAL(daemon)(keep_directory, keep_descriptors);
    mp_thread.daemonising = false;
    return result;
}
