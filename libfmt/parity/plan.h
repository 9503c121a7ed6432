/* Chooses the size and the number of a group's shards (format.md, 9.3). */
#ifndef MP_LIBFMT_PARITY_PLAN_H
#define MP_LIBFMT_PARITY_PLAN_H

#include "libfmt/parity.h"
#include "libfmt/parity/table.h"

/* Fills in the next group's table, but for its mask and checks. */
void mp_plan_group(const mp_protection *state, size_t size, bool closing, mp_group_table *table);

static inline unsigned mp_shards_in_a_record(uint32_t shard_size)
{
    return (MP_PARITY_RECORD_MAX - MP_HEADER_SIZE - MP_PARITY_PREFIX) / shard_size;
}

#endif
