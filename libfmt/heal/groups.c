#include "libfmt/heal/groups.h"

#include "lib/base/hash.h"

#include <errno.h>

const mp_landmark *mp_landmark_reaching(const mp_healer *healer, uint64_t offset)
{
    const mp_landmark *low = healer->landmarks->items;
    for (const mp_landmark *high = mp_landmarks_end(healer); low < high;) {
        const mp_landmark *middle = low + (high - low) / 2;
        if (mp_landmark_end(middle) < offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Copies of a file that cat has joined have the same tables. */
static bool is_in_next_copy(const mp_parity_group *group, const mp_landmark *table, uint32_t stored)
{
    bool apart = table->offset - group->first_table->offset >= (uint64_t)stored + group->size;
    for (const mp_landmark *mark = group->last_table; !apart && mark < table; mark++)
        apart = mark->kind == MP_LANDMARK_SIGNATURE || mark->kind == MP_LANDMARK_SEAL;
    return apart;
}

static void list_groups(mp_healer *healer, mp_parity_groups *groups, mp_shards *shards)
{
    const mp_group_table *table = &shards->table;
    mp_parity_group *last = NULL;
    for (size_t i = 0; i < healer->landmarks->count && !healer->error; i++) {
        const mp_landmark *record = &healer->landmarks->items[i];
        if (record->kind != MP_LANDMARK_PARITY || !mp_shards_open(healer, shards, record))
            continue;
        mp_parity_group found = {.first_table = record,
                                 .last_table = record,
                                 .identity = mp_hash(table->checks, 8 * (size_t)table->data_shards),
                                 .number = table->number,
                                 .size = table->size,
                                 .reach = (table->parity_shards + 1) * table->shard_size,
                                 .closing = table->closing};
        found.follows = last && found.number && found.number - 1 == last->number;
        if (last && last->identity == found.identity && last->number == found.number &&
            !is_in_next_copy(last, record, table->stored))
            last->last_table = record;
        else if (!MP_RESERVE(healer->files->allocator, *groups, groups->count + 1) ||
                 !groups->items)
            healer->error = ENOMEM;
        else
            *(last = &groups->items[groups->count++]) = found;
    }
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

/* The damaged place that is nearest to an offset, if there is one within reach. */
static uint64_t nearest_damage(mp_healer *healer, uint64_t offset, uint64_t reach)
{
    uint64_t best = offset, least = reach;
    for (const mp_landmark *mark = mp_landmark_reaching(healer, mp_before(offset, reach));
         mark < mp_landmarks_end(healer) && mark->offset <= offset + reach &&
         mp_healer_spend(healer, 1);
         mark++) {
        uint64_t place = MP_LOWER(MP_HIGHER(offset, mark->offset), mp_landmark_end(mark));
        if (mp_landmark_is_damage(mark) && distance(place, offset) <= least) {
            best = place;
            least = distance(place, offset);
        }
    }
    return best;
}

/* A segment starts at a signature, or at damage that opens the file or follows a seal. */
static bool may_start_segment(const mp_healer *healer, const mp_landmark *mark)
{
    const mp_landmark *before = mark > healer->landmarks->items ? mark - 1 : NULL;
    return mark->kind == MP_LANDMARK_SIGNATURE ||
           (mp_landmark_is_damage(mark) &&
            (!mark->offset || (before && before->kind == MP_LANDMARK_SEAL &&
                               mp_landmark_end(before) == mark->offset)));
}

/* For the first group of a segment, whose `from` is so far where its shards would have it start. */
static void find_segment_start(mp_healer *healer, mp_parity_group *group, uint64_t lowest,
                               uint64_t limit)
{
    const mp_landmark *best = NULL;
    for (const mp_landmark *mark = mp_landmark_reaching(healer, lowest);
         mark < mp_landmarks_end(healer) && mark->offset <= limit && mp_healer_spend(healer, 1);
         mark++)
        if (may_start_segment(healer, mark) &&
            (!best || distance(mark->offset, group->from) < distance(best->offset, group->from)))
            best = mark;
    if (!best)
        return;
    if (best->kind == MP_LANDMARK_SIGNATURE && best > healer->landmarks->items &&
        best[-1].kind == MP_LANDMARK_HOLE && !best[-1].offset && best[-1].length == best->offset)
        best--; /* stray bytes before the file's first signature */
    group->excess = mp_before(group->from, best->offset);
    group->from = best->offset;
    group->from_is_sure = true;
}

/* Looks for the group's last two shards, side by side and before `limit`. */
static bool find_end(mp_healer *healer, const mp_parity_group *group, uint64_t limit, uint64_t *end)
{
    mp_shards shards;
    if (!mp_shards_open(healer, &shards, group->first_table))
        return false;
    unsigned last = shards.table.data_shards - 1, first = last - (last > 0);
    size_t shard_size = shards.table.shard_size;
    if (!mp_shards_try(healer, &shards, first, group->from + first * shard_size))
        mp_shards_search(
            healer, &shards,
            (mp_shard_search){healer->file,
                              mp_before(group->from + first * shard_size, group->reach), limit,
                              first, first + 1, 1});
    if (!shards.known[first] ||
        !mp_shards_try(healer, &shards, last, shards.places[first] + (last - first) * shard_size))
        return false;
    *end = shards.places[last] + mp_shard_length(&shards.table, last);
    return true;
}

static void find_start(mp_healer *healer, mp_parity_group *group, const mp_parity_group *previous,
                       mp_shards *shards)
{
    uint64_t expected = previous ? previous->from + previous->size : 0;
    uint64_t lowest = previous ? mp_before(expected, previous->reach) : 0;
    uint64_t limit = group->first_table->offset;
    if (previous && !group->number)
        lowest = mp_landmark_end(previous->first_table);
    group->from = expected;
    group->from_is_sure = mp_shards_open(healer, shards, group->first_table) &&
                          expected >= lowest && mp_shards_try(healer, shards, 0, expected);
    if (group->from_is_sure || healer->error)
        return;
    /* The short shard proves nothing: it may be a single byte. */
    unsigned whole = MP_HIGHER(group->size / shards->table.shard_size, 1);
    mp_shards_search(healer, shards, (mp_shard_search){healer->file, lowest, limit, 0, whole, 1});
    if (shards->count) {
        limit = shards->places[shards->latest];
        group->from = mp_before(limit, (uint64_t)shards->latest * shards->table.shard_size);
    } else if (!group->follows) {
        group->from = mp_before(limit, group->size);
    }
    group->from_is_sure = mp_shards_try(healer, shards, 0, group->from);
    if (!group->number)
        find_segment_start(healer, group, lowest, limit);
    else if (!group->from_is_sure && previous && group->follows)
        group->from_is_sure = find_end(healer, previous, limit, &group->from);
    if (!group->from_is_sure && group->follows && group->from != expected)
        group->from = nearest_damage(healer, group->from, group->reach);
}

/* A closing group ends where its own records start, or in the damage that took the first of them.
 */
static uint64_t start_of_records(mp_healer *healer, const mp_parity_group *group)
{
    const mp_landmark *mark = group->first_table;
    while (mark > healer->landmarks->items && mp_landmark_end(mark - 1) == mark->offset &&
           (mark[-1].kind == MP_LANDMARK_PARITY || mp_landmark_is_damage(mark - 1)) &&
           mp_healer_spend(healer, 1))
        mark--;
    return mp_landmark_is_damage(mark) ? mp_landmark_end(mark) : mark->offset;
}

void mp_find_parity_groups(mp_healer *healer, mp_parity_groups *groups)
{
    mp_shards shards;
    list_groups(healer, groups, &shards);
    for (size_t i = 0; i < groups->count; i++) {
        mp_parity_group *group = &groups->items[i];
        find_start(healer, group, i ? group - 1 : NULL, &shards);
        group->from = MP_LOWER(group->from, group->first_table->offset);
        group->from = MP_HIGHER(group->from, i ? group[-1].from : 0);
    }
    for (size_t i = 0; i < groups->count; i++) {
        mp_parity_group *group = &groups->items[i];
        const mp_parity_group *next = i + 1 < groups->count ? group + 1 : NULL;
        uint64_t limit = group->first_table->offset;
        if (next && next->follows) {
            group->to = next->from;
            group->to_is_sure = next->from_is_sure;
            continue;
        }
        group->to = group->closing ? start_of_records(healer, group) : group->from + group->size;
        group->to_is_sure = group->closing || find_end(healer, group, limit, &group->to);
        group->to = MP_HIGHER(group->from, MP_LOWER(group->to, next ? next->from : limit));
    }
}
