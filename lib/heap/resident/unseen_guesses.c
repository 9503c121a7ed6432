/* Follows unseen memory between scans, from readings of RSS. Whatever the heap can have taken is
 * put down to the heap, so a guess errs low. */
#include "lib/heap/resident/unseen_state.h"

static const mp_share *shares_of(const mp_unseen *unseen, size_t index)
{
    return mp_replay_ledger(unseen->replay)->shares[index];
}

static uint64_t mapped_by(const mp_unseen *unseen, size_t index)
{
    const mp_share *shares = shares_of(unseen, index);
    return shares[MP_MEMORY_ANONYMOUS].live + shares[MP_MEMORY_FILE].live;
}

static uint64_t mapped_now(const mp_unseen *unseen, const mp_unseen_process *process)
{
    return mapped_by(unseen, process->index) +
           (process->family == process->index ? 0 : mapped_by(unseen, process->family));
}

/* Gives the heap's highest size since the last call. */
static uint64_t follow_heap(mp_unseen *unseen, mp_unseen_process *process)
{
    uint64_t high = mp_replay_restart_heap_high(unseen->replay, process->index);
    process->heap_high = MP_HIGHER(process->heap_high, high);
    return high;
}

void mp_unseen_rebase(mp_unseen *unseen, mp_unseen_process *process, uint64_t heap_pages)
{
    follow_heap(unseen, process);
    process->heap_high = shares_of(unseen, process->index)[MP_MEMORY_HEAP].live;
    process->base =
        (mp_guess_base){.territory = mp_replay_territory(unseen->replay, process->index)->bytes,
                        .heap = MP_LOWER(process->heap_high, heap_pages)};
    for (int backing = 0; backing < MP_BACKINGS; backing++) {
        process->base.rss[backing] = process->rss[backing];
        process->base.claimed[backing] = process->claimed[backing];
    }
    process->has_base = true;
    process->heap_in_rises = process->base.heap;
    process->mapped_high = mapped_now(unseen, process);
    uint64_t rss = process->rss[MP_BACKING_NONE] + process->rss[MP_BACKING_FILE];
    /* A scan accounts for what it finds, which can be far less than RSS was just before. A slight
     * fall may be a freed block's. */
    if (process->picture.number)
        rss = MP_LOWER(rss, process->picture.unshared + process->picture.shared);
    const uint64_t gone = mp_beyond(process->inferred_rss, rss);
    process->inferred = gone < mp_least_inferred(0) ? 0 : MP_LOWER(process->inferred, gone);
}

void mp_unseen_add_guess(mp_unseen *unseen, mp_unseen_process *process, uint32_t site,
                         uint64_t bytes)
{
    if (MP_PUSH(NULL, process->guesses, ((mp_charge){site, bytes, 0})))
        mp_charges_add(&unseen->charges, site, bytes, 0);
    else
        unseen->charges.status = MP_NOMEM;
}

void mp_unseen_set_guess(mp_unseen *unseen, mp_unseen_process *process, uint64_t bytes)
{
    for (size_t i = 0; i < process->guesses.count; i++)
        mp_charges_add(&unseen->charges, process->guesses.items[i].site, 0,
                       process->guesses.items[i].gained);
    process->guesses.count = 0;
    process->guessed = bytes;
    if (!bytes)
        return;
    uint64_t risen[MP_BACKINGS];
    for (int backing = 0; backing < MP_BACKINGS; backing++)
        risen[backing] = mp_beyond(process->rss[backing], process->base.rss[backing]);
    uint32_t mapping = process->largest_mapping.site;
    unsigned flags =
        risen[MP_BACKING_FILE] >= risen[MP_BACKING_NONE] ? process->largest_mapping.flags : 0;
    mp_site_kind kind = flags & MP_MAP_FILE ? MP_SITE_FILE
                        : flags             ? MP_SITE_SHARED
                                            : MP_SITE_UNSEEN;
    mp_rises *rises = &process->rises[flags ? MP_BACKING_FILE : MP_BACKING_NONE];
    uint64_t left = mp_rises_deal(rises, bytes);
    for (size_t i = 0; i < rises->lines.count; i++) {
        const mp_rise *rise = &rises->lines.items[i];
        if (rise->share)
            mp_unseen_add_guess(
                unseen, process,
                mp_charges_site(&unseen->charges, process->index, rise->line, kind, false),
                rise->share);
    }
    if (left)
        mp_unseen_add_guess(unseen, process, mp_unseen_mapper(unseen, process, mapping, kind),
                            left);
}

