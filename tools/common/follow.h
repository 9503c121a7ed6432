/* Reads captures again as they grow, with the files that their runs add. */
#ifndef MP_TOOLS_FOLLOW_H
#define MP_TOOLS_FOLLOW_H

#include "lib/base/vector.h"
#include "lib/tail/recover.h"

#include <mp/reader.h>

typedef struct {
    char *path;
    uint64_t size, origin;
    bool named, foreign; /* on the command line; of another run */
    bool unsealed;       /* when it was last read, with its tail in this condition: */
    mp_tail_condition tail;
} followed_file;

/* Starts zeroed. */
typedef struct {
    MP_VECTOR(followed_file) files;
    uint64_t round_began;
    bool unread; /* a change was seen after the latest round had read its files */
    bool out_of_memory;

    /* Of the latest round. */
    bool running;         /* more may come */
    uint64_t latest;      /* the time of its last record */
    uint32_t resting_pid; /* if only a process between two of its files keeps the run going */
} follower;

/* These return EXIT_DONE, or say what is wrong and return the exit code. */
int follow_begin(follower *f, char *const *names, size_t count);

/* Waits until there is something new, and gives a started reader of all that is there. Streams
 * that are still being written have no end in it. The reader is NULL if standard output has been
 * closed. The caller frees it. */
int follow_next(follower *f, mp_reader **reader);

void follow_end(follower *f);

#endif
