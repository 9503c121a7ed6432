#include "lib/tail/gather.h"

#include "lib/base/memory.h"
#include "lib/tail/entry.h"
#include "lib/tail/space.h"

/* Keeps a damaged clock from overflowing a time or a conversion. */
static const double LONGEST_RUN_NS = 1e18;

/* Entries with ages or weights cost several times the others, and a host thread is waiting. */
enum { MOST_UNUSUAL = MP_MAX_EVENTS / 4 };

uint64_t mp_tick_time(const mp_tail_constants *constants, uint64_t nanoseconds)
{
    if (nanoseconds < constants->monotonic_origin)
        return constants->origin;
    uint64_t elapsed = nanoseconds - constants->monotonic_origin;
    if ((double)elapsed > LONGEST_RUN_NS)
        elapsed = (uint64_t)LONGEST_RUN_NS;
    return constants->origin + elapsed - elapsed % constants->tick;
}

static int64_t bounded(double value)
{
    return (int64_t)(value > LONGEST_RUN_NS    ? LONGEST_RUN_NS
                     : value < -LONGEST_RUN_NS ? -LONGEST_RUN_NS
                                               : value);
}

static uint64_t nanoseconds_at(const mp_gather *g, uint64_t stamp)
{
    mp_instant known = g->state->synchronised;
    int64_t offset = bounded((double)(int64_t)(stamp - known.stamp) * g->nanoseconds_per_stamp);
    bool before_boot = offset < 0 && (uint64_t)-offset > known.nanoseconds;
    return before_boot ? 0 : known.nanoseconds + (uint64_t)offset;
}

/* Time never steps back: an entry that was published late takes the time reached so far. */
static void advance_time(mp_gather *g, uint64_t stamp)
{
    const mp_tail_constants *constants = g->constants;
    uint64_t nanoseconds = nanoseconds_at(g, stamp);
    uint64_t time = mp_tick_time(constants, nanoseconds);
    if (time > g->state->position.time)
        g->state->position.time = time;
    uint64_t left = constants->tick - (nanoseconds - constants->monotonic_origin) % constants->tick;
    g->next_tick_stamp = stamp + (uint64_t)bounded((double)left / g->nanoseconds_per_stamp);
}

static void add_gap(mp_gather *g, uint8_t cause, uint64_t count, uint64_t span)
{
    mp_event gap = {.time = g->state->position.time,
                    .type = MP_EVENT_GAP,
                    .kind = cause,
                    .size = span,
                    .value = count};
    mp_event_encoder_add(g->encoder, &gap);
}

static void report_release(mp_gather *g, mp_announcement *release)
{
    bool is_free = mp_label_type(release->label) == MP_ENTRY_WILL_FREE;
    mp_event event = {.time = g->state->position.time,
                      .address = release->address,
                      .size = release->size,
                      .tid = mp_label_tid(release->label),
                      .type = is_free ? MP_EVENT_FREE : MP_EVENT_UNMAP,
                      .kind = mp_label_kind(release->label)};
    mp_event_encoder_add(g->encoder, &event);
    release->reported = true;
}

static bool reuses(const mp_entry *entry, const mp_announcement *release)
{
    if (mp_label_type(release->label) == MP_ENTRY_WILL_FREE)
        return mp_label_is_alloc(entry->label) && entry->address == release->address;
    return mp_label_type(entry->label) == MP_EVENT_MAP &&
           entry->address < release->address + release->size &&
           release->address < entry->address + entry->size;
}

typedef enum { KEEP_ENTRY, SKIP_ENTRY, ENTRY_AGAIN } verdict;

/* Memory that another thread was handed must have been released first, whatever the releasing
 * thread has said so far. */
