/* Samples a native process's page faults, where the system allows perf_event_open.
 *
 * The kernel copies the registers and the top of the stack into a ring of the keeper's, for each
 * thread that touches many pages. The process gets no descriptor, mapping or signal. */
#ifndef MP_KEEPER_RUNNING_FAULTS_H
#define MP_KEEPER_RUNNING_FAULTS_H

#include "lib/keeper/running/target.h"

typedef struct mp_fault_sampler mp_fault_sampler;

/* NULL if there is no memory, or faults cannot be sampled here. */
mp_fault_sampler *mp_fault_sampler_new(const mp_sample_target *target);
void mp_fault_sampler_free(mp_fault_sampler *sampler);

/* Starts on the threads that have become busy, and lets go of those that have ended.
 * `rise` is that of RSS since the last call. */
void mp_fault_sampler_follow_threads(mp_fault_sampler *sampler, const mp_sample_target *target,
                                     uint64_t rise);

/* Publishes the samples that have gathered. */
void mp_fault_sampler_collect(mp_fault_sampler *sampler, const mp_sample_target *target);

#endif
