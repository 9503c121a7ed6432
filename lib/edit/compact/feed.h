/* Gives the events before a time from a capture whose streams go on, and numbers them. */
#ifndef MP_EDIT_COMPACT_FEED_H
#define MP_EDIT_COMPACT_FEED_H

#include <mp/reader.h>

/* Set the first two members after selecting the reader's events, and zero the rest. */
typedef struct {
    mp_reader *reader;
    uint64_t until;
    mp_batch batch;    /* what is left of it; never empty after mp_feed_fill gave true */
    uint64_t position; /* how many events came before that */
    mp_status status;
} mp_feed;

enum { MP_LONGEST_FEED_RUN = 512 };

static inline bool mp_feed_is_block(const mp_event *event)
{
    return event->type == MP_EVENT_ALLOC || event->type == MP_EVENT_FREE ||
           event->type == MP_EVENT_HELD;
}

/* False at the end, or after a failure. */
bool mp_feed_fill(mp_feed *feed);

/* Takes one event, or else a run of those of blocks that stays before a position and a time. */
mp_batch mp_feed_take(mp_feed *feed, uint64_t position, uint64_t time);

#endif
