/* Finds the Python line that is behind a change in a process's RSS.
 *
 * The kernel counts each thread's page faults. If a Python thread had its share of those since the
 * last time, it is the one. If native threads had them, it is the Python thread that waits in
 * native code. A thread that sleeps, polls, or waits for one of Python's own locks is never blamed
 * on that line, since its work came before. A line at which it was once caught working between two
 * such waits is that place's habit, and is blamed instead. */
#ifndef MP_KEEPER_RUNNING_CULPRIT_H
#define MP_KEEPER_RUNNING_CULPRIT_H

#include "lib/base/vector.h"
#include "lib/keeper/running/python.h"
#include "lib/keeper/running/tasks.h"

typedef struct {
    mp_remote_thread python;
    uint32_t task; /* its id in /proc */
    mp_task_stat stat;
    uint64_t new_faults;
    uint64_t arrival;    /* the number of the sample that first saw it at this place */
    uint64_t idle_place; /* where it was last seen idle */
} mp_suspect_thread;

typedef struct {
    uint32_t stack, tid;
    bool is_guess; /* the work was over by the time of the sample */
} mp_culprit;

/* Zero at first. */
typedef struct {
    mp_python_reader reader;
    MP_VECTOR(mp_suspect_thread) threads, earlier;
    uint64_t samples, faults;
    mp_culprit latest;     /* the last that was caught at work during a rise */
    mp_map habits;         /* from a place where a thread waits to a stack */
    uint64_t idle_place;   /* where the culprit last waited */
    unsigned busy_samples; /* that have caught it at work since */
} mp_culprit_finder;

typedef struct {
    uint32_t process; /* in /proc */
    bool renumbered;  /* the process has other ids for its threads than /proc */
    bool rose;        /* rather than fell */
    bool goes_on;     /* the reading before this one saw a rise, too */
} mp_rss_change;

/* The finder's reader must be open. */
mp_culprit mp_culprit_find(mp_culprit_finder *finder, const mp_rss_change *change);

void mp_culprit_finder_free(mp_culprit_finder *finder);

#endif
