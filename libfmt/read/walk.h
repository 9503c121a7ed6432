/* Goes through the records of a stream that are kept, in order (format.md, 8.2). */
#ifndef MP_LIBFMT_READ_WALK_H
#define MP_LIBFMT_READ_WALK_H

#include "libfmt/read/fetch.h"

/* Start it with only the first four members set. A copy is a bookmark. */
typedef struct {
    mp_catalog_entry *stream;
    /* Records that are of none of these types, or end before this time, may be passed over unread.
     * One that follows a gap never is. */
    unsigned types;
    uint64_t from;
    size_t ahead; /* how much more each read takes */

    mp_position next; /* after the last record kept */
    bool has_record, ended, passed_folded;
    uint64_t candidate; /* the lowest number not yet kept or dropped */
    uint64_t plan;
    size_t claim;
} mp_walk;

typedef struct {
    mp_place place;
    bool after_gap;
    uint64_t gap_start, lost_events;
} mp_kept_record;

/* MP_END after the last record. May give MP_AGAIN, after which a bookmark is still good. */
mp_status mp_walk_next(mp_reader *reader, mp_walk *walk, mp_kept_record *step);

#endif
