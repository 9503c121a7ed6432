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

/* False if the record could not be written, or if the process has drained meanwhile, so that one of
 * the two has worked in vain. */
static bool drain_record(mp_drain *drain)
{
    const mp_drain_goal goal = {.now = mp_instant_now(drain->tail)};
    const uint64_t drained = drained_blocks(&drain->state);
    mp_drain_result result;
    /* The first steps may have room only for definitions. */
    do
        result = mp_drain_step(drain, &goal);
    while (result == MP_DRAIN_MORE && drained_blocks(&drain->state) == drained);
    uint64_t now = mp_monotonic_now();
    rest_until = now + MP_LOWER(now - goal.now.nanoseconds, SLOWEST_RECORD_NS);
    bool is_own = drain->commit / 2 % MP_PARTIES == drain->party;
    return (result == MP_DRAIN_MORE || result == MP_DRAIN_DONE) && is_own &&
           atomic_load(&drain->tail->blocks_filled) < drained + MP_RELIEVED_BLOCKS;
}

/* A `due` of 0 leaves the records to the process. */
static void promise(mp_relief *relief, mp_tail *tail, uint64_t due)
{
    relief->due = due;
    if (atomic_load(&tail->is_relieved) != (due != 0))
        atomic_store(&tail->is_relieved, due != 0);
}

static void suspend(mp_relief *relief)
{
    relief->suspension =
        MP_LOWER(2 * relief->suspension + FIRST_SUSPENSION_NS, LONGEST_SUSPENSION_NS);
    relief->suspended_until = relief->counted_at + relief->suspension;
}

/* When the next record should be ready, at that pace. */
static uint64_t plan_visit(mp_relief *relief, const mp_drain_state *state, uint64_t block_ns)
{
    relief->due_count = drained_blocks(state) + MP_RECORD_BLOCKS;
    uint64_t wanted = relief->due_count + LATE_BLOCKS;
    uint64_t missing = wanted - MP_LOWER(wanted, relief->filled);
    return MP_HIGHER(relief->counted_at + MP_LOWER(missing, 2 * MP_RECORD_BLOCKS) * block_ns,
                     rest_until);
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
    relief->counted_at = now;
    relief->filled = filled;
    bool goes_on = block_ns <= SLOWEST_RECORD_NS / MP_RECORD_BLOCKS &&
                   now >= relief->suspended_until && mp_drain_refresh(drain);
    uint64_t waiting = goes_on ? waiting_blocks(drain) : 0;
    bool has_drained = false;
    if (waiting >= MP_RECORD_BLOCKS && !relief->due) {
        goes_on = false; /* the process has begun this record */
    } else if (waiting >= MP_RECORD_BLOCKS && waiting <= MOST_BLOCKS && now >= rest_until) {
        goes_on = has_drained = drain_record(drain);
        if (has_drained)
            relief->suspension -= relief->suspension / 16;
        else
            suspend(relief);
    }
    promise(relief, drain->tail, goes_on ? plan_visit(relief, &drain->state, block_ns) : 0);
    return has_drained;
}

int mp_relief_wait(const mp_relief *relief, int most_ms)
{
    if (!relief->due)
        return most_ms;
    uint64_t now = mp_monotonic_now();
    uint64_t wait = relief->due > now ? (relief->due - now) / MILLISECOND : 0;
    return (int)MP_LOWER(MP_HIGHER(wait, 1), (uint64_t)most_ms);
}
