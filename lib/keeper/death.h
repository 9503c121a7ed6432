/* Whether and how a process has ended, even if it is not our child. */
#ifndef MP_KEEPER_DEATH_H
#define MP_KEEPER_DEATH_H

#include <mp/format.h>

/* `pid_fd` may be -1. */
bool mp_pid_has_ended(uint32_t pid, int pid_fd);

/* When it began, as /proc counts that. 0 for a pid means this process. */
uint64_t mp_pid_start_ticks(uint32_t pid);

/* MP_END_UNKNOWN if its parent has reaped it and the kernel has not kept the status. */
mp_ending mp_pid_ending(uint32_t pid, int pid_fd);

/* The number in /proc of the main thread, which is the least likely to end soon; or, once that has
 * ended, of another. */
uint32_t mp_pid_living_thread(uint32_t pid);

mp_ending mp_ending_from_status(int status);

#endif
