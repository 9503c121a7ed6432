#include "lib/heap/replay/steps.h"

INLINED bool is_of_alloc(const mp_step *step)
{
    return step->note && step->note != MP_NOTE_OF_FREE;
}

/* Leaves out the allocations at the address of a shared block. Only a fork adds such blocks. */
static void avoid_shared(const mp_replay *replay, const mp_lineage *process,
                         const uint64_t *addresses, size_t count, mp_step *steps)
{
    for (size_t i = 0; i < count; i++)
        mp_block_set_fetch(&process->heaps[MP_MEMORY_HEAP].shared, addresses[i]);
    mp_shared_place place;
    for (size_t i = 0; i < count; i++)
        if (is_of_alloc(&steps[i]) &&
            mp_sharing_find(replay, process, process->epoch, MP_MEMORY_HEAP, addresses[i], &place))
            steps[i].note = 0;
}

void mp_steps_prepare(const mp_replay *replay, const mp_lineage *process, const mp_events *events,
                      size_t count, mp_step *steps)
{
    const mp_block_set young = process->heaps[MP_MEMORY_HEAP].young;
    const uint64_t *notes = events->notes.items;
    const uint64_t *addresses = events->addresses.items + events->next;
    const uint16_t *shape_of = events->shape_of.items + events->next;
    if (!young.index) {
        memset(steps, 0, count * sizeof *steps);
        return;
    }
    for (size_t i = 0; i < count; i++)
        steps[i] =
            mp_step_in(*mp_block_set_place(&young, addresses[i]), addresses[i], notes[shape_of[i]]);
    if (process->parent || process->epoch)
        avoid_shared(replay, process, addresses, count, steps);
}

/* Slots and small sums are handled as whole words, which takes far fewer instructions. */
typedef union {
    uint64_t word;
    mp_block_slot block;
    mp_small_sum sum;
} packed;

INLINED uint64_t word_of_block(uint64_t offset, uint64_t size, uint32_t site)
{
    return (packed){.block = {offset & MP_SPAN_MASK, size & MP_HAS_DETAIL, site}}.word;
}

INLINED uint64_t word_of_sum(mp_small_sum sum)
{
    return (packed){.sum = sum}.word;
}

