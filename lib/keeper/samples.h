/* Decides whose running line the keeper samples next, so that all samples together keep to their
 * share of a core. Beyond that share, every process's period grows alike. */
#ifndef MP_KEEPER_SAMPLES_H
#define MP_KEEPER_SAMPLES_H

#include "lib/keeper/watch.h"
#include "lib/session/settings.h"

/* Zero at first. */
typedef struct {
    uint64_t next_affordable; /* when the work so far will have been within the share */
    uint64_t next_due;        /* when to wake, or 0 */
    size_t turn;              /* the watch that goes first */
} mp_sample_schedule;

/* How long the keeper may wait, up to `most_ms`. */
int mp_samples_wait(const mp_sample_schedule *schedule, int most_ms);

void mp_samples_step(mp_sample_schedule *schedule, mp_watch *const *watches, size_t count,
                     const mp_settings *settings);

#endif
