/* What a started reader holds and what it lacks, as mpcheck and mprepair tell it. */
#ifndef MP_DIAGNOSE_CONTENTS_H
#define MP_DIAGNOSE_CONTENTS_H

#include "libfmt/times.h"

#include <stdio.h>

enum { LOSSES_LISTED = 5 };

typedef struct {
    size_t stream;
    unsigned kind; /* of gap; 0 where the writer gave up */
    uint64_t time, span, events;
    bool timed;
} loss;

typedef struct {
    uint64_t events, processes, nanoseconds;
    uint64_t loss_count, lost_events; /* the latter leaves out losses of unknown size */
    loss losses[LOSSES_LISTED];
    bool has_gap_in_records, has_gap_from_writer;
    bool misses_streams;
    uint64_t missing_streams;
} contents;

/* Without `decode`, gaps have no times, and those that the writer recorded are not found. */
mp_status contents_survey(mp_reader *reader, bool decode, contents *found);

bool contents_lack_something(const contents *found);

/* Prints "1,200 events over 0.599 s in 1 process". */
void contents_print_amount(FILE *out, const contents *found);

/* Prints a "lost" line for each of the first losses. */
void contents_print_losses(FILE *out, const mp_reader *reader, const contents *found);

/* Prints an indented line under a label, with the text escaped. */
void contents_print_line(FILE *out, const char *label, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void contents_print_label(FILE *out, const char *label);

typedef struct {
    char text[MP_TIME_TEXT_SIZE + 8];
} phrase;

phrase contents_time(const mp_reader *reader, uint64_t time);    /* 12.500 s */
phrase contents_process(const mp_reader *reader, size_t stream); /* process 812 */
phrase contents_events(uint64_t count);                          /* 1,200 events */

#endif