INLINED uint64_t load(const void *from)
{
    uint64_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

INLINED void store(void *to, uint64_t word)
{
    memcpy(to, &word, sizeof word);
}

/* One addition serves both parts of a sum, if neither is negative before or after. */
#define SIGNS word_of_sum((mp_small_sum){INT32_MIN, INT32_MIN})
#define OFFSET word_of_block(MP_SPAN_MASK, 0, 0)
#define SIZE word_of_block(0, MP_HAS_DETAIL, 0)
#define SITE word_of_block(0, 0, UINT32_MAX)

INLINED uint64_t part(uint64_t word, uint64_t mask)
{
    return word >> __builtin_ctzll(mask) & mask >> __builtin_ctzll(mask);
}

INLINED uint64_t one_block(uint64_t size)
{
    return word_of_sum((mp_small_sum){(int32_t)size, 1});
}

INLINED uint64_t offset_of(const mp_step *step)
{
    return (uint64_t)step->offset << __builtin_ctzll(OFFSET);
}

/* It is the block's slot, with the size class in place of the offset. */
uint64_t mp_note_of_alloc(uint32_t site, uint32_t size)
{
    return word_of_block(mp_size_class(size), size, site);
}

void mp_steps_keep_to_thread(const mp_ledger *ledger, uint32_t tid, mp_step *first,
                             const mp_step *end)
{
    for (mp_step *step = first; step < end; step++)
        if (is_of_alloc(step) && ledger->sites.items[part(step->note, SITE)].tid != tid)
            step->note = 0;
}

/* The level and the process's share are brought up to date only at the end, and when either may
 * have risen above its `recent`. */
typedef struct {
    mp_ledger *ledger;
    mp_site *sites;
    mp_share *share;
    uint64_t time;
    uint64_t live, ceiling; /* both count as the level does */
    uint64_t latest;        /* the thread's, as a slot with no offset */
} step_state;

INLINED void settle(const step_state *at)
{
    mp_level *level = &at->ledger->levels[MP_MEMORY_HEAP];
    at->share->live += at->live - level->live;
    level->live = at->live;
}

INLINED void find_ceiling(step_state *at)
{
    const uint64_t recent = at->share->recent, room = recent - MP_LOWER(recent, at->share->live);
    at->ceiling = MP_LOWER(at->ledger->levels[MP_MEMORY_HEAP].recent, at->live + room);
}

/* These change nothing if they give false. */
INLINED bool allocate(step_state *at, const mp_step *step, mp_block_slot *slot)
{
    mp_level *level = &at->ledger->levels[MP_MEMORY_HEAP];
    const uint64_t note = step->note, size = part(note, SIZE);
    mp_site *site = &at->sites[part(note, SITE)];
    const uint64_t before = load(&site->sums[MP_SUM_LIVE]), live = before + one_block(size);
    const uint64_t allocated = load(&site->sums[MP_SUM_ALLOCATED]) + one_block(size);
    if (!LIKELY(!slot->value) || !LIKELY(!((before | live | allocated) & SIGNS)))
        return false;

    store(&site->sums[MP_SUM_ALLOCATED], allocated);
    mp_site_save(at->ledger, site, level->serial);
    store(&site->sums[MP_SUM_LIVE], live);
    at->latest = note & ~OFFSET;
    store(slot, at->latest | offset_of(step));
    step->span->count++;
    level->class_blocks[part(note, OFFSET)] += MP_ONE_BLOCK;
    level->class_bytes[part(note, OFFSET)] += size;
    at->live += size;
    if (!LIKELY(at->live <= at->ceiling)) {
        settle(at);
        mp_share_note_rise(at->share);
        mp_level_note_rise(level, at->time);
        find_ceiling(at);
    }
    return true;
}

/* The caller empties the slot. */
INLINED bool release(step_state *at, const mp_step *step, const mp_block_slot *slot)
{
    const uint64_t block = load(slot) ^ offset_of(step), size = part(block, SIZE);
    if (!LIKELY(!(block & OFFSET)) || !LIKELY(size != MP_HAS_DETAIL))
        return false;
    mp_site *site = &at->sites[part(block, SITE)];
    const uint64_t before = load(&site->sums[MP_SUM_LIVE]), live = before - one_block(size);
    /* This also stops at an empty slot, and at a site that is not counted: neither has a block. */
    if (!LIKELY(!((before | live) & SIGNS)))
        return false;

    if (!((block ^ at->latest) & SIZE) &&
        (block == at->latest ||
         (at->latest && mp_sites_are_alike(site, &at->sites[part(at->latest, SITE)])))) {
        const uint64_t temporary = load(&site->sums[MP_SUM_TEMPORARY]) + one_block(size);
        if (!LIKELY(!(temporary & SIGNS)))
            return false;
        store(&site->sums[MP_SUM_TEMPORARY], temporary);
    }
    at->latest = 0;
    mp_site_save(at->ledger, site, at->ledger->levels[MP_MEMORY_HEAP].serial);
    store(&site->sums[MP_SUM_LIVE], live);
    at->live -= size;
    return true;
}

INLINED bool take_direct(step_state *at, const mp_step *step)
{
    if (step->note != MP_NOTE_OF_FREE)
        return allocate(at, step, step->first);
    if (!release(at, step, step->first))
        return false;
    mp_block_span_empty(step->span, step->first);
    return true;
}

INLINED bool take_hashed(step_state *at, const mp_step *step)
{
    mp_block_span *span = step->span;
    mp_block_slot *slot = mp_block_span_probe_from(span, step->first, step->offset);
    if (step->note != MP_NOTE_OF_FREE)
        return span->count < span->limit && ++span->uses < MP_USES_OF_BUSY_SPAN &&
               allocate(at, step, slot);
    if (!release(at, step, slot))
        return false;
    mp_block_span_remove(span, slot);
    return true;
}

INLINED bool take(step_state *at, const mp_step *step)
{
    return LIKELY(step->span->is_direct) ? take_direct(at, step) : take_hashed(at, step);
}

INLINED bool is_stray(const mp_step *step)
{
    return step->note == MP_NOTE_OF_FREE && !mp_block_is_at(*mp_step_slot(step), step->offset);
}

const mp_step *mp_steps_take(mp_ledger *ledger, mp_thread_state *thread, uint64_t time,
                             bool skips_strays, const mp_step *first, const mp_step *end)
{
    uint64_t *class = &thread->latest[MP_MEMORY_HEAP];
    step_state at = {.ledger = ledger,
                     .sites = ledger->sites.items,
                     .share = &ledger->shares[thread->facts.process][MP_MEMORY_HEAP],
                     .time = time,
                     .live = ledger->levels[MP_MEMORY_HEAP].live,
                     .latest = word_of_block(0, MP_LOWER(*class & UINT32_MAX, MP_HAS_DETAIL),
                                             (uint32_t)(*class >> 32))};
    const uint64_t latest_before = at.latest;
    find_ceiling(&at);
    const mp_step *step = first;
    while (step < end && LIKELY(step->note) &&
           (LIKELY(take(&at, step)) || (skips_strays && is_stray(step))))
        step++;
    settle(&at);
    if (at.latest != latest_before)
        *class = mp_block_class((uint32_t)part(at.latest, SITE), part(at.latest, SIZE));
    return step;
}
