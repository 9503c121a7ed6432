/* Finds the moment that a report of resident memory is about, and each process's picture then.
 *
 * Nothing is copied at a new highest moment. It only raises a serial number, and a process whose
 * picture is about to be replaced under a new number first sets the old one aside. */
#ifndef MP_LIBREPORT_RESIDENT_SURVEY_H
#define MP_LIBREPORT_RESIDENT_SURVEY_H

#include "libreport/replay/replay.h"
#include "libreport/resident/picture.h"

typedef struct {
    mp_picture picture;
    uint64_t rss, hugetlb, pss; /* as the scan read them */
} mp_snapshot;

typedef struct {
    mp_scans scans;
    mp_snapshot latest, aside;
    uint64_t serial;
    uint64_t rss, hugetlb, pss, rss_peak; /* the latest readings */
    size_t family;                        /* the first process of those that forks connect */
    uint64_t family_shared;               /* scratch */
    bool running;
} mp_surveyed;

typedef struct {
    const mp_reader *reader;
    const mp_replay *replay; /* only for its numbering of processes */
    uint64_t from;           /* before this time the moment is the latest, and then the highest */
    mp_surveyed *processes;
    size_t process_count, running;
    MP_VECTOR(size_t) pictured; /* the running processes that have had a scan */
    uint64_t serial, level;
    uint64_t time;    /* of the moment */
    size_t unscanned; /* processes that ran then, but had had no scan */
} mp_survey;

/* These give false if there is no memory. Whatever they give, call mp_survey_free. */
bool mp_survey_begin(mp_survey *survey, const mp_reader *reader, const mp_replay *replay,
                     uint64_t from);
bool mp_survey_take(mp_survey *survey, size_t stream, const mp_event *event);
void mp_survey_free(mp_survey *survey);

/* NULL if the process had no picture at the moment. */
const mp_snapshot *mp_survey_snapshot(const mp_survey *survey, size_t process);

#endif
