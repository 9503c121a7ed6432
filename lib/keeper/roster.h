/* What only the keeper knows of a run, which it stores in each file so that a reader can tell what
 * that misses: that there are other files, and which programs were not recorded or hide blocks.
 *
 * A file lists only the streams that began just before and after its own. That is enough to notice
 * any missing file, and does not grow with the run. */
#ifndef MP_KEEPER_ROSTER_H
#define MP_KEEPER_ROSTER_H

#include "lib/base/map.h"
#include "lib/keeper/append.h"
#include "lib/keeper/notes.h"
#include "libfmt/roster.h"

/* Starts zeroed. */
typedef struct {
    mp_roster streams; /* in the order in which they began */
    mp_map position_of_stream;
    notes omissions;   /* that no stream holds */
    size_t unrecorded; /* processes that tried, and could not be recorded */
    int unrecorded_errno;
    notes *to_say; /* takes all that the user is to be told */
} run_roster;

void roster_enter(run_roster *roster, mp_member member);
void roster_end(run_roster *roster, uint64_t stream, uint64_t time);

void roster_omit(run_roster *roster, const char *text);
void roster_count_unrecorded(run_roster *roster, size_t count, uint32_t error);

/* Empty if every process that tried was recorded. */
typedef struct {
    char text[160];
} roster_sentence;
roster_sentence roster_describe_unrecorded(const run_roster *roster);

addition roster_addition(run_roster *roster, rights least);
void roster_append(run_roster *roster, const outcome *file, uint64_t max_size);

void roster_free(run_roster *roster);

#endif