/* By how much one kind of RSS has outgrown the claims and so many bytes that have another cause. */
static uint64_t outgrown(const mp_unseen_process *process, mp_backing backing, uint64_t more,
                         uint64_t explained)
{
    const mp_guess_base *base = &process->base;
    return mp_beyond(process->rss[backing] + base->claimed[backing] + more,
                     base->rss[backing] + process->claimed[backing] + explained);
}

typedef struct {
    uint64_t least, most;
} byte_bounds;

/* What the heap and the claims leave of RSS, if that is `more` above the latest reading. Only a
 * scan can tell a file's pages from new code, or whether other processes share them. */
static byte_bounds unexplained(const mp_unseen *unseen, const mp_unseen_process *process,
                               uint64_t more)
{
    uint64_t blocks = mp_beyond(process->heap_high, process->base.heap);
    uint64_t territory = mp_replay_territory(unseen->replay, process->index)->bytes;
    uint64_t heap = MP_HIGHER(blocks + blocks / 4, mp_beyond(territory, process->base.territory));
    uint64_t code =
        mp_beyond(unseen->processes.items[process->family].modules.bytes, process->fixed.code);
    uint64_t anonymous = outgrown(process, MP_BACKING_NONE, more, heap);
    uint64_t least = unseen->running > 1 ? 0 : outgrown(process, MP_BACKING_FILE, 0, code);
    uint64_t most = MP_LOWER(outgrown(process, MP_BACKING_FILE, 0, 0), process->shareable);
    byte_bounds bytes = {anonymous + least, anonymous + MP_HIGHER(least, most)};
    uint64_t floor = mp_least_inferred(process->heap_high);
    return (byte_bounds){bytes.least >= floor ? bytes.least : 0,
                         bytes.most >= floor ? bytes.most : 0};
}

static void note_inferred(mp_unseen *unseen, mp_unseen_process *process, uint64_t bytes)
{
    if (bytes <= process->inferred || unseen->charges.time < unseen->charges.from)
        return;
    process->inferred = bytes;
    process->inferred_rss = process->highest_rss;
}

/* Lines are charged only with what has a place to be: room in a mapping, or among stray pages that
 * a scan has shown. The rest may be static data, or the profiler's. */
static void guess(mp_unseen *unseen, mp_unseen_process *process, uint64_t more, uint64_t mapped)
{
    byte_bounds bytes = unexplained(unseen, process, more);
    uint64_t room =
        mp_beyond(mapped, process->claimed[MP_BACKING_NONE] + process->claimed[MP_BACKING_FILE]);
    uint64_t placed = process->counts_strays ? bytes.least : MP_LOWER(bytes.least, room);
    placed = placed >= MP_LEAST_MAPPED ? placed : 0;
    if (placed != process->guessed)
        mp_unseen_set_guess(unseen, process, placed);
    note_inferred(unseen, process, bytes.most - placed);
}

