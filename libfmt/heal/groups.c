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
static bool is_same_group(const mp_parity_group *group, const mp_parity_group *later)
{
    const mp_landmark *table = later->first_table;
    bool same = group->identity == later->identity && group->number == later->number &&
                table->offset - group->first_table->offset < (uint64_t)later->stored + group->size;
    for (const mp_landmark *mark = group->last_table; same && group->closing && mark < table;
         mark++)
        same = mark->kind != MP_LANDMARK_SIGNATURE && mark->kind != MP_LANDMARK_SEAL;
    return same;
}

static bool comes_next(const mp_parity_group *group, const mp_parity_group *later)
{
    return later->number && later->number - 1 == group->number;
}

/* The list must have room for it. */
static void add_group(mp_parity_groups *groups, mp_parity_group group)
{
    mp_parity_group *last = groups->count ? &groups->items[groups->count - 1] : NULL;
    group.follows = last && comes_next(last, &group);
    if (last && is_same_group(last, &group))
        last->last_table = group.last_table;
    else
        groups->items[groups->count++] = group;
}

static void list_groups(mp_healer *healer, mp_parity_groups *groups, mp_shards *shards)
{
    const mp_group_table *table = &shards->table;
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
                                 .stored = table->stored,
                                 .closing = table->closing};
        if (!MP_RESERVE(healer->files->allocator, *groups, groups->count + 1) || !groups->items)
            healer->error = ENOMEM;
        else
            add_group(groups, found);
    }
}

/* Whether too few of its shards stand around its tables to rebuild it. */
static bool is_remnant(mp_healer *healer, const mp_parity_group *group, mp_shards *shards)
{
    if (!mp_shards_open(healer, shards, group->first_table))
        return false;
    unsigned data = shards->table.data_shards, all = data + shards->table.parity_shards;
    uint64_t table = group->first_table->offset, end = group->last_table->offset + group->stored;
    uint64_t near = mp_before(table, (uint64_t)group->size + group->stored + group->reach);
    mp_shards_search(healer, shards, (mp_shard_search){healer->file, near, end, 0, all, data});
    mp_shards_search(healer, shards,
                     (mp_shard_search){healer->file, mp_before(near, MP_MAX_GROUP_SIZE),
                                       near + shards->table.shard_size, 0, all, data});
    return shards->count < data && mp_healer_spend(healer, 1);
}

/* Of a group that cannot be rebuilt: whether it still shows where a neighbour starts or ends. */
static bool bounds_another(const mp_parity_group *before, const mp_parity_group *group,
                           const mp_parity_group *after)
{
    if (before && after &&
        (is_same_group(before, after) || (!before->closing && comes_next(before, after))))
        return false;
    return (before && !before->closing && comes_next(before, group)) ||
           (after && (comes_next(group, after) || after->identity == group->identity));
}

/* Damage may be stale blocks of another capture, with a table of that one. It would seem to divide
 * the group that it lies in. */
static void drop_strays(mp_healer *healer, mp_parity_groups *groups, mp_shards *shards)
{
    size_t count = groups->count;
    groups->count = 0;
    for (mp_parity_group *group = groups->items, *end = group + count; group < end; group++) {
        if (bounds_another(groups->count ? &groups->items[groups->count - 1] : NULL, group,
                           group + 1 < end ? group + 1 : NULL) ||
            !is_remnant(healer, group, shards))
            add_group(groups, *group);
        else
            healer->obstacle = "parity.shards";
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

/* An earlier segment may hold a closing group's shards too, since a merge has the very records of
 * its inputs. So a start that is too far from the group's end moves up, if a shard stands in line
 * with both. */
static bool pass_earlier_copy(mp_healer *healer, mp_parity_group *group, mp_shards *shards)
{
    uint64_t start = group->closing ? mp_before(start_of_records(healer, group), group->size) : 0;
    uint64_t shard_size = shards->table.shard_size;
    mp_shards earlier = *shards;
    for (unsigned i = 0; group->from + group->reach < start && i < group->size / shard_size; i++) {
        if (mp_shards_try(healer, &earlier, i, group->from + i * shard_size) &&
            mp_shards_try(healer, shards, i, start + i * shard_size)) {
            group->from = start;
            return true;
        }
    }
    return false;
}

/* A misdirected write puts shards where they never stood, and they imply a start before the
 * search's. Goes on to the first that does not. If there is none, much was deleted. */
static void pass_misplaced_shards(mp_healer *healer, mp_shards *shards, mp_shard_search search)
{
    mp_shards later = *shards;
    uint64_t lowest = search.from;
    while (later.places[later.latest] < lowest + (uint64_t)later.latest * later.table.shard_size) {
        search.from = later.places[later.latest] + 1;
        search.enough = later.count + 1;
        mp_shards_search(healer, &later, search);
        if (later.count < search.enough)
            return;
    }
    *shards = later;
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
    if (healer->error || (group->from_is_sure && !pass_earlier_copy(healer, group, shards)))
        return;
    /* The short shard proves nothing: it may be a single byte. */
    unsigned whole = MP_HIGHER(group->size / shards->table.shard_size, 1);
    mp_shard_search search = {healer->file, lowest, limit, 0, whole, 1};
    /* The first shard tells best. But after a closing group it is a table, which stands twice. */
    if (previous && group->follows && !previous->closing) {
        uint64_t farthest = MP_LOWER(expected + 2 * (uint64_t)previous->reach, limit);
        mp_shards_search(healer, shards,
                         (mp_shard_search){healer->file, lowest, farthest, 0, 1, 1});
    }
    mp_shards_search(healer, shards, search);
    if (group->follows && shards->count)
        pass_misplaced_shards(healer, shards, search);
    if (shards->count) {
        limit = shards->places[shards->latest];
        group->from = mp_before(limit, (uint64_t)shards->latest * shards->table.shard_size);
        if (pass_earlier_copy(healer, group, shards))
            limit = shards->places[shards->latest];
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

void mp_find_parity_groups(mp_healer *healer, mp_parity_groups *groups)
{
    mp_shards shards;
    list_groups(healer, groups, &shards);
    /* A copy may have the shards that a group lacks here. */
    if (groups->count > 1 && !healer->copy_count)
        drop_strays(healer, groups, &shards);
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
