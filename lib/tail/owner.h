/* Which process a tail belongs to. Safe inside malloc. */
#ifndef MP_TAIL_OWNER_H
#define MP_TAIL_OWNER_H

#include "lib/tail/layout.h"

mp_owner mp_owner_self(void);

/* True only if that very process is running on this machine. */
bool mp_owner_alive(const mp_owner *owner);

/* The fields of /proc/PID/stat, numbered as in proc(5). */
typedef enum {
    MP_STAT_STATE = 3,
    MP_STAT_THREADS = 20,
    MP_STAT_START = 22,
    MP_STAT_MAPPED = 23,
    MP_STAT_EXIT_CODE = 52
} mp_stat_field;

/* A numeric field, and the process's state letter. The pid is one of this process's namespace, or 0
 * for itself. Both are 0 if they cannot be read. */
uint64_t mp_proc_stat_field(uint32_t pid, mp_stat_field field, char *state);

/* The same for a process or a thread by its number in /proc. */
uint64_t mp_stat_field_of_proc_id(uint32_t proc_id, mp_stat_field field, char *state);

#endif
