/* The tail beside a capture, and whether it has anything to add. Nothing here writes to it. */
#ifndef MP_DIAGNOSE_TAIL_SEARCH_H
#define MP_DIAGNOSE_TAIL_SEARCH_H

#include "lib/base/vector.h"
#include "lib/tail/recover.h"

#include <limits.h>
#include <mp/reader.h>

typedef enum {
    TAIL_NONE,
    TAIL_UNUSABLE,
    TAIL_FOREIGN, /* of another capture */
    TAIL_STALE,   /* the capture has the stream's own end */
    TAIL_LIVE,
    TAIL_ORPHANED /* the one kind that repair folds in */
} tail_state;

typedef struct {
    tail_state state;
    char path[PATH_MAX];   /* FILE.tail */
    char target[PATH_MAX]; /* what that points to, or the same */
    mp_tail_facts facts;
} tail_file;

/* Where the FILE.tail of this capture is; "" if nowhere. A capture that was compressed, or is
 * named by a link, has its tail under its first name. */
void tail_locate(const char *capture, char path[PATH_MAX]);

/* The reader need not be started. */
void tail_assess(const mp_reader *reader, size_t input, tail_file *tail);

/* For a tail that is there but is not folded in: the reason, as in "is stale". */
const char *tail_objection(const tail_file *tail);

/* Appends the tail's records. The caller frees records->items, also after a failure. */
mp_error tail_load(const tail_file *tail, mp_buffer *records);

/* How many events an orphaned tail has that a started reader lacks. */
mp_error tail_count_news(const mp_reader *reader, const tail_file *tail, uint64_t *events);

/* Whether names[index] is a tail, such as a glob catches beside its capture. */
bool tail_is_named(char *const *names, size_t count, size_t index);

#endif
