/* Whether and how a process has ended, even if it is not our child. */
#ifndef MP_KEEPER_DEATH_H
#define MP_KEEPER_DEATH_H

#include <mp/format.h>

/* `pid_fd` may be -1. */
bool death_has_come(uint32_t pid, int pid_fd);

/* MP_END_UNKNOWN if its parent has reaped it and the kernel has not kept the status. */
mp_ending death_cause(uint32_t pid, int pid_fd);

/* The number in /proc of a thread other than the process's main one, or else of that one. */
uint32_t death_find_survivor(uint32_t pid);

mp_ending death_from_status(int status);

#endif
