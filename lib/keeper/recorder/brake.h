/* How the recorder slows a program that outruns compaction. It only names a delay for each event,
 * in memory that it shares with the keeper, and the keeper waits as it passes a record on. So a
 * record waits for its own events alone. If the recorder waited, a large record would wait for all
 * the small ones that have to leave the pipe before it fits. */
#ifndef MP_KEEPER_RECORDER_BRAKE_H
#define MP_KEEPER_RECORDER_BRAKE_H

#include "lib/base/memory.h"

#include <stdatomic.h>
#include <stdint.h>

enum { MP_LONGEST_BRAKE_NS = 20000000 };

typedef struct {
    _Atomic uint32_t ns_per_event;
} mp_brake;

static inline long mp_brake_delay(const mp_brake *brake, uint32_t events)
{
    uint64_t delay = (uint64_t)atomic_load(&brake->ns_per_event) * events;
    return (long)MP_LOWER(delay, MP_LONGEST_BRAKE_NS);
}

#endif
