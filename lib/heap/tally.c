#include "lib/heap/tally.h"

#include "lib/heap/resident/unseen.h"
#include "libfmt/evidence.h"

#include <malloc.h>

/* Some MiB, plus a share of the program's peak RSS. */
typedef struct {
    unsigned mebibytes, share;
} allowance;

/* Blocks are needed only until the end, and stacks only then. So with the keeper these stay within
 * 64 MiB and a tenth. Stacks are loaded early while all three fit. */
static const allowance FOR_BLOCKS = {20, 32}, FOR_SITES = {24, 20}, FOR_STACKS = {22, 24},
                       FOR_ALL = {44, 10};

enum {
    BYTES_PER_STACK = 8,        /* in a reader's definitions */
    BYTES_PER_STREAM = 8 << 10, /* in the reader and the replay, even once it has ended */
    EVENTS_PER_CHECK = 16 << 10,
    FEW_THREADS = 16 << 10,
    FEW_SITES = 32 << 10,
    SPARE_STREAMS = 16 << 10 /* only those that come take memory */
};

static uint64_t room(const mp_tally *t, allowance most)
{
    const uint64_t rss = mp_replay_journal(t->replay)->rss_peak;
    return t->options.unbounded ? UINT64_MAX : ((uint64_t)most.mebibytes << 20) + rss / most.share;
}

static bool has_room_for_sites(const mp_tally *t)
{
    return mp_replay_ledger(t->replay)->unused ||
           mp_replay_site_memory(t->replay) <= room(t, FOR_SITES);
}

static bool keeps_stack(void *context, uint32_t stack)
{
    mp_tally *t = context;
    const bool fits = has_room_for_sites(t) && stack <= room(t, FOR_STACKS) / BYTES_PER_STACK;
    t->highest_stack = fits ? MP_HIGHER(t->highest_stack, stack) : t->highest_stack;
    t->has_dropped_stacks |= !fits;
    return fits;
}