static verdict settle_releases(mp_gather *g, const mp_entry *entry)
{
    mp_drain_state *state = g->state;
    uint8_t type = mp_label_type(entry->label);
    bool settles = type == MP_EVENT_FREE || type == MP_EVENT_UNMAP || type >= MP_ENTRY_WILL_FREE;
    bool reported = false;
    for (size_t i = 0; i < state->release_count; i++) {
        mp_announcement *release = &state->releases[i];
        if (settles && mp_label_tid(release->label) == mp_label_tid(entry->label)) {
            reported = release->reported && release->address == entry->address;
            *release = state->releases[--state->release_count];
            break;
        }
        if (!release->reported && reuses(entry, release)) {
            report_release(g, release);
            return ENTRY_AGAIN;
        }
    }
    if ((type == MP_ENTRY_WILL_FREE || type == MP_ENTRY_WILL_UNMAP) &&
        state->release_count < MP_MAX_RELEASES)
        state->releases[state->release_count++] =
            (mp_announcement){entry->address, entry->size, entry->label, false};
    return reported || type >= MP_ENTRY_WILL_FREE ? SKIP_ENTRY : KEEP_ENTRY;
}

/* Entries have one spare number, `extra`, for what their type needs beside the usual three. */
static bool unpack_extra(const mp_gather *g, const mp_entry *entry, mp_event *event)
{
    switch (event->type) {
    case MP_EVENT_ALLOC:
    case MP_ENTRY_SAMPLED_OBJECT:
        event->type = MP_EVENT_ALLOC;
        event->value = entry->extra * g->constants->tick;
        event->weight = mp_sample_weight(
            entry->size, mp_label_interval(entry->label, g->constants->sample_interval));
        return true;
    case MP_EVENT_CULLED:
        event->value = entry->extra;
        event->weight = entry->address;
        event->address = 0;
        return true;
    case MP_EVENT_MAP:
        event->value = entry->extra & 3;
        event->text = entry->extra >> 2;
        return true;
    case MP_EVENT_REGION:
        event->value = (uint64_t)entry->stack * MP_ENTRY_OFFSET_UNIT;
        event->stack = 0;
        event->text = entry->extra;
        return true;
    case MP_EVENT_EXEC:
    case MP_EVENT_THREAD:
    case MP_EVENT_MARK:
    case MP_EVENT_NOTE:
        event->text = entry->extra;
        return true;
    default:
        event->value = entry->extra;
        if (event->type > MP_EVENT_PAGES)
            event->type += MP_SKIPPABLE_SHIFT;
        return mp_event_type_name(event->type);
    }
}

/* False if the entry must be offered again. Adds at most one event. */
static bool add_entry(mp_gather *g, const mp_entry *entry)
{
    if (entry->stamp >= g->next_tick_stamp)
        advance_time(g, entry->stamp);
    mp_event event = {.time = g->state->position.time,
                      .address = entry->address,
                      .size = entry->size,
                      .tid = mp_label_tid(entry->label),
                      .stack = entry->stack,
                      .type = mp_label_type(entry->label),
                      .kind = mp_label_kind(entry->label)};
    if (g->state->release_count || event.type >= MP_ENTRY_WILL_FREE) {
        verdict what = settle_releases(g, entry);
        if (what != KEEP_ENTRY)
            return what == SKIP_ENTRY;
    }
    if (unpack_extra(g, entry, &event))
        mp_event_encoder_add(g->encoder, &event);
    else
        g->damaged++;
    return true;
}

/* Skips damaged entries. False if the block has nothing more before the cutoff. */
static bool find_next(mp_gather *g, mp_gather_item *item)
{
    const mp_entry *entries = g->tail->blocks[item->block].entries;
    uint64_t *cursor = &g->state->cursors[item->block];
    for (; *cursor != g->heads[item->block]; ++*cursor, g->damaged++) {
        mp_entry entry = entries[*cursor % MP_BLOCK_ENTRIES];
        if (entry.check == mp_entry_check(&entry, *cursor)) {
            item->stamp = entry.stamp;
            return entry.stamp < g->cutoff;
        }
    }
    return false;
}

static void encode_ordinary(mp_gather *g)
{
    mp_event_encoder_add_blocks(g->encoder, g->state->position.time, g->ordinary,
                                g->ordinary_count);
    g->ordinary_count = 0;
}

_Static_assert(MP_EVENT_FREE == MP_EVENT_ALLOC + 1, "one comparison finds both types");