/* After madvise, which no hook sees. The next scan tells whose pages went. */
static void shrink_claims(mp_unseen *unseen, mp_unseen_process *process)
{
    uint64_t heap = shares_of(unseen, process->index)[MP_MEMORY_HEAP].live;
    uint64_t most = mp_beyond(process->rss[MP_BACKING_NONE], MP_LOWER(process->base.heap, heap));
    uint64_t claimed = process->claimed[MP_BACKING_NONE];
    if (mp_beyond(claimed, most) < mp_least_inferred(claimed))
        return;
    double gone = (double)(claimed - most) / (double)claimed;
    for (size_t i = 0; i < process->claims.count; i++) {
        mp_page_claim *claim = &process->claims.items[i];
        if (mp_backing_of(claim) == MP_BACKING_NONE)
            mp_unseen_lower_claim(unseen, process, claim,
                                  (uint64_t)(gone / 2 * (double)claim->bytes) * 2);
    }
}

static bool can_guess(const mp_unseen *unseen, const mp_unseen_process *process)
{
    return process->has_base && !unseen->filtered && mp_unseen_knows_heap(unseen, process) &&
           !mp_unseen_is_history(unseen, process);
}

static void take_reading(mp_unseen *unseen, mp_unseen_process *process)
{
    process->highest_rss = MP_HIGHER(process->highest_rss,
                                     process->rss[MP_BACKING_NONE] + process->rss[MP_BACKING_FILE]);
    if (!mp_unseen_is_history(unseen, process))
        shrink_claims(unseen, process);
    if (can_guess(unseen, process))
        guess(unseen, process, 0, mapped_now(unseen, process));
}

/* The kernel's mark tells of a peak between readings, but not of its lines. Where the readings came
 * near it, their peak is the better one to show. */
static void take_high_water(mp_unseen *unseen, mp_unseen_process *process, uint64_t mark)
{
    uint64_t missed = mp_beyond(mark, process->highest_rss);
    uint64_t more = mp_beyond(mark, process->rss[MP_BACKING_NONE] + process->rss[MP_BACKING_FILE]);
    process->highest_rss += missed;
    const bool is_past =
        unseen->charges.time <= mp_replay_process(unseen->replay, process->index)->prelude_until;
    if (!process->has_base || is_past) {
        mp_unseen_rebase(unseen, process, 0);
    } else if (can_guess(unseen, process) && missed > mark / 4) {
        guess(unseen, process, more, process->mapped_high);
        mp_charges_apply(&unseen->charges, false);
        guess(unseen, process, 0, mapped_now(unseen, process));
    } else if (can_guess(unseen, process) && missed >= mp_least_inferred(process->heap_high)) {
        note_inferred(
            unseen, process,
            MP_LOWER(process->inferred + missed, unexplained(unseen, process, more).most));
    }
}

void mp_unseen_take_gauge(mp_unseen *unseen, mp_unseen_process *process, const mp_event *event)
{
    const uint64_t *gauges = mp_replay_process(unseen->replay, process->index)->gauges;
    if (event->kind < MP_GAUGE_RSS || event->kind > MP_GAUGE_RSS_PEAK)
        return;
    follow_heap(unseen, process);
    if (event->kind == MP_GAUGE_RSS_PEAK) {
        take_high_water(unseen, process, event->size);
    } else if (event->kind != MP_GAUGE_RSS) {
        if (event->kind == MP_GAUGE_RSS_ANON)
            process->rss[MP_BACKING_NONE] = event->size;
        process->rss[MP_BACKING_FILE] = gauges[MP_GAUGE_RSS_FILE] + gauges[MP_GAUGE_RSS_SHMEM];
        take_reading(unseen, process);
    }
}

static bool add_rise(const mp_unseen *unseen, mp_rises *rises, mp_running_line line,
                     uint64_t beyond_heap, uint64_t within_heap)
{
    return mp_rises_add(rises, (mp_rise){line, beyond_heap, within_heap,
                                         mp_replay_mappings_made(unseen->replay), 0, 0});
}

