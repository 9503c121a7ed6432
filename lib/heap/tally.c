#include "lib/heap/tally.h"

#include "lib/heap/resident/unseen.h"
#include "libfmt/evidence.h"

#include <string.h>

/* Each is a number of bytes, plus a share of the program's peak RSS. Together, and with the keeper,
 * they stay within 64 MiB and a tenth. */
enum { BLOCK_ROOM = 18 << 20, BLOCK_SHARE = 32, SITE_ROOM = 24 << 20, SITE_SHARE = 16 };

enum {
    BYTES_PER_STACK = 8, /* in a reader's definitions */
    EVENTS_PER_CHECK = 16 << 10,
    SPARE_STREAMS = 16 << 10 /* only those that come take memory */
};

static uint64_t room(const mp_tally *t, uint64_t base, unsigned share)
{
    return t->options.unbounded ? UINT64_MAX
                                : base + mp_replay_journal(t->replay)->rss_peak / share;
}

static bool keeps_stack(void *context, uint32_t stack)
{
    mp_tally *t = context;
    const uint32_t highest = MP_HIGHER(t->highest_stack, stack);
    const bool fits = mp_replay_site_memory(t->replay) + (uint64_t)highest * BYTES_PER_STACK <=
                      room(t, SITE_ROOM, SITE_SHARE);
    t->highest_stack = fits ? highest : t->highest_stack;
    t->has_dropped_stacks |= !fits;
    return fits;
}

static mp_status observe(void *context, size_t stream, const mp_event *event)
{
    mp_tally *t = context;
    t->has_seen_lost |= event->type == MP_EVENT_UNREACHED && event->kind != MP_UNREACHED_POSSIBLE;
    mp_status status = mp_unseen_take(t->unseen, stream, event);
    return status == MP_OK && t->options.observe
               ? t->options.observe(t->options.context, stream, event)
               : status;
}

mp_status mp_tally_begin(mp_tally *t, mp_reader *reader, const mp_tally_options *options)
{
    *t = (mp_tally){.options = *options, .reader = reader};
    const mp_replay_options how = {.territory = true,
                                   .spare_streams = options->follows ? SPARE_STREAMS : 0,
                                   .context = t,
                                   .keeps_stack = keeps_stack,
                                   .observe = observe};
    mp_status status = mp_replay_new(reader, &how, &t->replay);
    if (status == MP_OK &&
        !(t->unseen = mp_unseen_new(t->replay, &(mp_unseen_options){.adds_to_heap = true})))
        status = MP_NOMEM;
    return status == MP_OK ? mp_replay_run(t->replay, 0) : status;
}

mp_status mp_tally_refresh(mp_tally *t)
{
    t->is_fresh = true;
    mp_status status = mp_reader_refresh(t->reader);
    return status == MP_OK ? mp_replay_refresh(t->replay, NULL) : status;
}

/* Between two refreshes the reader keeps the order. */
static void check_order(mp_tally *t, const mp_batch *batch)
{
    const uint64_t first = batch->events->time;
    t->is_out_of_order |= t->is_fresh && t->events && first <= t->latest &&
                          (first < t->latest || batch->stream != t->latest_stream);
    t->is_fresh = false;
    t->latest = batch->events[batch->count - 1].time;
    t->latest_stream = batch->stream;
}

static bool is_unweighed_object(const mp_event *event)
{
    return (uint8_t)(event->kind - MP_CALL_PY_MALLOC) <= MP_CALL_PY_REALLOC - MP_CALL_PY_MALLOC &&
           !event->weight && (event->type == MP_EVENT_ALLOC || event->type == MP_EVENT_HELD);
}

static bool needs_editing(const mp_tally *t, const mp_batch *batch)
{
    for (size_t i = 0; t->options.weighs_objects && i < batch->count; i++)
        if (is_unweighed_object(&batch->events[i]))
            return true;
    return t->thinner.interval;
}

