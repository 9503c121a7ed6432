/* Finds the sites whose memory keeps rising. */
#ifndef MP_REPORT_VIEWS_RISING_H
#define MP_REPORT_VIEWS_RISING_H

#include "lib/report/views/readings.h"

typedef enum {
    MP_COURSE_OTHER,
    MP_COURSE_RISES,
    MP_COURSE_REPLACES, /* it rises only by taking the place of blocks from before the capture */
} mp_course;

/* The head of sites that changed while their process was watched. */
typedef struct {
    uint64_t set; /* those that are being tested together have the same */
    uint32_t site, process, stack;
    mp_course course;
    mp_amount before, after; /* at the first and the last reading of that time */
} mp_mover;

typedef MP_VECTOR(mp_mover) mp_movers;

/* Leaves the movers in the order of their stacks. The caller frees them. */
void mp_rising_find(const mp_readings *readings, mp_movers *movers);

/* How many from `first` on are in its set. */
size_t mp_movers_in_set(const mp_movers *movers, size_t first);

#endif