/* Stops at the first entry that is not a sound block event, or is stamped after `limit`. */
static __attribute__((noinline)) size_t copy_ordinary(const mp_entry *entries, size_t count,
                                                      uint64_t position, uint64_t limit,
                                                      mp_block_event *out)
{
    const mp_entry *next = entries;
    for (const mp_entry *end = entries + count; next < end; next++, out++, position++) {
        mp_prefetch_entry(next, 16);
        const mp_entry entry = *next;
        const uint32_t call = entry.label % 1024;
        if (entry.stamp > limit || call - 32 * MP_EVENT_ALLOC >= 64 || entry.extra ||
            !entry.address || entry.size >= MP_BLOCK_SIZE_LIMIT ||
            entry.check != mp_entry_check(&entry, position))
            break;
        *out =
            (mp_block_event){entry.address, mp_block_key(entry.stack, (uint32_t)entry.size, call),
                             mp_label_tid(entry.label)};
    }
    return (size_t)(next - entries);
}

/* Takes as many of `count` entries as are ordinary allocs and frees of one tick, and says how many.
 * `position` is the first one's number. Busy threads take turns every few entries, so these wait
 * for those of other blocks. */
static inline size_t take_ordinary(mp_gather *g, const mp_entry *entries, size_t count,
                                   uint64_t position, uint64_t limit)
{
    if (g->state->release_count || g->constants->sample_interval || !g->next_tick_stamp)
        return 0;
    limit = MP_LOWER(limit, g->next_tick_stamp - 1);
    const size_t room = mp_event_encoder_room(g->encoder) - g->ordinary_count;
    count = MP_LOWER(count, room);
    mp_block_event *out = g->ordinary + g->ordinary_count;
    size_t taken = copy_ordinary(entries, count, position, limit, out);
    g->ordinary_count += taken;
    if (taken == room)
        encode_ordinary(g);
    return taken;
}

/* Takes the block's entries up to and including the stamp `limit`. */
static void take_run(mp_gather *g, uint32_t block, uint64_t limit)
{
    const mp_entry *entries = g->tail->blocks[block].entries;
    uint64_t cursor = g->state->cursors[block];
    uint64_t head = g->heads[block];
    while (cursor != head && !mp_event_encoder_full(g->encoder)) {
        size_t index = (size_t)(cursor % MP_BLOCK_ENTRIES);
        if (entries[index].stamp > limit)
            break;
        size_t most = (size_t)MP_LOWER(head - cursor, MP_BLOCK_ENTRIES - index);
        size_t taken = take_ordinary(g, entries + index, most, cursor, limit);
        cursor += taken;
        if (taken)
            continue;
        encode_ordinary(g);
        const mp_entry entry = entries[index];
        if (mp_event_encoder_full(g->encoder) || entry.check != mp_entry_check(&entry, cursor))
            break;
        cursor += add_entry(g, &entry);
        if (++g->unusual_count == MOST_UNUSUAL)
            g->encoder->max_events = g->encoder->count;
    }
    g->state->cursors[block] = cursor;
}

static void sift_down(mp_gather *g, size_t at)
{
    mp_gather_item item = g->heap[at];
    for (size_t child; (child = 2 * at + 1) < g->count; at = child) {
        if (child + 1 < g->count && g->heap[child + 1].stamp < g->heap[child].stamp)
            child++;
        if (item.stamp <= g->heap[child].stamp)
            break;
        g->heap[at] = g->heap[child];
    }
    g->heap[at] = item;
}

static void find_published(mp_gather *g)
{
    g->nanoseconds_per_stamp = mp_nanoseconds_per_stamp(g->constants, g->state->synchronised);
    g->next_tick_stamp = g->damaged = g->count = g->ordinary_count = g->unusual_count = 0;
    uint32_t used = atomic_load(&g->tail->blocks_used);
    for (uint32_t block = 0; block < used && block < MP_BLOCKS; block++) {
        if (!mp_tail_is_reserved(g->tail, &g->tail->blocks[block], sizeof(mp_block)))
            continue;
        uint64_t head = atomic_load_explicit(&g->tail->blocks[block].head, memory_order_acquire);
        uint64_t *cursor = &g->state->cursors[block];
        if (head - *cursor > MP_BLOCK_ENTRIES) {
            /* The count is wrong, so let the entries' own checks say which are there. */
            head = *cursor + MP_BLOCK_ENTRIES;
            g->damaged++;
        }
        g->heads[block] = head;
        g->heap[g->count].block = block;
        g->count += find_next(g, &g->heap[g->count]);
    }
    for (size_t at = g->count / 2; at--;)
        sift_down(g, at);
}

