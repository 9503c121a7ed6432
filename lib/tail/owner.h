/* Which process a tail belongs to. Safe inside malloc. */
#ifndef MP_TAIL_OWNER_H
#define MP_TAIL_OWNER_H

#include "lib/tail/layout.h"

mp_owner mp_owner_self(void);

/* True only if that very process is running on this machine. */
bool mp_owner_alive(const mp_owner *owner);

/* A numeric field of /proc/PID/stat, counted from 1 as in proc(5), and the process's state letter.
 * The pid is one of this process's namespace, or 0 for itself. Both are 0 if they cannot be read.
 */
uint64_t mp_proc_stat_field(uint32_t pid, unsigned field, char *state);

/* The same for a process or a thread by its number in /proc. */
uint64_t mp_stat_field_of_proc_id(uint32_t proc_id, unsigned field, char *state);

#endif
