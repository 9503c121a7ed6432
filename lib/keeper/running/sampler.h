/* Writes one process's `running` events: it polls RSS, and names a line whenever that has moved. */
#ifndef MP_KEEPER_RUNNING_SAMPLER_H
#define MP_KEEPER_RUNNING_SAMPLER_H

#include "lib/keeper/running/target.h"

typedef struct mp_sampler mp_sampler;

/* NULL if there is no memory. */
mp_sampler *mp_sampler_new(void);
void mp_sampler_free(mp_sampler *sampler);

/* When the latest poll was, and when the next should be, on CLOCK_MONOTONIC. */
uint64_t mp_sampler_polled(const mp_sampler *sampler);
uint64_t mp_sampler_due(const mp_sampler *sampler);

/* Whether the process has been idle for so long that it is not worth waking for. */
bool mp_sampler_is_dormant(const mp_sampler *sampler);

/* RSS, if it has just stood still or fallen; 0 while it rises. */
uint64_t mp_sampler_plateau(const mp_sampler *sampler);

void mp_sampler_poll(mp_sampler *sampler, const mp_sample_target *target, uint64_t now);

/* Takes over a descriptor of the process's memory. */
void mp_sampler_borrow(mp_sampler *sampler, int fd);

#endif
