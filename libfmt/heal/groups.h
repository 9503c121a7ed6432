/* Lists the groups of a file, and finds the bytes that stand where each one was.
 *
 * No table holds an offset. A group starts where its first shard is found, or else where the group
 * before it ends. If damage has taken both, any place within that damage will do. */
#ifndef MP_LIBFMT_HEAL_GROUPS_H
#define MP_LIBFMT_HEAL_GROUPS_H

#include "libfmt/heal/shards.h"

typedef struct {
    const mp_landmark *first_table, *last_table; /* the same, if only one copy is intact */
    uint64_t identity;                           /* the hash of its checks */
    uint32_t number, size, reach;                /* reach: the most that damage may have moved it */
    uint32_t stored;                             /* the size of its records */
    bool closing;
    bool follows; /* the group before it in the list is the one before it in its segment */
    uint64_t from, to;
    bool from_is_sure, to_is_sure;
    uint64_t
        excess; /* bytes at the start of a segment that may be an insertion, or another segment */
} mp_parity_group;

typedef MP_VECTOR(mp_parity_group) mp_parity_groups;

/* In order of offset, and not overlapping. */
void mp_find_parity_groups(mp_healer *healer, mp_parity_groups *groups);

/* The first landmark that ends at or after the offset, or the end of them all. */
const mp_landmark *mp_landmark_reaching(const mp_healer *healer, uint64_t offset);

static inline const mp_landmark *mp_landmarks_end(const mp_healer *healer)
{
    return healer->landmarks->items + healer->landmarks->count;
}

#endif