static bool keeps_block(void *context, size_t stream, mp_event *block)
{
    return mp_thinner_keeps(&((mp_tally *)context)->thinner, stream, block);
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
                                   .frugal = true,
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

uint64_t mp_tally_memory(const mp_tally *t)
{
    return mp_replay_block_memory(t->replay) + mp_replay_site_memory(t->replay) +
           (uint64_t)mp_reader_stream_count(t->reader) * BYTES_PER_STREAM +
           (t->loaded_limit ? (uint64_t)t->highest_stack * BYTES_PER_STACK : 0);
}

void mp_tally_unload(mp_tally *t)
{
    if (t->loaded_limit)
        mp_reader_unload_definitions(t->reader, t->loaded);
    t->loaded_limit = 0;
    t->loads_late = true;
}

/* The totals need the definitions of one stream at a time. Those of the largest take longest, so
 * they are loaded as they come. That also spares the reader a check of its own. */
static mp_status load_ahead(mp_tally *t)
{
    size_t largest = t->loaded;
    for (size_t i = 0; i < mp_reader_stream_count(t->reader); i++)
        if (mp_reader_stream(t->reader, i)->events / 2 >
            mp_reader_stream(t->reader, largest)->events)
            largest = i;
    if (t->loads_late || !mp_reader_stream_count(t->reader) ||
        (t->loaded_limit && largest == t->loaded))
        return MP_OK;
    mp_reader_unload_definitions(t->reader, t->loaded);
    t->loaded = largest;
    t->loaded_limit = (uint32_t)MP_LOWER(room(t, FOR_ALL) / BYTES_PER_STACK, UINT32_MAX);
    mp_reader_limit_stacks(t->reader, t->loaded_limit);
    return mp_reader_load_definitions(t->reader, largest);
}

mp_status mp_tally_refresh(mp_tally *t)
{
    t->is_fresh = true;
    mp_status status = mp_reader_refresh(t->reader);
    if (status == MP_OK)
        status = mp_replay_refresh(t->replay, NULL);
    return status == MP_OK ? load_ahead(t) : status;
}

/* A sweep reads every site, so it is made seldom, and more so if it has found nothing. */
static mp_status reclaim_if_due(mp_tally *t)
{
    const mp_ledger *ledger = mp_replay_ledger(t->replay);
    const size_t used = ledger->sites.count - ledger->unused;
    const bool is_tight = mp_replay_site_memory(t->replay) > room(t, FOR_SITES) / 4 * 3;
    if (used < t->sites_kept + FEW_SITES || t->events < t->next_reclaim ||
        ledger->unused > FEW_SITES || (!is_tight && used < 2 * t->sites_kept))
        return MP_OK;
    mp_status status = mp_replay_reclaim_sites(t->replay);
    t->sites_kept = is_tight ? 0 : ledger->sites.count - ledger->unused;
    t->next_reclaim = t->events + (has_room_for_sites(t) ? used / 4 : (uint64_t)used * 16);
    return status;
}

/* A server may start a thread for each request. */
static mp_status forget_threads_if_due(mp_tally *t)
{
    return mp_replay_thread(t->replay, 2 * t->threads_kept + FEW_THREADS)
               ? mp_replay_forget_threads(t->replay, &t->threads_kept)
               : MP_OK;
}

static mp_status keep_within_bounds(mp_tally *t)
{
    if (t->events < t->next_check)
        return MP_OK;
    t->next_check = t->events + EVENTS_PER_CHECK + mp_replay_process_count(t->replay);
    const uint64_t used = mp_replay_block_memory(t->replay);
    mp_replay_set_crowded(t->replay, used > room(t, FOR_BLOCKS) / 3);
    mp_thinner_adjust(&t->thinner, used, room(t, FOR_BLOCKS));
    mp_replay_set_sieve(t->replay, t->thinner.interval ? keeps_block : NULL);
    if (mp_tally_memory(t) > room(t, FOR_ALL))
        mp_tally_unload(t);
    const mp_status status = forget_threads_if_due(t);
    return status == MP_OK ? reclaim_if_due(t) : status;
}

/* Between two refreshes the reader keeps the order. */
static void check_order(mp_tally *t, size_t stream, uint64_t time)
{
    t->is_out_of_order |= t->is_fresh && t->events && time <= t->latest &&
                          (time < t->latest || stream != t->latest_stream);
    t->is_fresh = false;
    t->latest_stream = stream;
}

static mp_status take_loan(mp_tally *t, size_t stream, mp_loan loan)
{
    const mp_events before = *loan.events;
    check_order(t, stream, before.time);
    mp_status status = mp_replay_apply_loan(t->replay, stream, loan);
    t->events += loan.events->next - before.next;
    /* No event that was taken is later, nor is any of this stream's to come earlier. */
    t->latest = MP_LOWER(loan.events->time, loan.before - 1);
    return status;
}

static mp_status take_batch(mp_tally *t, mp_batch batch)
{
    check_order(t, batch.stream, batch.events->time);
    t->events += batch.count;
    t->latest = batch.events[batch.count - 1].time;
    return mp_replay_apply(t->replay, batch.stream, batch.events, batch.count);
}

mp_status mp_tally_run(mp_tally *t, uint64_t until, uint64_t most, bool *is_done)
{
    mp_status status = MP_OK;
    *is_done = false;
    for (const uint64_t first = t->events; status == MP_OK && t->events - first < most;) {
        mp_batch batch;
        mp_loan loan;
        status = mp_reader_lend_before(t->reader, until, &batch, &loan);
        if ((*is_done = status == MP_END))
            return MP_OK;
        if (status == MP_OK)
            status = loan.events ? take_loan(t, batch.stream, loan) : take_batch(t, batch);
        if (status == MP_OK)
            status = keep_within_bounds(t);
    }
    return status;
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
    if (t->highest_stack > t->loaded_limit)
        mp_tally_unload(t);
    malloc_trim(0); /* the stacks are to take the place of the blocks */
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
