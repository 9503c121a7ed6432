/* Memory is seldom a line plus independent noise: it wanders, saws and levels off, and a test of
 * significance takes each of those for a trend. So every rule here measures a rise against what
 * the same series has been seen to give back, and looks for it in the last part of the series. */
#include "lib/report/views/trend.h"

#include "lib/base/vector.h"

#include <math.h>

enum {
    GAIN_PER_FALL = 10,
    MANY_RISES = 10,
    FEW_RISES = 5,
    MANY_GENERATIONS = 6,
    FEWEST_GENERATIONS = 4,
};

static const double SAMPLING_ERRORS = 3;

/* The lowest of each run of readings, which is free of blocks that come and go within a run. */
static mp_series floors_of(const mp_series *series, size_t wanted)
{
    mp_series floors = {.count = wanted < series->count ? wanted : series->count};
    for (size_t i = 0, at = 0; i < floors.count; i++) {
        size_t lowest = at;
        for (; at < (i + 1) * series->count / floors.count; at++)
            if (series->values[at] < series->values[lowest])
                lowest = at;
        floors.values[i] = series->values[lowest];
        floors.variances[i] = series->variances[lowest];
    }
    return floors;
}

static size_t after_quarters(const mp_series *series, size_t quarters)
{
    return (series->count - 1) * quarters / 4;
}

static double gain_in_quarter(const mp_series *series, size_t quarter)
{
    return series->values[after_quarters(series, quarter)] -
           series->values[after_quarters(series, quarter - 1)];
}

typedef struct {
    double gain, deepest_fall;
    size_t new_highs;
} stretch;

static stretch stretch_from(const mp_series *series, size_t first)
{
    stretch found = {.gain = series->values[series->count - 1] - series->values[first]};
    double high = series->values[first];
    for (size_t i = first + 1; i < series->count; i++) {
        found.new_highs += series->values[i] > high;
        high = fmax(high, series->values[i]);
        found.deepest_fall = fmax(found.deepest_fall, high - series->values[i]);
    }
    return found;
}

/* A few samples may all happen to be allocated and none freed. Those that were there all along
 * cancel out, so the variance is of those that came or went. */
static bool exceeds_sampling(const mp_series *series, size_t first)
{
    size_t last = series->count - 1;
    double moved = 0;
    for (size_t i = first; i < last; i++)
        moved += fabs(series->variances[i + 1] - series->variances[i]);
    double variance = fmin(moved, fabs(series->variances[first] + series->variances[last]));
    return series->values[last] - series->values[first] >= SAMPLING_ERRORS * sqrt(variance);
}

/* How many steps the middle of the gain since `first` took: few, if it came in one burst. */
static size_t steps_of_gain(const mp_series *series, size_t first)
{
    double low = series->values[first], gain = series->values[series->count - 1] - low;
    size_t steps = 0;
    for (size_t i = first; i < series->count; i++)
        steps += series->values[i] > low + 0.1 * gain && series->values[i] < low + 0.9 * gain;
    return steps;
}

/* It gives next to nothing back, and is not levelling off. */
static bool climbs(const mp_series *series, double material)
{
    size_t quarter = after_quarters(series, 1), middle = after_quarters(series, 2);
    stretch most = stretch_from(series, quarter), half = stretch_from(series, middle);
    double second = gain_in_quarter(series, 2), third = gain_in_quarter(series, 3);
    double fourth = gain_in_quarter(series, 4);
    if (half.gain <= GAIN_PER_FALL * most.deepest_fall || fourth <= most.deepest_fall ||
        !exceeds_sampling(series, quarter) || steps_of_gain(series, quarter) < series->count / 8)
        return false;
    bool often = half.new_highs >= MANY_RISES || half.new_highs >= series->count - middle - 1;
    /* Warm-up can reach into the second quarter, so a frequent rise need not match that one. */
    if (often && fourth >= 0.6 * third)
        return true;
    if (often)
        return half.gain >= 0.6 * second && fourth >= 0.1 * third;
    /* A few rises are told from the records of a high-water mark by their share of the level. */
    return most.new_highs >= FEW_RISES && most.gain >= material && half.gain >= 0.4 * second &&
           half.gain >= 0.25 * series->values[series->count - 1] &&
           stretch_from(series, 0).deepest_fall * GAIN_PER_FALL < half.gain;
}

typedef struct {
    double gain;   /* along the line of least squares */
    double spread; /* from the lowest reading to the highest, about that line */
    double drift;  /* the standard deviation of the gain, if the steps were a random walk's */
    double cycles; /* how often the readings crossed that spread, in effect */
} line_fit;

