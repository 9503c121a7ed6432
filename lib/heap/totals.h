/* A capture's headline numbers, from one replay with no symbols but those that it embeds. */
#ifndef MP_HEAP_TOTALS_H
#define MP_HEAP_TOTALS_H

#include "lib/heap/coverage.h"
#include "lib/heap/leaks.h"

/* Amounts are those of the heap, over all processes at once. */
typedef struct {
    mp_amount peak, allocated;
    uint64_t unseen;      /* the part of the peak that no hook saw */
    uint64_t unseen_left; /* at the end, but for Python's start-up and imports */
    uint64_t rss;         /* the peak, without the profiler's own; 0 if it is not known */
    mp_amount leaked; /* without the runtimes' own, Python's start-up and its libraries' imports */
    mp_leaks leaks;   /* its parts */
    bool of_python;   /* a Python process has leaks */
    bool searched;    /* any process was */
    mp_missing_search missing;  /* of a process with leaks and no search at its end, or zero */
    uint64_t leaked_unsearched; /* by all such processes */
    uint64_t lost_events;       /* a gap of unknown size adds no events */
    size_t processes;
    size_t interrupted;   /* killed, cut or stopped: their "leaks" are what was live then */
    bool sampled, culled; /* all blocks were, at the user's wish */
    /* These three are from the bounds of tally.h. */
    bool thinned;          /* the peak and the leaks are estimates */
    bool misses_lost;      /* a search found lost blocks, and none is among the samples */
    bool overstates_leaks; /* some have no stack, by which to tell a runtime's or start-up's */
    mp_coverage coverage;
} mp_totals;

/* RSS and the heap diverge if one is half as large again as the other, and by at least 32 MiB. */
static inline bool mp_is_far_above(uint64_t high, uint64_t low)
{
    return high > low && high - low >= 32 << 20 && high - low > low / 2;
}

/* For a replay that has run to its end. Fails with MP_NOMEM, or as the reader does. Whatever it
 * gives, free the coverage. */
mp_status mp_totals_of_replay(mp_reader *reader, mp_replay *replay, mp_totals *totals);

#endif
