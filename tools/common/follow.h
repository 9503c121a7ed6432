/* Keeps a reader up to date with captures as they grow, with the files that their runs add. */
#ifndef MP_TOOLS_FOLLOW_H
#define MP_TOOLS_FOLLOW_H

#include "lib/base/vector.h"
#include "lib/tail/recover.h"

#include <mp/reader.h>

typedef struct {
    char *path;
    uint64_t size, origin;
    size_t input_plus_one; /* in the reader, or 0 */
    bool named, foreign;   /* on the command line; of another run */
    bool unsealed;         /* when it was last read, with its tail in this condition: */
    mp_tail_condition tail;
} followed_file;

/* Starts zeroed. */
typedef struct {
    MP_VECTOR(followed_file) files;
    mp_reader *reader;
    uint64_t round_began;
    uint64_t clock_lead; /* how far the writers' clocks have been seen ahead of ours */
    bool due;            /* the next round comes at once, whether or not anything is new */
    bool unread;         /* a change was seen after the latest round had read its files */
    bool out_of_memory;
    bool waits; /* the caller sets this to get a round also when only `settled` moves */

    /* Of the latest round. */
    bool running;      /* more may come */
    uint64_t latest;   /* the time of its last record */
    uint64_t settled;  /* events up to this time should all have come; at most `latest` */
    bool fresh;        /* the reader was made in this round */
    bool must_restart; /* the reader has lost what it had read of a file, or the caller says so */
    uint32_t resting_pid; /* if only a process between two of its files keeps the run going */
} follower;

/* These return EXIT_DONE, or say what is wrong and return the exit code. */
int follow_begin(follower *f, char *const *names, size_t count);

/* Waits until there is something new, and brings `reader` up to date. That is NULL if standard
 * output has been closed. */
int follow_next(follower *f, mp_reader **reader);

/* Frees the reader. The next round reads the files from their start, `at_once` or when one changes.
 */
void follow_restart(follower *f, bool at_once);

void follow_end(follower *f);

#endif
