/* What a started reader holds and what it lacks, as mpcheck and mprepair tell it. */
#ifndef MP_DIAGNOSE_CONTENTS_H
#define MP_DIAGNOSE_CONTENTS_H

#include "libfmt/times.h"

enum { LOSSES_LISTED = 5 };

typedef struct {
    size_t stream;
    unsigned kind; /* of gap; 0 where the writer gave up */
    uint64_t time, span, events;
    bool timed;
} mp_listed_loss;

typedef struct {
    uint64_t events, processes, nanoseconds;
    uint64_t loss_count, lost_events; /* the latter leaves out losses of unknown size */
    mp_listed_loss losses[LOSSES_LISTED];
    bool has_gap_in_records, has_gap_from_writer;
    uint64_t compacted_until; /* a time, or 0 */
    bool misses_streams;
    uint64_t missing_streams;
} mp_contents;

/* Told when slow work begins, such as "replaying" a file, and with a NULL verb when it ends. */
typedef void mp_phase_listener(const char *verb, const char *subject);

/* Without `decode`, gaps have no times, and those that the writer recorded are not found. */
mp_status mp_contents_survey(mp_reader *reader, bool decode, mp_phase_listener *phase,
                             mp_contents *found);

bool mp_contents_lack_something(const mp_contents *found);

typedef struct {
    char text[MP_TIME_TEXT_SIZE + 8];
} mp_phrase;

mp_phrase mp_contents_time(const mp_reader *reader, uint64_t time);    /* 12.500 s */
mp_phrase mp_contents_process(const mp_reader *reader, size_t stream); /* process 812 */
mp_phrase mp_contents_events(uint64_t count);                          /* 1,200 events */

#endif
