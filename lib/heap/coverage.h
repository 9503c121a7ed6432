/* The one verdict on what a set of captures is known to miss. A report's Capture line, its budgets,
 * --strict and mprun's closing line all follow from it.
 *
 * A loss is of events that were to be written. An omission is memory that was never recorded, or
 * whose file is not among the inputs, and it makes the capture partial. What the user left out on
 * purpose is neither. */
#ifndef MP_HEAP_COVERAGE_H
#define MP_HEAP_COVERAGE_H

#include "lib/heap/replay/replay.h"
#include "libfmt/roster.h"

typedef struct {
    const char *text; /* a sentence */
    uint32_t kind;    /* as of a note */
    bool noted;       /* by the recorder, which has told its user too */
} mp_omission;

enum { MP_OMISSIONS_LISTED = 8 };

/* Starts zeroed. */
typedef struct {
    bool cut;     /* the end of a stream or file is lost */
    bool damaged; /* something else is */
    bool repaired, healed;
    bool misses_blocks;    /* some calls of a process that is there */
    bool misses_processes; /* so RSS is not known either */
    mp_omission omissions[MP_OMISSIONS_LISTED];
    size_t omission_count;
    bool has_more_omissions;
    mp_arena texts;
    bool failed; /* there was no memory */
} mp_coverage;

/* These add to the verdict, and fail with MP_NOMEM or as the reader does. `counted` has a member
 * for each stream, or is NULL for the whole run. `unnamed` lists streams that were found in other
 * files than the inputs, and may be NULL. */
mp_status mp_coverage_of_files(mp_coverage *coverage, mp_reader *reader, const bool *counted,
                               const mp_roster *unnamed);
mp_status mp_coverage_of_replay(mp_coverage *coverage, mp_reader *reader, const mp_replay *replay);

/* For what only the caller knows. */
void mp_coverage_omit(mp_coverage *coverage, uint32_t kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For a copy whose streams get new ids, and so would lose the evidence: writes the omissions of the
 * files as notes. If `private`, they say no more than that there were some. */
mp_status mp_coverage_pass_on(mp_reader *reader, const bool *counted, bool private,
                              mp_writer *writer);

void mp_coverage_free(mp_coverage *coverage);

static inline bool mp_coverage_is_lossy(const mp_coverage *coverage)
{
    return coverage->cut || coverage->damaged;
}

static inline bool mp_coverage_is_partial(const mp_coverage *coverage)
{
    return coverage->misses_blocks || coverage->misses_processes;
}

#endif