/* Moves the cursor past holes, and returns the number of the first entry in the next hole. */
static uint64_t find_parked(mp_gather *g)
{
    uint64_t *cursor = &g->state->parked_cursor, count = g->constants->parked_count;
    while (*cursor < count) {
        size_t size = mp_tail_reserved_prefix(g->tail, &g->tail->parked[*cursor],
                                              (size_t)(count - *cursor) * sizeof(mp_entry));
        if (size >= sizeof(mp_entry))
            return *cursor + size / sizeof(mp_entry);
        uint64_t next_unit = (*cursor * sizeof(mp_entry) / MP_SPACE_UNIT + 1) * MP_SPACE_UNIT;
        *cursor = (next_unit + sizeof(mp_entry) - 1) / sizeof(mp_entry);
    }
    return count;
}

/* True if more are left. */
static bool take_parked(mp_gather *g)
{
    uint64_t *cursor = &g->state->parked_cursor;
    for (uint64_t end = 0; !mp_event_encoder_full(g->encoder); ++*cursor) {
        if (*cursor >= end && (end = find_parked(g)) <= *cursor)
            break;
        mp_entry entry = g->tail->parked[*cursor];
        /* A host that runs on may have freed the address's earlier block after the cutoff. */
        if (!entry.label || entry.stamp >= g->cutoff)
            continue;
        bool is_block = mp_label_is_alloc(entry.label);
        if (entry.check != mp_entry_check(&entry, *cursor)) {
            /* A total is updated in place, so a kill may catch it half-way. */
            g->damaged += is_block;
            continue;
        }
        if (is_block) {
            advance_time(g, entry.stamp);
            uint64_t birth = mp_tick_time(g->constants, nanoseconds_at(g, entry.stamp));
            entry.extra = mp_age_in_ticks(g->state->position.time - birth, g->constants->tick);
        }
        /* If a release had to come first, the next round takes this entry again. */
        *cursor -= !add_entry(g, &entry);
    }
    return *cursor < g->constants->parked_count;
}

/* Events were dropped at some time since the last step. The gap comes first, so that it precedes
 * every event that follows from a lost one. */
static void report_dropped(mp_gather *g)
{
    mp_drain_state *state = g->state;
    uint64_t dropped = atomic_load(&g->tail->dropped);
    uint64_t now = mp_tick_time(g->constants, state->synchronised.nanoseconds);
    if (dropped <= state->dropped)
        return;
    uint64_t count = dropped - state->dropped;
    add_gap(g, MP_GAP_DROPPED, count < MP_DROPPED_UNCOUNTED ? count : 0,
            now > state->position.time ? now - state->position.time : 0);
    state->dropped = dropped;
}

bool mp_gather_events(mp_gather *g)
{
    find_published(g);
    report_dropped(g);
    /* The last place is kept for a gap, so that no loss waits for a later record. */
    g->encoder->max_events--;
    while (g->count && !mp_event_encoder_full(g->encoder)) {
        uint64_t limit = g->cutoff - 1;
        for (size_t child = 1; child <= 2 && child < g->count; child++)
            limit = g->heap[child].stamp < limit ? g->heap[child].stamp : limit;
        take_run(g, g->heap[0].block, limit);
        if (!find_next(g, &g->heap[0]))
            g->heap[0] = g->heap[--g->count];
        sift_down(g, 0);
    }
    encode_ordinary(g);
    bool more = g->count;
    if (!more && g->ending)
        more = take_parked(g);
    if (g->damaged)
        add_gap(g, MP_GAP_TAIL, 0, 0);
    return more;
}
