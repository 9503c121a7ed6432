/* Reads a process's memory totals, and the profiler's own counters. Safe inside malloc. */
#ifndef MP_SESSION_GAUGES_H
#define MP_SESSION_GAUGES_H

#include "lib/tail/layout.h"

enum { MP_GAUGE_COUNT = MP_GAUGE_HUGETLB + 1 };

/* Zero at first. */
typedef struct {
    uint64_t values[MP_GAUGE_COUNT], reported[MP_GAUGE_COUNT];
    uint32_t reports; /* the tail's count after its own latest */
    uint64_t rest_ns; /* how long periodic readings should wait after the latest, at the least */
    char text[4096];  /* of /proc/PID/status, where the list of groups may be cut */
} mp_gauges;

/* The kernel's RSS leaves reserved huge pages out. */
static inline uint64_t mp_gauges_in_ram(const mp_gauges *gauges)
{
    return gauges->values[MP_GAUGE_RSS] + gauges->values[MP_GAUGE_HUGETLB];
}

/* `proc_id` is from mp_proc_id, or 0 for this process. Values that cannot be read stay as they
 * were. False if none could. */
bool mp_gauges_read(mp_gauges *gauges, uint32_t proc_id);

/* Reports the values that differ from those last reported, or all if others have reported since. */
void mp_gauges_report(mp_gauges *gauges, mp_tail *tail,
                      void (*report)(void *context, uint8_t gauge, uint64_t value), void *context);

#endif
