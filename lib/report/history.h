/* What the HTML page needs beyond a report: every measure, for every thread and stack, through
 * time.
 *
 * Time is cut into slices, and a layer holds one measure as its changes from slice to slice. For
 * the slices from A to B, a cell's amount is the sum of its steps:
 *   - in a layer with levels, those up to the first of these slices with the highest level;
 *   - in any other, those up to B that were born in A or later. */
#ifndef MP_REPORT_HISTORY_H
#define MP_REPORT_HISTORY_H

#include "lib/base/vector.h"

/* The highest values from this time to the next point's. */
typedef struct {
    uint64_t time, bytes, rss;
} mp_point;

enum { MP_MOST_SLICES = 160, MP_MOST_LAYERS = 13, MP_MOST_ANSWERS = 3 };

/* The causes of RSS, as far as a chart tells them apart. page/chart.js has them in this order. */
typedef enum {
    MP_BAND_PROFILER,
    MP_BAND_STATIC, /* and stacks */
    MP_BAND_FILES,
    MP_BAND_SHARED,
    MP_BAND_ANONYMOUS,
    MP_BAND_BLOCKS,
    MP_BAND_SPARE, /* whatever else is in the allocator's memory */
    MP_BAND_REMAINDER,
    MP_BANDS
} mp_band;

typedef MP_VECTOR(const char *) mp_sentences;

/* The arguments that a report was asked for with, each quoted for a shell. */
typedef struct {
    mp_sentences filters;  /* the options that change what counts, or who is blamed */
    mp_sentences question; /* those that choose the times and the measure */
    mp_sentences inputs;
} mp_wording;

/* The allocations of one thread with one named stack. */
typedef struct {
    uint32_t thread, stack;
    bool unseen; /* or else its memory that no hook saw */
} mp_history_cell;

typedef struct {
    uint64_t bytes, blocks; /* changes, in two's complement */
    double variance;
    uint32_t cell;
    uint8_t layer, born, slice;
} mp_history_step;

typedef struct {
    const char *name; /* NULL if it is not in use */
    bool has_levels;
    uint64_t levels[MP_MOST_SLICES], times[MP_MOST_SLICES]; /* each slice's highest, and when */
} mp_layer;

typedef struct {
    const char *label;
    uint32_t process;
} mp_history_thread;

/* Its texts belong to the report. */
struct mp_history {
    uint64_t start, slice_length; /* both 0 where there is one slice, which stands for no time */
    unsigned slices, points_in_slice;
    unsigned one_block; /* what a step's blocks are for a whole block */
    MP_VECTOR(mp_point) points;
    mp_layer layers[MP_MOST_LAYERS];
    unsigned layer_count;
    MP_VECTOR(const char *) processes;
    MP_VECTOR(mp_history_thread) threads;
    MP_VECTOR(mp_history_cell) cells;
    MP_VECTOR(mp_history_step) steps;
    /* The layer "resident" is the report's highest scan. The layer "scans" has the highest of each
     * slice whose level is not 0. These notices say nothing of the other layers. */
    const char *resident_notices, *scan_notices[MP_MOST_SLICES];
    uint64_t bands[MP_MOST_SLICES][MP_BANDS]; /* of those scans */
    bool has_scans, resident_is_estimate;
    unsigned first_search;     /* the slice by whose end one for lost blocks had ended */
    struct mp_report *answers; /* of other views */
    size_t answer_count;
    mp_wording wording; /* the query's */
    bool knows_processes, knows_threads;
    bool bounded_start, bounded_end; /* by the query */
    /* How the page opens. */
    const char *by;
    bool inverted;
};

#endif
