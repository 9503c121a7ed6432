/* What /proc says of a process's threads: how many pages each has touched, and what it waits in.
 * All ids here are those of /proc. */
#ifndef MP_KEEPER_RUNNING_TASKS_H
#define MP_KEEPER_RUNNING_TASKS_H

#include "lib/base/map.h"
#include "lib/keeper/running/remote.h"

typedef struct {
    uint64_t faults;
    uint32_t threads; /* of the whole process */
    bool asleep;
} mp_task_stat;

/* For one thread, or with a `task` of 0 for all of them together. False if it is gone. */
bool mp_task_read(uint32_t process, uint32_t task, mp_task_stat *stat);

/* From the least to the most likely to be behind the work of native threads. */
typedef enum {
    MP_WAIT_IDLE,      /* for time, input, or one of Python's locks */
    MP_WAIT_NONE,      /* it runs */
    MP_WAIT_UNCLEAR,   /* for some lock; the kernel does not say more to this keeper */
    MP_WAIT_WITH_TIME, /* as the next, but with a timeout, as for the interpreter's own lock */
    MP_WAIT_NATIVE     /* for a lock or a condition of native code */
} mp_wait_kind;

mp_wait_kind mp_task_wait(uint32_t process, uint32_t task, const mp_remote *remote);

/* Far cheaper than a visit. 0 if it is not known. */
size_t mp_tasks_count(uint32_t process);

/* Calls `visit` with each thread's id until it returns false. */
void mp_tasks_visit(uint32_t process, bool (*visit)(void *context, uint32_t task), void *context);

/* For a process in another pid namespace than /proc: its own number for a thread, or 0. */
uint32_t mp_task_inner_id(uint32_t process, uint32_t task);

/* Fills a map from those numbers to the ids of /proc. */
void mp_tasks_by_inner_id(uint32_t process, mp_map *tasks);

#endif
