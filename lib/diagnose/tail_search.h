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
    TAIL_ORPHANED /* the one kind that repair takes events from */
} mp_found_tail_state;

typedef struct {
    mp_found_tail_state state;
    char path[PATH_MAX];   /* FILE.tail */
    char target[PATH_MAX]; /* what that points to, or the same */
    mp_tail_facts facts;
} mp_found_tail;

/* Where the FILE.tail of this capture is; "" if nowhere. A capture that was compressed, or is
 * named by a link, has its tail under its first name. */
void mp_tail_locate(const char *capture, char path[PATH_MAX]);

/* The reader need not be started. */
void mp_tail_assess(const mp_reader *reader, size_t input, mp_found_tail *tail);

/* For a tail that is there but is not used: the reason, as in "is stale". */
const char *mp_tail_objection(const mp_found_tail *tail);

/* Appends the tail's records. The caller frees records->items, also after a failure. */
mp_error mp_tail_load(const mp_found_tail *tail, mp_buffer *records);

/* How many events an orphaned tail has that a started reader lacks. */
mp_error mp_tail_count_new_events(const mp_reader *reader, const mp_found_tail *tail,
                                  uint64_t *events);

/* Whether names[index] is a tail, such as a glob catches beside its capture. */
bool mp_name_is_tail(char *const *names, size_t count, size_t index);

#endif
