/* Tells whether a series of readings keeps rising. docs/growth.md gives the rules and their rates.
 */
#ifndef MP_REPORT_VIEWS_TREND_H
#define MP_REPORT_VIEWS_TREND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MP_MOST_READINGS = 220, MP_FEWEST_READINGS = 20 };

typedef struct {
    size_t count;
    double values[MP_MOST_READINGS];
    double variances[MP_MOST_READINGS]; /* from sampling */
} mp_series;

/* A rise in many steps counts at any size. One in a few steps must reach `material`. */
bool mp_trend_rises(const mp_series *series, double material);

/* Whether the series of one process is that of an array which is reallocated as it fills. With
 * `late`, the array may be older than the series. */
bool mp_trend_doubles(const mp_series *series, double material, bool late);

enum { MP_EIGHTHS = 8 };

/* What is live at the end of a series. */
typedef struct {
    double from_eighth[MP_EIGHTHS]; /* by when it was allocated */
    double variance;                /* of the second to the sixth of those */
    /* What is left from the second to the fourth, after six eighths and at the end. */
    double old_before, old_after;
    uint32_t generations; /* a bit for each in those eighths of which something is left */
    int span;             /* how many of them a steady leak is sure to fill */
} mp_survivors;

/* Whether blocks pile up for good, whatever else comes and goes beside them. */
bool mp_trend_accumulates(const mp_survivors *survivors, double least);

#endif
