/* What a report is asked: of which runs and times, with which filters and budgets. */
#ifndef MP_REPORT_VIEWS_QUERY_H
#define MP_REPORT_VIEWS_QUERY_H

#include "lib/base/ids.h"
#include "lib/heap/replay/ledger.h"
#include "lib/report/model.h"
#include "lib/symbols/suppressor.h"
#include "libfmt/roster.h"

typedef enum {
    MP_MEASURE_PEAK,
    MP_MEASURE_LEAKED,
    MP_MEASURE_LIVE,
    MP_MEASURE_ALLOCATED,
    MP_MEASURE_TEMPORARY,
    MP_MEASURE_RESIDENT,
    /* The parts of the leaks, in the order of mp_leak_part. Users can name only the first. */
    MP_MEASURE_LOST,
    MP_MEASURE_POSSIBLY_LOST,
    MP_MEASURE_REACHABLE,
    MP_MEASURE_UNSEARCHED
} mp_measure;

typedef enum {
    MP_BY_LINE,
    MP_BY_FUNCTION,
    MP_BY_MODULE,
    MP_BY_STACK,
    MP_BY_PROCESS,
    MP_BY_THREAD,
    MP_GROUPINGS
} mp_grouping;

typedef enum {
    MP_BUDGET_PEAK,
    MP_BUDGET_LEAKED,
    MP_BUDGET_ALLOCATIONS,
    MP_BUDGET_RSS,
    MP_BUDGET_LOST,
    MP_BUDGETS
} mp_budget;

/* What becomes of memory that no hook saw. */
typedef enum {
    MP_UNSEEN_IGNORED,
    MP_UNSEEN_APART, /* only its peak is given */
    MP_UNSEEN_ADDED  /* to the heap */
} mp_unseen_use;

/* The words for these values, as users type them. Each list ends in NULL. */
extern const char *const mp_measure_names[], *const mp_grouping_names[], *const mp_memory_names[];

/* One run, and the times asked about in it. */
typedef struct {
    mp_reader *reader; /* started */
    uint64_t from, to; /* 0 and UINT64_MAX leave a side open */
    uint64_t at[2];    /* from <= at < to */
    size_t at_count;
    mp_roster unnamed; /* the run's streams in files beside the reader's */
} mp_subject;

typedef struct {
    mp_subject subjects[2]; /* the second only when two runs are compared */
    size_t subject_count;
    mp_names *names;
    mp_memory memory;
    mp_unseen_use unseen;
    bool only_unseen;   /* its leaks are then what was in RAM at the end; otherwise it has none */
    mp_measure measure; /* MP_MEASURE_LIVE needs a time in `at` */
    mp_grouping by;
    bool by_count, inverted, whole_stacks;
    bool shows_source;  /* of the blamed lines */
    bool terse;         /* a summary for people, who have not asked for a number of rows */
    bool ignore_stacks; /* only totals are wanted */
    size_t top;         /* rows of a ranking; 0 for all */
    uint64_t interval;  /* of a timeline; 0 for a round one */
    double threshold;   /* the share below which a tree is pruned */
    /* Each list that is not empty must have a match. */
    mp_ids pids, tids;
    MP_VECTOR(const char *) functions; /* as in mp_function_matches */
    mp_suppressions suppressions;
    bool has_budget[MP_BUDGETS];
    uint64_t budget[MP_BUDGETS];
    bool allow_partial; /* budgets go by what was recorded, whatever that misses */
    bool strict;        /* the verdict covers the whole range, even if the view needs less */
    mp_wording wording;
} mp_query;

enum { MP_MOST_INTERVALS = 100000 };

typedef struct mp_pass mp_pass;

#endif
