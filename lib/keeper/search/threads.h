/* Stops a process's threads with ptrace, in a way that they cannot tell. Should this process die,
 * the kernel lets them go on. */
#ifndef MP_KEEPER_SEARCH_THREADS_H
#define MP_KEEPER_SEARCH_THREADS_H

#include "lib/base/vector.h"
#include "lib/session/search.h"

#include <sys/types.h>

/* The kernel's own error codes for a system call that it will make again. */
enum { MP_FIRST_RESTART_CODE = 512, MP_LAST_RESTART_CODE = 516 };

typedef MP_VECTOR(mp_thread_roots) mp_thread_list;

typedef struct {
    pid_t tid;
    int signal; /* that it was about to take */
    bool stopped, gone;
} mp_tracee;

/* Zero at first. */
typedef MP_VECTOR(mp_tracee) mp_tracees;

/* How many threads of a process have not ended. */
size_t mp_threads_count(uint32_t proc_id);

/* Whether a thread has a seccomp filter that this process lacks, which might kill it for a fork. */
bool mp_thread_has_own_filter(uint32_t proc_id);

/* Whether a thread other than `spared` is blocked in a call that a stop would make return with a
 * part of its bytes. A read of that kind is mostly one that has none yet, and then comes to no
 * harm. */
bool mp_threads_are_in_transfer(uint32_t proc_id, uint32_t spared, bool minds_reads);

/* Stops all but `spared`, and adds their roots to the list. Returns 0 or an errno, which is
 * ETIMEDOUT if one would not stop. mp_threads_release must follow, whatever the result. */
int mp_threads_stop(mp_tracees *tracees, pid_t pid, pid_t spared, uint64_t deadline,
                    mp_thread_list *roots);

/* For one that has been continued. */
bool mp_thread_stop_again(mp_tracee *tracee, uint64_t deadline);

/* Returns once `exiting` has ended the process, or waits for something other than the keeper, which
 * may be one of the stopped threads. Safe in a signal handler. */
void mp_threads_await_exit(const mp_tracees *tracees, uint32_t exiting);

void mp_threads_release(mp_tracees *tracees);

#endif