static line_fit fit_between(const mp_series *series, size_t first, size_t last)
{
    const double *values = series->values + first;
    size_t count = last + 1 - first;
    double centre = (double)(count - 1) / 2, moment = 0, inertia = 0;
    for (size_t i = 0; i < count; i++) {
        moment += ((double)i - centre) * (values[i] - values[0]);
        inertia += ((double)i - centre) * ((double)i - centre);
    }
    double slope = moment / inertia, low = 0, high = 0, travel = 0, previous = 0;
    for (size_t i = 1; i < count; i++) {
        double off = values[i] - values[0] - slope * (double)i;
        low = fmin(low, off);
        high = fmax(high, off);
        travel += (off - previous) * (off - previous);
        previous = off;
    }
    double spread = high - low;
    return (line_fit){slope * (double)(count - 1), spread, sqrt(travel),
                      spread > 0 ? travel / (spread * spread) : 0};
}

/* Its slope is more than a random walk with such steps would have. Or its noise has come and gone
 * too often for one: the more often, the less of a slope it can feign. */
static bool outgrows_noise(const mp_series *series, size_t quarters, double material)
{
    size_t first = after_quarters(series, quarters), last = series->count - 1;
    line_fit fit = fit_between(series, first, last);
    if (fit.gain < material || !exceeds_sampling(series, first) ||
        steps_of_gain(series, first) < series->count / 8)
        return false;
    double fall = stretch_from(series, after_quarters(series, 1)).deepest_fall;
    bool drifts = fit.gain > (4 + 20 / (double)(last - first)) * fit.drift && fit.gain > 1.5 * fall;
    if (fall == 0 || (!drifts && (fit.cycles < 2 || fit.gain * fit.cycles < 9 * fit.spread)))
        return false;
    /* The end must bear out a slope that began earlier, as far as noise lets it show. */
    line_fit end = fit_between(series, after_quarters(series, 3), last);
    if (end.gain + 1.5 * end.drift < 0.7 * fit.gain / (double)(4 - quarters))
        return false;
    return fit_between(series, after_quarters(series, 2), last).gain >= fit.gain * 0.4;
}

/* At an even pace, each wait is longer than the one before by the factor by which the array grows,
 * and the next step is not overdue. */
bool mp_trend_doubles(const mp_series *series, double material, bool late)
{
    size_t steps[3] = {0}, found = 0, last = series->count - 1;
    for (size_t i = last; i > 0 && found < 3; i--) {
        double before = series->values[i - 1], after = series->values[i];
        if (after < before || (after > before && after < 1.2 * before))
            return false;
        if (after > before)
            steps[found++] = i;
    }
    if (found < (late ? 2U : 3U) || series->values[last] < material || !exceeds_sampling(series, 0))
        return false;
    double factor = series->values[last] / series->values[steps[0] - 1];
    double wait = (double)(steps[0] - steps[1]), due = factor * (double)(steps[1] - steps[2]);
    if (found == 3 && wait > 1.3 * due)
        return false;
    return factor < 4.5 && wait > 0.75 * due && wait * 10 > (double)last &&
           (double)(last - steps[0]) < 1.1 * factor * wait;
}

bool mp_trend_rises(const mp_series *series, double material)
{
    mp_series fine = floors_of(series, 50);
    if (climbs(series, material) || climbs(&fine, INFINITY))
        return true;
    for (size_t quarters = 1; quarters <= 2; quarters++)
        if (outgrows_noise(series, quarters, material) || outgrows_noise(&fine, quarters, material))
            return true;
    return false;
}

/* The last two eighths hold young blocks too, so they can only tell that a leak has stopped. */
bool mp_trend_accumulates(const mp_survivors *survivors, double least)
{
    const double *from = survivors->from_eighth;
    double total = from[1] + from[2] + from[3] + from[4] + from[5];
    int needed = MP_LOWER(MP_HIGHER(survivors->span, FEWEST_GENERATIONS), MANY_GENERATIONS);
    if (total <= least || __builtin_popcount(survivors->generations) < needed ||
        total < SAMPLING_ERRORS * sqrt(survivors->variance) ||
        survivors->old_after < 0.85 * survivors->old_before ||
        from[4] + from[5] < 0.5 * (from[1] + from[2]) ||
        from[1] + from[2] < 0.3 * (from[4] + from[5]))
        return false;
    for (size_t i = 2; i < MP_EIGHTHS; i++)
        if (from[i - 1] + from[i] < total / 6)
            return false;
    return true;
}
