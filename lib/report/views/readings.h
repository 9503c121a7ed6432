/* What each site held at even steps through the range, and the part of each process's life that
 * lies between its start and its teardown. Only changes are kept, since most sites have one or two.
 *
 * The replay begins a generation every few readings, so a stack has several sites, each with the
 * blocks of one period. The first is their *head*, and has a log of their total too. */
#ifndef MP_REPORT_VIEWS_READINGS_H
#define MP_REPORT_VIEWS_READINGS_H

#include "lib/report/views/pass.h"
#include "lib/report/views/trend.h"

/* Readings this near to either end of the range are not watched. Those at multiples of it are on
 * the dot; the rest are early by a varying part of a step, or a cycle could beat against them. */
enum { MP_READINGS_MARGIN = MP_MOST_READINGS / 22 };

typedef struct {
    unsigned first, last; /* readings, both included */
} mp_watched;

typedef struct {
    mp_amount live;
    uint32_t reading, earlier; /* the site's change before this one, as an index plus 1, or 0 */
} mp_site_change;

typedef struct {
    uint32_t latest, latest_total; /* as `earlier` */
    uint32_t head, next;           /* the next site with that head, or 0 */
    uint32_t born;                 /* the reading at which it last ceased to be empty */
    uint64_t allocated_bytes, allocated_blocks;
} mp_site_log;

typedef struct {
    double live, allocated;          /* bytes; the latter since the previous reading */
    double blocks, new_blocks;       /* likewise */
    double older_frees, highest_rss; /* as in mp_late_start */
} mp_process_reading;

typedef struct {
    MP_VECTOR(mp_process_reading) readings; /* from `born` on, while it ran */
    unsigned born;
    mp_watched watched;
    bool testable; /* it was watched for enough readings */
    bool lasting;  /* and for at least half as many as any other */
} mp_process_log;

/* Zeroed at first. */
typedef struct {
    mp_pass *pass;
    MP_VECTOR(mp_site_change) changes;
    MP_VECTOR(mp_site_log) sites;
    mp_map heads;
    MP_VECTOR(mp_process_log) processes;
    uint64_t start, end, times[MP_MOST_READINGS];
    double
        imports[MP_MOST_READINGS]; /* blocks that start-up allocated since the previous reading */
    double work[MP_MOST_READINGS]; /* and all other blocks */
    bool busy[MP_MOST_READINGS];
    mp_watched watched; /* of the lasting processes together */
} mp_readings;

/* Replays the whole range, which leaves the ledger without its peak, and reads between two times.
 * False after a failure. */
bool mp_readings_take(mp_readings *readings, mp_pass *pass, uint64_t start, uint64_t end);
void mp_readings_free(mp_readings *readings);

/* Gives the pass a replay that has not run yet. */
void mp_readings_rewind(mp_pass *pass);

/* What a site held at a reading, and what all those of a head did. */
mp_amount mp_readings_live(const mp_readings *readings, uint32_t site, unsigned reading);
mp_amount mp_readings_total(const mp_readings *readings, uint32_t head, unsigned reading);
const mp_process_log *mp_readings_process_of(const mp_readings *readings, uint32_t site);

static inline const mp_process_reading *mp_process_log_at(const mp_process_log *log,
                                                          unsigned reading)
{
    return &log->readings.items[reading - log->born];
}

/* Bytes, or blocks if the query ranks by those. */
double mp_readings_value(const mp_readings *readings, mp_amount amount);

/* Adds a head's total to a series of all readings. It holds still once its process is no longer
 * watched. */
void mp_readings_add(const mp_readings *readings, uint32_t head, mp_series *sum);

/* The readings by which a trend is judged. */
typedef struct {
    unsigned readings[MP_MOST_READINGS], count;
} mp_timescale;

/* Gives all that are watched, and then the busy ones if those are fewer, but enough. Returns the
 * number of scales. */
size_t mp_readings_scales(const mp_readings *readings, mp_watched watched, mp_timescale scales[2]);

/* Adds what a head's sites still hold at the end of a scale, by when they allocated it. */
void mp_readings_add_survivors(const mp_readings *readings, uint32_t head,
                               const mp_timescale *scale, mp_survivors *sum);

#endif
