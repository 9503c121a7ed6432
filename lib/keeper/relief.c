#include "lib/keeper/relief.h"

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/tail/entry.h"

enum {
    MILLISECOND = 1000000,
    /* A slower process is drained by the clock before it has a full record. */
    SLOWEST_RECORD_NS = 250 * MILLISECOND,
    FIRST_SUSPENSION_NS = 250 * MILLISECOND,
    LONGEST_SUSPENSION_NS = 2000 * MILLISECOND,
    /* Coming early costs a second visit. */
    LATE_BLOCKS = 16,
    /* With more than this waiting, the process would begin the record before the keeper is done. */
    MOST_BLOCKS = MP_RELIEVED_BLOCKS - 32
};

/* Relief takes at most half of the keeper's time, however many processes are busy. */
static uint64_t rest_until;

/* Those that the drain has passed, rounded up. */
static uint64_t drained_blocks(const mp_drain_state *state)
{
    uint64_t entries = MP_BLOCK_ENTRIES - 1;
    for (size_t block = MP_OUTSIDE_BLOCKS; block < MP_BLOCKS; block++)
        entries += state->cursors[block];
    return entries / MP_BLOCK_ENTRIES;
}

static uint64_t waiting_blocks(const mp_drain *drain)
{
    uint64_t filled = atomic_load(&drain->tail->blocks_filled);
    uint64_t drained = drained_blocks(&drain->state);
    return filled > drained ? filled - drained : 0;
}

/* False if the process has drained meanwhile, so that one of the two has worked in vain. */
static bool drain_record(mp_drain *drain)
{
    const mp_drain_goal goal = {.now = mp_instant_now(drain->tail)};
    uint64_t drained = drained_blocks(&drain->state);
    /* The first steps may have room only for definitions. */
    while (mp_drain_step(drain, &goal) == MP_DRAIN_MORE && drained_blocks(&drain->state) == drained)
        ;
    uint64_t now = mp_monotonic_now();
    rest_until = now + MP_LOWER(now - goal.now.nanoseconds, SLOWEST_RECORD_NS);
    return atomic_load(&drain->tail->blocks_filled) < drained + MP_RELIEVED_BLOCKS;
}

static void promise(mp_relief *relief, mp_tail *tail, uint64_t due)
{
    relief->due = due;
    if (atomic_load(&tail->is_relieved) != (due != 0))
        atomic_store(&tail->is_relieved, due != 0);
}

bool mp_relief_step(mp_relief *relief, mp_drain *drain, uint64_t now)
{
    uint64_t filled = atomic_load(&drain->tail->blocks_filled);
    bool is_early = now + MILLISECOND / 2 < relief->due && filled < relief->due_count;
    if (is_early || now < relief->counted_at + MILLISECOND / 2)
        return false;
    uint64_t block_ns = filled > relief->filled
                            ? (now - relief->counted_at) / (filled - relief->filled)
                            : UINT64_MAX;
    bool was_promised = relief->due;
    relief->counted_at = now;
    relief->filled = filled;
    if (block_ns > SLOWEST_RECORD_NS / MP_RECORD_BLOCKS || now < relief->suspended_until ||
        !mp_drain_refresh(drain)) {
        promise(relief, drain->tail, 0);
        return false;
    }
    uint64_t waiting = waiting_blocks(drain);
    bool drains =
        was_promised && waiting >= MP_RECORD_BLOCKS && waiting <= MOST_BLOCKS && now >= rest_until;
    if (drains && !drain_record(drain)) {
        relief->suspension =
            MP_LOWER(2 * relief->suspension + FIRST_SUSPENSION_NS, LONGEST_SUSPENSION_NS);
        relief->suspended_until = mp_monotonic_now() + relief->suspension;
        promise(relief, drain->tail, 0);
        return true;
    }
    if (drains)
        relief->suspension -= relief->suspension / 16;
    relief->due_count = drained_blocks(&drain->state) + MP_RECORD_BLOCKS;
    uint64_t wanted = relief->due_count + LATE_BLOCKS;
    uint64_t missing = wanted > filled ? MP_LOWER(wanted - filled, 2 * MP_RECORD_BLOCKS) : 0;
    promise(relief, drain->tail, MP_HIGHER(now + missing * block_ns, rest_until));
    return drains;
}

int mp_relief_wait(const mp_relief *relief, int most_ms)
{
    if (!relief->due)
        return most_ms;
    uint64_t now = mp_monotonic_now();
    uint64_t wait = relief->due > now ? (relief->due - now) / MILLISECOND : 0;
    return (int)MP_LOWER(MP_HIGHER(wait, 1), (uint64_t)most_ms);
}
