/* Writes one process's `running` events: it polls RSS, and names a line whenever that has moved. */
#ifndef MP_KEEPER_RUNNING_SAMPLER_H
#define MP_KEEPER_RUNNING_SAMPLER_H

#include "lib/keeper/running/definer.h"
#include "lib/tail/layout.h"

typedef struct {
    mp_tail *tail; /* only its first page is used, and not after a call of the functions below */
    uint32_t pid;
    uint32_t proc_id; /* of a living thread */
    uint32_t own_pid; /* as the process knows itself */
    mp_definer *definer;
    bool (*publish)(void *context, mp_entry entry);
    int (*hold)(int fd); /* gives the descriptor back if it may be kept, or closes it for -1 */
    void *context;
} mp_sample_target;

typedef struct mp_sampler mp_sampler;

/* NULL if there is no memory. */
mp_sampler *mp_sampler_new(void);
void mp_sampler_free(mp_sampler *sampler);

/* On CLOCK_MONOTONIC. */
uint64_t mp_sampler_due(const mp_sampler *sampler);

/* Whether the process has been idle for so long that it is not worth waking for. */
bool mp_sampler_is_dormant(const mp_sampler *sampler);

void mp_sampler_poll(mp_sampler *sampler, const mp_sample_target *target, uint64_t now);

/* Takes over a descriptor of the process's memory. */
void mp_sampler_borrow(mp_sampler *sampler, int fd);

#endif
