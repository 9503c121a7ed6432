/* Whether a process's seccomp filters would kill it for a system call that recording makes. */
#ifndef MP_KEEPER_ATTACH_FILTERS_H
#define MP_KEEPER_ATTACH_FILTERS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

typedef enum {
    MP_FILTERS_HARMLESS, /* there are none, or they at worst make a call fail */
    MP_FILTERS_STRICT,
    MP_FILTERS_KILL,
    MP_FILTERS_UNREADABLE
} mp_filter_verdict;

/* For all its threads, since each will run the hooks. It stops those that have filters of their own
 * for a moment, as borrow.h does. With MP_FILTERS_KILL, `call` names the system call. */
mp_filter_verdict mp_judge_filters(uint32_t pid, uint64_t deadline, const char **call);

/* Whether the filters of a thread that ptrace has stopped can be read, and kill for none of these.
 */
bool mp_filters_allow(pid_t tid, const uint32_t *numbers, size_t count);

#endif
