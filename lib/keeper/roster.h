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
    mp_notes omissions; /* that no stream holds */
    size_t unrecorded;  /* processes that tried, and could not be recorded */
    int unrecorded_errno;
    mp_run_status status; /* only for a run that outlives its command; else its id is 0 */
    mp_notes *to_say;     /* takes all that the user is to be told */
} mp_run_roster;

void mp_run_roster_enter(mp_run_roster *roster, mp_member member);
void mp_run_roster_end(mp_run_roster *roster, uint64_t stream, uint64_t time);

void mp_run_roster_omit(mp_run_roster *roster, const char *text);
void mp_run_roster_count_unrecorded(mp_run_roster *roster, size_t count, uint32_t error);

/* Empty if every process that tried was recorded. */
typedef struct {
    char text[160];
} mp_run_roster_sentence;
mp_run_roster_sentence mp_run_roster_describe_unrecorded(const mp_run_roster *roster);

mp_addition mp_run_roster_addition(mp_run_roster *roster, mp_rights least);
void mp_run_roster_append(mp_run_roster *roster, const mp_outcome *file,
                          const mp_settings *settings);

void mp_run_roster_free(mp_run_roster *roster);

#endif
