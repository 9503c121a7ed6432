/* Gathers sites into the groups that the query asks for: by line, function, process and so on. */
#ifndef MP_REPORT_VIEWS_GROUPS_H
#define MP_REPORT_VIEWS_GROUPS_H

#include "lib/report/views/pass.h"
#include "lib/symbols/frames.h"

/* A process or a thread. Between two runs only the name is compared, and the numbers are 0. */
typedef struct {
    uint32_t pid, tid, stream; /* the stream counts from 1 */
    uint32_t rank_plus_one;
    const char *name, *label;
} mp_group_owner;

/* A site's amounts at first, then a named stack's, then a whole group's. */
typedef struct {
    uint64_t key;
    mp_amount amount, before;
    uint64_t doubtful;
    uint64_t indirect;           /* the bytes of a lost amount that only lost blocks point to */
    uint64_t requested, swapped; /* beside a resident amount */
    uint64_t weight;             /* what it is ranked by */
    uint32_t stack, stacks;      /* the heaviest named stack, and how many there are */
    uint32_t owner;              /* an index, where rows are by process or thread */
    /* The kind of site that has most of its bytes, by a vote in which bytes of two kinds cancel. */
    uint8_t kind;
    bool by_mapping;
    uint64_t dissent; /* the bytes that cancelled */
} mp_group;

/* Zeroed when empty. It may be filled from several passes of one query. */
typedef struct {
    MP_VECTOR(mp_group) entries;
    MP_VECTOR(mp_group_owner) owners;
    mp_map owner_index;
    bool blame_is_settled;
} mp_groups;

void mp_groups_free(mp_groups *groups);

static inline bool mp_groups_by_owner(const mp_query *query)
{
    return query->by == MP_BY_PROCESS || query->by == MP_BY_THREAD;
}

mp_likeness mp_groups_likeness(const mp_query *query);
void mp_group_add(mp_group *sum, const mp_group *entry);

/* The frame that names a stack's group: its headline or, by module, the one that allocates. */
uint32_t mp_groups_frame(const mp_query *query, uint32_t stack);

/* For entries whose stacks were replaced, or whose headlines a later collection may have moved
 * (lib/heap/suspects.h). */
void mp_groups_rekey(mp_groups *groups, const mp_query *query);

/* The key of a site's group, with its stack and owner, and no amounts. */
mp_group mp_groups_entry(mp_groups *groups, mp_pass *pass, size_t site);

/* Adds every site's measure, as its `amount` or as its `before`. */
void mp_groups_collect(mp_groups *groups, mp_pass *pass, mp_measure measure, bool before);

/* Leaves an entry for each named stack of each group, and copies them to the report's profile. */
void mp_groups_add_profile(mp_groups *groups, mp_pass *pass);

/* Leaves an entry for each group that has a weight, the heaviest first. */
void mp_groups_rank(mp_groups *groups, const mp_pass *pass);

#endif
