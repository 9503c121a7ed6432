#include "lib/edit/compact/feed.h"

/* The reader takes a stream that goes on for one that was cut. */
static bool is_made_up(const mp_event *event)
{
    return (event->type == MP_EVENT_GAP && event->kind == MP_GAP_CUT) ||
           (event->type == MP_EVENT_END && event->kind == MP_END_CUT);
}

bool mp_feed_fill(mp_feed *feed)
{
    mp_batch *batch = &feed->batch;
    while (feed->status == MP_OK) {
        for (; batch->count && is_made_up(batch->events); batch->count--)
            batch->events++;
        if (batch->count)
            return true;
        mp_status status = mp_reader_next_before(feed->reader, feed->until, batch);
        if (status == MP_END)
            break;
        feed->status = status;
    }
    return false;
}

mp_batch mp_feed_take(mp_feed *feed, uint64_t position, uint64_t time)
{
    mp_batch run = {feed->batch.stream, feed->batch.events, 1};
    while (mp_feed_is_block(run.events) && run.count < feed->batch.count &&
           run.count < MP_LONGEST_FEED_RUN && feed->position + run.count < position &&
           mp_feed_is_block(&run.events[run.count]) && run.events[run.count].time < time)
        run.count++;
    feed->batch.events += run.count;
    feed->batch.count -= run.count;
    feed->position += run.count;
    return run;
}
