/* With --follow, remembers how much of each stream has been printed from earlier readers. */
#ifndef MP_TOOLS_MPCAT_BOOKMARKS_H
#define MP_TOOLS_MPCAT_BOOKMARKS_H

#include "lib/base/map.h"
#include "lib/base/vector.h"

#include <mp/reader.h>

typedef struct {
    uint64_t time, count; /* of the last event printed, and how many had that time */
    uint64_t passed;      /* of those, how many this reader has given again */
    uint64_t events, end; /* the stream's count and ending time then */
} stream_mark;

/* Starts zeroed. */
typedef struct {
    mp_map ids;
    MP_VECTOR(stream_mark) marks;
    MP_VECTOR(size_t) places; /* in `marks`, of each of this reader's streams */
} bookmarks;

/* Takes up a new reader. Clears `wanted` for streams with nothing new, and raises *from to where
 * the others were left. False if there is no memory. */
bool bookmarks_open(bookmarks *b, const mp_reader *reader, bool *wanted, uint64_t *from);

/* Drops from the batch what has been printed, and notes the rest as printed. */
void bookmarks_advance(bookmarks *b, mp_batch *batch);

void bookmarks_free(bookmarks *b);

#endif
