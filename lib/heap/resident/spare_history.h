/* Follows how far the allocators' pages in RAM exceed the live blocks, and finds where that lasts.
 *
 * It is cheap and rough: it takes the pages from each process's latest scan, and looks only at the
 * largest blocks. An account of the moment that it finds has the last word. */
#ifndef MP_HEAP_RESIDENT_SPARE_HISTORY_H
#define MP_HEAP_RESIDENT_SPARE_HISTORY_H

#include "lib/heap/resident/survey.h"

/* About so many are taken of a run. */
enum { MP_SPARE_READINGS = 480 };

typedef struct {
    uint64_t time, live, spare;
    bool is_scanned; /* a process that ran then had had a scan */
} mp_spare_reading;

typedef struct mp_heap_pages mp_heap_pages;

/* Zeroed at first. */
typedef struct {
    MP_VECTOR(mp_spare_reading) readings;
    mp_heap_pages *processes;
    bool is_joined; /* set it if another rider joins the territories at each scan */
} mp_spare_history;

/* Call it at even steps, when the replay and its survey have taken the events of `time`. The replay
 * must have the option `territory`. False if there is no memory. */
bool mp_spare_history_read(mp_spare_history *history, mp_replay *replay, const mp_survey *survey,
                           uint64_t time);
void mp_spare_history_free(mp_spare_history *history);

/* A spell is a stretch of time in which the heap is not falling, as it does in a teardown. */
typedef struct {
    mp_spare_reading worst; /* amid the last spell with about the most spare memory; or zeros */
    uint64_t far_time;      /* the length of all in which the pages are far above the blocks */
} mp_spare_spells;

mp_spare_spells mp_spare_history_spells(const mp_spare_history *history);

#endif
