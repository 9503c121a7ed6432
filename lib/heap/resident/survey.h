/* Finds the moment that a report of resident memory is about, and each process's picture then.
 *
 * Nothing is copied at a new highest moment. It only raises a serial number, and a process whose
 * picture is about to be replaced under a new number first sets the old one aside. */
#ifndef MP_HEAP_RESIDENT_SURVEY_H
#define MP_HEAP_RESIDENT_SURVEY_H

#include "lib/heap/replay/replay.h"
#include "lib/heap/resident/family.h"
#include "lib/heap/resident/picture.h"

typedef struct {
    mp_picture picture;
    uint64_t rss, hugetlb, pss; /* as the scan read them */
    uint64_t fork_time;         /* of the first fork since the scan began, or 0 */
} mp_snapshot;

typedef struct {
    mp_scans scans;
    mp_snapshot latest, aside;
    uint64_t serial;
    uint64_t rss, hugetlb, pss, rss_peak; /* the latest readings */
    size_t family;                        /* the first process of those that forks connect */
    mp_family_pages family_pages;         /* in that first process */
    size_t ending;                        /* likewise: how many of them are shutting down */
    size_t member;                        /* its number there */
    uint64_t fork_time;                   /* of its latest fork */
    bool running;
    bool shutting_down; /* its Python is, or it waits for its last search for lost blocks */
} mp_surveyed;

typedef struct {
    const mp_reader *reader;
    const mp_replay *replay; /* only for its numbering of processes */
    uint64_t from;           /* before this time the moment is the latest, and then the highest */
    mp_surveyed *processes;
    size_t process_count, running;
    size_t pictured;    /* how many running processes have had a scan */
    uint64_t level_now; /* of all families */
    uint64_t serial, level;
    uint64_t summed, highest_summed; /* the latest pictures, with shared pages in each */
    uint64_t time;                   /* of the moment */
    size_t unscanned;                /* processes that ran then, but had had no scan */
} mp_survey;

/* These give false if there is no memory. Whatever they give, call mp_survey_free. */
bool mp_survey_begin(mp_survey *survey, const mp_reader *reader, const mp_replay *replay,
                     uint64_t from);
bool mp_survey_take(mp_survey *survey, size_t stream, const mp_event *event);
void mp_survey_free(mp_survey *survey);

/* Copies the moment, for an account to work from; the copy takes no events. False if there is no
 * memory. Free the copy either way. */
bool mp_survey_copy_moment(const mp_survey *survey, mp_survey *copy);

/* The moment becomes the highest of the scans still to come. `level` is 0 until there is one. */
static inline void mp_survey_restart(mp_survey *survey, uint64_t from)
{
    survey->from = from;
    survey->level = 0;
}

/* NULL if the process had no picture at the moment. */
const mp_snapshot *mp_survey_snapshot(const mp_survey *survey, size_t process);

/* Whether pages that the scan found unshared may have been shared by the time given. */
static inline bool mp_snapshot_forked(const mp_snapshot *snapshot, uint64_t time)
{
    return snapshot->fork_time && snapshot->fork_time <= time;
}

#endif