static bool take_change(mp_unseen *unseen, mp_unseen_process *process, mp_running_line line,
                        mp_backing backing)
{
    uint64_t before = process->running_rss[backing], now = process->rss[backing];
    uint64_t live = shares_of(unseen, process->index)[MP_MEMORY_HEAP].live, of_heap = 0;
    process->running_rss[backing] = now;
    if (backing == MP_BACKING_NONE && now > before) {
        of_heap = mp_beyond(follow_heap(unseen, process), process->heap_in_rises);
        of_heap = MP_LOWER(of_heap, now - before);
        process->heap_in_rises += of_heap;
    } else if (backing == MP_BACKING_NONE) {
        of_heap = MP_LOWER(mp_beyond(process->heap_in_rises, live), before - now);
        process->heap_in_rises -= of_heap;
    }
    if (now > before)
        return add_rise(unseen, &process->rises[backing], line, now - before - of_heap, of_heap);
    mp_rises_take_back(&process->rises[backing], before - now - of_heap);
    return true;
}

static bool take_fault(mp_unseen *unseen, mp_unseen_process *process, mp_running_line line,
                       const mp_event *event)
{
    mp_held_mapping mapping;
    if (!mp_replay_first_mapping(unseen->replay, process->index, event->address, event->address + 1,
                                 &mapping))
        return add_rise(unseen, &process->rises[MP_BACKING_NONE], line, 0, event->size);
    mp_backing backing = mapping.flags ? MP_BACKING_FILE : MP_BACKING_NONE;
    return add_rise(unseen, &process->rises[backing], line, event->size, 0);
}

void mp_unseen_take_running(mp_unseen *unseen, mp_unseen_process *process, size_t stream,
                            const mp_event *event)
{
    mp_running_line line = {(uint32_t)stream, event->stack, event->tid};
    bool ok = true;
    if (event->kind == MP_RUNNING_FAULT) {
        ok = take_fault(unseen, process, line, event) && mp_unseen_note_fault(process, line, event);
    } else {
        uint64_t file_backed = MP_LOWER(event->value, event->size >> 10) << 10;
        const uint64_t now[MP_BACKINGS] = {event->size - file_backed, file_backed};
        for (mp_backing backing = 0; backing < MP_BACKINGS; backing++) {
            if (!process->has_run)
                process->running_rss[backing] =
                    process->has_base ? process->base.rss[backing] : now[backing];
            process->rss[backing] = now[backing];
            ok = take_change(unseen, process, line, backing) && ok;
        }
        process->has_run = true;
        follow_heap(unseen, process);
        take_reading(unseen, process);
    }
    if (!ok)
        unseen->charges.status = MP_NOMEM;
}

/* At once, and not at the next reading, or a block that comes next would make a false peak. */
void mp_unseen_take_mapping(mp_unseen *unseen, mp_unseen_process *process, const mp_event *event)
{
    uint64_t end = event->address + MP_LOWER(event->size, UINT64_MAX - event->address), gone = 0;
    for (size_t i = mp_claims_after(&process->claims, event->address);
         i < process->claims.count && process->claims.items[i].start < end; i++) {
        mp_page_claim *claim = &process->claims.items[i];
        uint64_t overlap = MP_LOWER(end, claim->end) - MP_HIGHER(event->address, claim->start);
        uint64_t *rss = &process->rss[mp_backing_of(claim)];
        *rss = mp_beyond(*rss, MP_LOWER(overlap, claim->bytes));
        gone += overlap;
        mp_unseen_lower_claim(unseen, process, claim, overlap);
    }
    mp_held_mapping added, *largest = &process->largest_mapping;
    if (event->type == MP_EVENT_UNMAP) {
        if (process->guessed && !mp_unseen_is_history(unseen, process))
            mp_unseen_set_guess(unseen, process, mp_beyond(process->guessed, event->size - gone));
    } else if (mp_replay_first_mapping(unseen->replay, process->index, event->address, end,
                                       &added)) {
        process->mapped_high = MP_HIGHER(process->mapped_high, mapped_now(unseen, process));
        process->shareable += added.flags ? added.end - added.start : 0;
        if (added.end - added.start >= (largest->end - largest->start) / 2)
            *largest = added;
    }
}
