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

enum { MP_MOST_SLICES = 160, MP_MOST_LAYERS = 7 };

/* The allocations of one thread with one named stack. */
typedef struct {
    uint32_t thread, stack;
} mp_history_cell;

typedef struct {
    uint64_t bytes, blocks; /* changes, in two's complement */
    uint32_t cell;
    uint8_t layer, born, slice;
} mp_history_step;

typedef struct {
    const char *name;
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
    bool resident_is_estimate;
    bool knows_processes, knows_threads;
    bool filtered, bounded_start, bounded_end; /* by the query */
    /* How the page opens. */
    const char *by;
    bool inverted;
};

#endif
