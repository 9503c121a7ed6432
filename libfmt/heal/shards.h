/* Finds the shards of a group by their checks, wherever they stand. */
#ifndef MP_LIBFMT_HEAL_SHARDS_H
#define MP_LIBFMT_HEAL_SHARDS_H

#include "libfmt/heal/healer.h"
#include "libfmt/parity/table.h"

#define MP_ELSEWHERE UINT64_MAX

typedef struct {
    mp_group_table table;
    uint8_t *bytes; /* where each shard goes, at its number times the shard size; or NULL */
    bool known[MP_MAX_SHARDS];
    uint64_t places[MP_MAX_SHARDS]; /* of the known ones in the healer's file, or MP_ELSEWHERE */
    unsigned count, latest;         /* how many are known, and which was found last */
} mp_shards;

/* Forgets all, and takes the table in this PARITY record. False if it holds none. */
bool mp_shards_open(mp_healer *healer, mp_shards *shards, const mp_landmark *record);

/* Whether the shard stands at this offset of the healer's file. */
bool mp_shards_try(mp_healer *healer, mp_shards *shards, unsigned shard, uint64_t offset);

typedef struct {
    const mp_file *file;
    uint64_t from, to;
    unsigned first, end; /* the shards that are looked for */
    unsigned enough;     /* the count of known shards at which the search stops */
} mp_shard_search;

/* Tries every offset of a range. */
void mp_shards_search(mp_healer *healer, mp_shards *shards, mp_shard_search search);

#endif
