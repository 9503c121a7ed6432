#include "libfmt/parity/plan.h"

#include "libfmt/segment.h"

enum {
    FEWEST_PARITY_SHARDS = 3,
    SMALL_RUN = 4 << 10,
    LARGE_RUN = 64 << 10,
    LARGE_FILE = MP_GROUP_SIZE / 103 * 100, /* with its parity, it passes 4 MiB */
    LONGEST_WAIT = 7 << 20,
    SHARD_STEP = 64 /* which vector code takes whole */
};

static unsigned rounded_up(uint64_t size, uint64_t unit)
{
    return (unsigned)((size + unit - 1) / unit);
}

static uint64_t percent_of(const mp_protection *state)
{
    return MP_HIGHER(state->percent, MP_PARITY_DEFAULT);
}

static uint64_t less(uint64_t amount, uint64_t part)
{
    return amount - MP_LOWER(amount, part);
}

/* What is left to spend if the segment ends at this length. */
static uint64_t allowance_at_end(const mp_protection *state, uint64_t length)
{
    return less(less(length, state->spent) / 100 * percent_of(state),
                state->spent + MP_SEAL_RECORD_SIZE);
}

/* A group waits until the segment can afford both it and a closing group. */
bool mp_protection_is_due(const mp_protection *state, uint64_t length)
{
    uint64_t waiting = less(length, state->covered);
    return state->percent && waiting > MP_GROUP_SIZE &&
           (waiting > LONGEST_WAIT || allowance_at_end(state, length) >= 2 * MP_CLOSING_RESERVE);
}

static uint64_t allowance_of(const mp_protection *state, size_t size, bool closing)
{
    uint64_t end = state->covered + size, percent = percent_of(state);
    uint64_t left = closing
                        ? allowance_at_end(state, end)
                        : less(end / (100 + percent) * percent, state->spent + MP_CLOSING_RESERVE);
    return MP_LOWER(left, (uint64_t)size * percent / 100 + MP_CLOSING_RESERVE);
}

/* The longest run of damage that the group must heal. */
static uint32_t least_run(uint64_t length)
{
    uint64_t eighth_with_parity = (length + length / 4 + 1024) / 8;
    return length > LARGE_FILE ? LARGE_RUN : (uint32_t)MP_LOWER(eighth_with_parity, SMALL_RUN);
}

static uint32_t stored_size(const mp_group_table *table)
{
    unsigned records = rounded_up(table->parity_shards, mp_shards_in_a_record(table->shard_size));
    return (uint32_t)(2 * (MP_HEADER_SIZE + mp_table_size(table))) +
           records * (MP_HEADER_SIZE + MP_PARITY_PREFIX) + table->parity_shards * table->shard_size;
}

typedef struct {
    uint32_t shard_size, stored;
    unsigned data_shards, parity_shards;
} shape;

static void take_shape(mp_group_table *table, shape chosen)
{
    table->shard_size = chosen.shard_size;
    table->data_shards = chosen.data_shards;
    table->parity_shards = chosen.parity_shards;
    table->stored = stored_size(table);
}

/* With the most parity shards that the allowance buys, and no fewer than the run needs. It has no
 * stored size if those are too many. */
static shape shape_for(mp_group_table *table, uint32_t shard_size, uint32_t run, uint64_t allowance)
{
    shape result = {shard_size, 0, rounded_up(table->size, shard_size), 0};
    /* At worst, a run takes the short shard and reaches one byte into another at each end. */
    uint32_t last = table->size - (result.data_shards - 1) * shard_size;
    unsigned fewest = MP_HIGHER(rounded_up(less(run, last), shard_size) + 2, FEWEST_PARITY_SHARDS);
    if (result.data_shards + fewest > MP_MAX_SHARDS)
        return result;
    result.parity_shards = (unsigned)MP_LOWER(MP_HIGHER(allowance / shard_size, fewest),
                                              MP_MAX_SHARDS - result.data_shards);
    for (;; result.parity_shards--) {
        take_shape(table, result);
        result.stored = table->stored;
        if (result.stored <= allowance || result.parity_shards == fewest)
            return result;
    }
}

/* Within the allowance, the longest run that is healed wins. Beyond it, the lowest cost. */
static bool is_better(shape a, shape b, uint64_t allowance)
{
    if (a.stored > allowance || b.stored > allowance)
        return a.stored < b.stored;
    return (a.parity_shards - 1) * a.shard_size > (b.parity_shards - 1) * b.shard_size;
}

void mp_plan_group(const mp_protection *state, size_t size, bool closing, mp_group_table *table)
{
    table->number = state->groups;
    table->size = (uint32_t)size;
    table->closing = closing;
    uint32_t run = least_run(state->covered + size);
    uint64_t allowance = allowance_of(state, size, closing);
    shape best = {.stored = UINT32_MAX};
    for (uint32_t shard_size = MP_MIN_SHARD_SIZE; shard_size <= MP_MAX_SHARD_SIZE;
         shard_size += shard_size < 8 * SHARD_STEP ? SHARD_STEP / 4 : SHARD_STEP) {
        /* From here on, all cost too much. */
        if ((uint64_t)FEWEST_PARITY_SHARDS * shard_size > MP_HIGHER(allowance, best.stored))
            break;
        shape tried = shape_for(table, shard_size, run, allowance);
        if (tried.stored && is_better(tried, best, allowance))
            best = tried;
    }
    take_shape(table, best);
}
