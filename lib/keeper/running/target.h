/* The process whose running line is sampled, and the way into its stream. */
#ifndef MP_KEEPER_RUNNING_TARGET_H
#define MP_KEEPER_RUNNING_TARGET_H

#include "lib/keeper/running/definer.h"
#include "lib/tail/layout.h"

typedef struct {
    mp_tail *tail; /* use only its first page; defining or publishing may move it */
    uint32_t pid;
    uint32_t proc_id; /* of a living thread */
    uint32_t own_pid; /* as the process knows itself */
    bool wants_faults;
    uint32_t code_changes; /* rises when the process loads or unloads a module */
    bool is_filtered; /* the keeper has a seccomp filter, which may kill it for an unusual call */
    mp_definer *definer;
    bool (*publish)(void *context, mp_entry entry);
    int (*hold)(int fd); /* gives the descriptor back if it may be kept, or closes it for -1 */
    void *context;
} mp_sample_target;

#endif
