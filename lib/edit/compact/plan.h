/* The first pass of a compaction, which chooses the moments of the history and the processes that
 * keep a stream of their own.
 *
 * The run is divided into equal intervals, whose length doubles as it goes on. Each has a moment at
 * its end, at its highest heap and at its highest RSS. So the moments of a longer history are among
 * those of the shorter one, and compacting again loses only detail. More moments are pinned to the
 * events that stay: forks, ends, marks, searches, and the scans that a report can be about. */
#ifndef MP_EDIT_COMPACT_PLAN_H
#define MP_EDIT_COMPACT_PLAN_H

#include "lib/edit/compact/sources.h"
#include "lib/heap/resident/survey.h"
#include "lib/heap/resident/unseen.h"

/* The state before the event at a position. */
typedef struct {
    uint64_t position, time;
    size_t stream;     /* whose event it is at or after, or SIZE_MAX */
    bool is_pinned;    /* that event stays */
    bool keeps_blocks; /* those that the stream has then */
    bool is_peak;      /* of the whole run, so each site must be exact */
    bool ends_interval;
} mp_kept_moment;

typedef MP_VECTOR(mp_kept_moment) mp_kept_moments;

/* A scan or a search. A time of 0 says that there is no such event. */
typedef struct {
    mp_kept_moment begin, end;
} mp_moment_pair;

typedef struct {
    mp_recorded *source;
    bool has_begun;
    bool stays; /* if not, it is summed with the others that have ended */
    mp_kept_moment end, shutdown, open_scan, open_search;
    mp_moment_pair search; /* the latest that has ended */
    MP_VECTOR(mp_moment_pair) scans;
} mp_planned_stream;

typedef struct {
    mp_kept_moment at;
    uint64_t token;
    bool has_child, stays;
} mp_planned_fork;

/* What is given up for space, beyond what the levels before it give up. */
typedef enum {
    MP_THRIFT_NONE,
    MP_THRIFT_ENDED, /* the streams of ended processes that had no part in a peak */
    MP_THRIFT_PAST,  /* the others', the blocks at the highest RSS, and most intervals */
    MP_THRIFTS
} mp_thrift;

typedef struct {
    mp_reader *reader;
    mp_sources *sources;
    uint64_t shift; /* of the reader's ids */
    uint64_t until;
    uint64_t budget; /* bytes */
} mp_compaction_input;

enum { MP_PEAK_WITH_UNSEEN = MP_MEMORY_KINDS, MP_PEAK_OF_RSS, MP_PEAK_KINDS };

typedef struct {
    mp_kept_moment at;
    uint64_t bytes;
} mp_highest;

typedef struct {
    mp_compaction_input input;
    uint64_t origin, tick, interval;
    mp_replay *replay; /* as it stands at `until` */
    mp_unseen *unseen;
    mp_survey survey;
    bool has_unseen;
    size_t stream_count;
    mp_planned_stream *streams;
    MP_VECTOR(mp_planned_fork) forks;
    mp_map fork_index; /* by stream and token */
    mp_kept_moments marks, candidates;
    mp_highest peaks[MP_PEAK_KINDS];
    mp_kept_moments moments; /* in order; the last is one tick before `until` */
} mp_plan;

/* Whatever these give, call mp_plan_free. The second may be called again. */
mp_status mp_plan_read(mp_plan *plan, const mp_compaction_input *input);
mp_status mp_plan_choose(mp_plan *plan, mp_thrift thrift);
void mp_plan_free(mp_plan *plan);

/* NULL if the plan has not met that fork. */
mp_planned_fork *mp_plan_fork(const mp_plan *plan, uint64_t stream_id, uint64_t token);

#endif
