/* This is Deville and Tille's pivotal sampling. Two blocks meet; one is settled, as kept or as left
 * out, and the other goes on with the bytes that remain. */
#include "lib/edit/compact/thin.h"

typedef struct {
    const mp_draft_block *block;
    uint64_t bytes; /* below the interval */
} contender;

typedef struct {
    uint64_t interval, random;
    mp_draft_blocks *kept;
    bool failed;
} thinner;

/* SplitMix64 */
static uint64_t draw_below(thinner *t, uint64_t limit)
{
    uint64_t mixed = t->random += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return (mixed ^ mixed >> 31) % limit;
}

static void keep(thinner *t, mp_draft_block block, uint64_t weight)
{
    block.weight = weight;
    t->failed |= !MP_PUSH(NULL, *t->kept, block);
}

static void meet(thinner *t, contender *waiting, contender next)
{
    uint64_t both = waiting->bytes + next.bytes;
    if (!waiting->block || !next.block) {
        *waiting = next.block ? next : *waiting;
        return;
    }
    if (both < t->interval) {
        *waiting =
            (contender){draw_below(t, both) < next.bytes ? next.block : waiting->block, both};
        return;
    }
    bool first_wins = draw_below(t, 2 * t->interval - both) < t->interval - next.bytes;
    keep(t, first_wins ? *waiting->block : *next.block, t->interval);
    *waiting = (contender){first_wins ? next.block : waiting->block, both - t->interval};
}

bool mp_thin(const mp_draft_blocks *blocks, uint64_t interval, uint64_t seed, mp_draft_blocks *kept)
{
    thinner t = {interval, seed, kept, false};
    /* By site; and those that end are apart, so that they take nothing from the others' sum. */
    MP_VECTOR(contender) waiting = {0};
    mp_map places = {0};
    for (size_t i = 0; i < blocks->count && !t.failed; i++) {
        const mp_draft_block *block = &blocks->items[i];
        uint64_t bytes = block->weight ? block->weight : block->size;
        if (block->is_release || bytes >= interval) {
            keep(&t, *block, block->weight);
            continue;
        }
        if (!bytes)
            continue;
        mp_map_slot entry = {mp_map_key(block->site, block->died == MP_NEVER), 1,
                             (uint32_t)waiting.count};
        const mp_map_slot *known = mp_map_get(&places, entry.key);
        if (known)
            meet(&t, &waiting.items[known->extra], (contender){block, bytes});
        else
            t.failed =
                !MP_PUSH(NULL, waiting, ((contender){block, bytes})) || !mp_map_put(&places, entry);
    }
    contender rests[2] = {0};
    for (size_t i = 0; i < waiting.count; i++)
        if (waiting.items[i].block && waiting.items[i].bytes)
            meet(&t, &rests[waiting.items[i].block->died == MP_NEVER], waiting.items[i]);
    for (const contender *rest = rests; rest < rests + 2; rest++)
        if (rest->bytes && draw_below(&t, interval) < rest->bytes)
            keep(&t, *rest->block, interval);
    free(waiting.items);
    mp_map_clear(NULL, &places);
    return !t.failed;
}

void mp_thin_count(mp_thin_census *census, const mp_draft_blocks *blocks)
{
    for (size_t i = 0; i < blocks->count; i++) {
        const mp_draft_block *block = &blocks->items[i];
        uint64_t bytes = block->weight ? block->weight : block->size;
        census->blocks[mp_size_class(bytes)] += !block->is_release;
        census->bytes[mp_size_class(bytes)] += bytes;
    }
}

uint64_t mp_thin_interval(const mp_thin_census *census, uint64_t most)
{
    uint64_t larger = 0, smaller_bytes = 0;
    for (unsigned size_class = 0; size_class < MP_SIZE_CLASSES; size_class++)
        larger += census->blocks[size_class];
    if (larger <= most)
        return 0;
    /* The blocks up to a class are sampled, and the larger ones all stay. */
    for (unsigned size_class = 0; size_class < MP_SIZE_CLASSES - 3; size_class++) {
        larger -= census->blocks[size_class];
        smaller_bytes += census->bytes[size_class];
        uint64_t interval = larger < most ? smaller_bytes / (most - larger) + 1 : UINT64_MAX;
        if (interval <= UINT64_C(2) << size_class)
            return MP_HIGHER(interval, UINT64_C(1) << size_class);
    }
    return UINT64_C(1) << (MP_SIZE_CLASSES - 3);
}