static mp_status take(mp_tally *t, const mp_batch *batch)
{
    check_order(t, batch);
    if ((t->events += batch->count) >= t->next_check) {
        mp_thinner_adjust(&t->thinner, mp_replay_block_memory(t->replay),
                          room(t, BLOCK_ROOM, BLOCK_SHARE));
        t->next_check = t->events + EVENTS_PER_CHECK + mp_replay_process_count(t->replay);
    }
    if (!needs_editing(t, batch))
        return mp_replay_apply(t->replay, batch->stream, batch->events, batch->count);
    if (!MP_RESERVE(NULL, t->edited, batch->count))
        return MP_NOMEM;
    mp_event *events = memcpy(t->edited.items, batch->events, batch->count * sizeof *events);
    for (size_t i = 0; t->options.weighs_objects && i < batch->count; i++)
        if (is_unweighed_object(&events[i]))
            events[i].weight = events[i].size;
    return mp_replay_apply(t->replay, batch->stream, events,
                           mp_thinner_apply(&t->thinner, batch->stream, events, batch->count));
}

mp_status mp_tally_run(mp_tally *t, uint64_t until, uint64_t most, bool *is_done)
{
    mp_status status = MP_OK;
    *is_done = false;
    for (const uint64_t first = t->events; status == MP_OK && t->events - first < most;) {
        mp_batch batch;
        status = mp_reader_next_before(t->reader, until, &batch);
        if ((*is_done = status == MP_END))
            return MP_OK;
        if (status == MP_OK)
            status = take(t, &batch);
    }
    return status;
}

/* The totals load one stream's definitions at a time. This is the one that takes longest. */
mp_status mp_tally_prepare(mp_tally *t)
{
    size_t largest = 0;
    for (size_t i = 1; i < mp_reader_stream_count(t->reader); i++)
        if (mp_reader_stream(t->reader, i)->events > mp_reader_stream(t->reader, largest)->events)
            largest = i;
    mp_reader_limit_stacks(t->reader, t->highest_stack);
    return t->events ? mp_reader_load_definitions(t->reader, largest) : MP_OK;
}

static bool has_stackless_leaks(const mp_ledger *ledger)
{
    for (size_t i = 1; i < ledger->sites.count; i++) {
        const mp_site *site = &ledger->sites.items[i];
        if (!site->stack && site->memory == MP_MEMORY_HEAP && mp_site_unfreed(ledger, site).blocks)
            return true;
    }
    return false;
}

mp_status mp_tally_finish(mp_tally *t, mp_totals *totals)
{
    bool is_done;
    *totals = (mp_totals){0};
    mp_status status = mp_tally_run(t, UINT64_MAX, UINT64_MAX, &is_done);
    if (status != MP_OK)
        return status;
    mp_reader_limit_stacks(t->reader, t->highest_stack);
    status = mp_totals_of_replay(t->reader, t->replay, totals);
    mp_amount_add(&totals->allocated, t->thinner.correction);
    totals->thinned = t->thinner.has_thinned;
    totals->misses_lost =
        totals->thinned && t->has_seen_lost && !totals->leaks.parts[MP_LEAK_LOST].blocks;
    totals->overstates_leaks =
        t->has_dropped_stacks && has_stackless_leaks(mp_replay_ledger(t->replay));
    return status;
}

void mp_tally_free(mp_tally *t)
{
    mp_unseen_free(t->unseen);
    mp_replay_free(t->replay);
    mp_thinner_free(&t->thinner);
    MP_CLEAR(NULL, t->edited);
}

mp_status mp_tally_all(mp_reader *reader, bool unbounded, mp_totals *totals)
{
    mp_tally tally;
    *totals = (mp_totals){0};
    mp_status status = mp_tally_begin(&tally, reader, &(mp_tally_options){.unbounded = unbounded});
    if (status == MP_OK)
        status = mp_tally_finish(&tally, totals);
    mp_tally_free(&tally);
    return status;
}
