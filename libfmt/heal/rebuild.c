/* Rebuilds damaged groups from their shards, and puts them in their places (format.md, 10.1).
 *
 * It goes from the last group to the first, since a group's records lie in later groups. */
#include "libfmt/heal/groups.h"
#include "libfmt/memory_file.h"
#include "libfmt/metadata.h"
#include "libfmt/parity/code.h"
#include "libfmt/rules.h"

#include <errno.h>

enum {
    NEARBY = 512 << 10, /* other records may stand among a group's own */
    SOLVING_SHARE = 16,
    SMALLEST_SEGMENT = MP_SIGNATURE_SIZE + MP_HEADER_SIZE + MP_SEAL_RECORD_SIZE
};

typedef struct {
    mp_healer *healer;
    mp_shards shards;
    mp_buffer bytes, later; /* this group's, and those of the one that was rebuilt last */
    bool fresh;             /* the segment's own seal has shown that its parity is not stale */
} group_healer;

static bool meets_damage(mp_healer *healer, const mp_parity_group *group)
{
    for (const mp_landmark *mark = mp_landmark_reaching(healer, group->from);
         mark < mp_landmarks_end(healer) && mark->offset <= group->to; mark++)
        if (mp_landmark_is_damage(mark))
            return true;
    return false;
}

static void search_around(group_healer *job, const mp_parity_group *group, const mp_file *file)
{
    const mp_group_table *table = &job->shards.table;
    unsigned data = table->data_shards, all = data + table->parity_shards;
    uint64_t first = group->first_table->offset, last = group->last_table->offset;
    uint64_t stored = group->reach, moved = file == job->healer->file ? 0 : NEARBY;
    uint64_t end = MP_HIGHER(group->to, group->from + group->size);
    const mp_shard_search searches[] = {
        {file, first, last, data, all, data},
        {file, mp_before(first, stored + NEARBY), last + stored + NEARBY, data, all, data},
        {file, mp_before(group->from, stored + moved), end + stored + moved, 0, data, data}};
    for (size_t i = 0; i < sizeof searches / sizeof *searches; i++)
        mp_shards_search(job->healer, &job->shards, searches[i]);
}

/* One run of damage leaves each other shard in line with the group's start or with its end. */
static bool gather(group_healer *job, const mp_parity_group *group)
{
    mp_healer *healer = job->healer;
    mp_shards *shards = &job->shards;
    unsigned data = shards->table.data_shards, all = data + shards->table.parity_shards;
    uint64_t shard_size = shards->table.shard_size, moved = mp_before(group->to, group->size);
    for (unsigned i = 0; i < data; i++)
        if (!mp_shards_try(healer, shards, i, group->from + i * shard_size) && moved != group->from)
            mp_shards_try(healer, shards, i, moved + i * shard_size);
    search_around(job, group, healer->file);
    mp_file later = {.source = mp_memory_source(job->later.items, job->later.count),
                     .size = job->later.count};
    mp_shards_search(healer, shards, (mp_shard_search){&later, 0, later.size, data, all, data});
    healer->window.file = NULL;
    for (size_t i = 0; i < healer->copy_count; i++)
        search_around(job, group, healer->copies[i]);
    return shards->count >= data;
}

/* False if the result breaks [parity.checks]. */
static bool solve(group_healer *job)
{
    mp_shards *shards = &job->shards;
    const mp_group_table *table = &shards->table;
    uint8_t *pointers[MP_MAX_SHARDS];
    uint64_t missing = 0;
    for (unsigned i = 0; i < table->data_shards + table->parity_shards; i++) {
        pointers[i] = shards->bytes + (size_t)i * table->shard_size;
        missing += i < table->data_shards && !shards->known[i];
        if (i >= table->data_shards && shards->known[i])
            mp_apply_mask(pointers[i], table->shard_size, table->mask);
    }
    if (!mp_healer_spend(job->healer, missing * table->size / SOLVING_SHARE))
        return false;
    if (!mp_shards_decode(job->healer->files->allocator, table, pointers, shards->known))
        job->healer->error = ENOMEM;
    for (unsigned i = 0; i < table->data_shards && !job->healer->error; i++)
        if (!shards->known[i] &&
            mp_shard_check(0, pointers[i], mp_shard_length(table, i)) != table->checks[i])
            return false;
    return !job->healer->error;
}

/* Leaves the group's bytes in job->bytes. Gives the id of the rule that prevents that, or NULL. */
static const char *rebuild(group_healer *job, const mp_parity_group *group)
{
    mp_healer *healer = job->healer;
    mp_shards *shards = &job->shards;
    const mp_group_table *table = &shards->table;
    if (!mp_shards_open(healer, shards, group->first_table))
        return "parity.table";
    size_t padded = (size_t)table->data_shards * table->shard_size;
    if (!MP_RESERVE(healer->files->allocator, job->bytes,
                    padded + (size_t)table->parity_shards * table->shard_size)) {
        healer->error = ENOMEM;
        return "parity.shards";
    }
    shards->bytes = job->bytes.items;
    job->bytes.count = table->size;
    memset(shards->bytes + table->size, 0, padded - table->size);
    return !gather(job, group) ? "parity.shards" : !solve(job) ? "parity.checks" : NULL;
}

static bool stands_at(mp_healer *healer, uint64_t offset, const uint8_t *bytes, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = MP_LOWER(size - done, MP_READ_AHEAD);
        const uint8_t *view = mp_healer_view(healer, healer->file, offset + done, part);
        if (!view || memcmp(view, bytes + done, part) != 0)
            return false;
    }
    return true;
}

/* Whether an undamaged stretch of the file is in the rebuilt bytes from *passed on. One that goes
 * on beyond the group must be at that end of them. */
static bool holds(group_healer *job, uint64_t from, uint64_t to, bool at_start, bool at_end,
                  size_t *passed)
{
    mp_healer *healer = job->healer;
    const uint8_t *bytes = job->bytes.items;
    if (to - from > job->bytes.count - *passed)
        return false;
    size_t size = (size_t)(to - from), head = MP_LOWER(size, MP_HEADER_SIZE);
    size_t latest = job->bytes.count - size, last = at_start ? 0 : latest;
    /* A header may stand twice, as a table's does. */
    for (size_t at = at_end ? latest : *passed; at <= last; at++) {
        const uint8_t *header = mp_healer_spend(healer, (last - at + size) / SOLVING_SHARE)
                                    ? mp_healer_view(healer, healer->file, from, head)
                                    : NULL;
        const uint8_t *match = header ? memmem(bytes + at, last - at + head, header, head) : NULL;
        if (!match)
            return false;
        at = (size_t)(match - bytes);
        *passed = at + size;
        if (stands_at(healer, from, match, size))
            return true;
    }
    return false;
}

/* [parity.keeps] */
static bool keeps_intact_records(group_healer *job, const mp_parity_group *group)
{
    uint64_t from = group->from;
    bool at_start = true;
    size_t passed = 0;
    for (const mp_landmark *mark = mp_landmark_reaching(job->healer, from);
         mark < mp_landmarks_end(job->healer) && mark->offset <= group->to; mark++) {
        if (!mp_landmark_is_damage(mark))
            continue;
        if (mark->offset > from && !holds(job, from, mark->offset, at_start, false, &passed))
            return false;
        from = MP_HIGHER(from, mp_landmark_end(mark));
        at_start = false;
    }
    return from >= group->to || holds(job, from, group->to, at_start, true, &passed);
}

static bool read_seal(const uint8_t *bytes, mp_record *record, mp_segment_totals *totals)
{
    return bytes && mp_record_decode(bytes, record) && record->type == MP_RECORD_SEAL &&
           mp_decode_seal(mp_cursor_over(bytes + MP_HEADER_SIZE, MP_SEAL_SIZE), totals);
}

/* Whether the bytes are the seal for these totals, with others inserted somewhere in it. */
static bool is_split_seal(mp_healer *healer, uint64_t from, uint64_t to,
                          const mp_segment_totals *totals)
{
    uint8_t seal[MP_SEAL_RECORD_SIZE];
    mp_put_seal(seal, totals, &(mp_record){0});
    size_t same = 0;
    while (same < sizeof seal && stands_at(healer, from + same, seal + same, 1))
        same++;
    return stands_at(healer, mp_before(to, sizeof seal - same), seal + same, sizeof seal - same);
}

/* After a closing group come only its own records and a last seal. If those are damaged, the
 * segment can end with the seal in the group. Gives the end of what is then left out, or the
 * group's own end if nothing is: all is whole, or [parity.ending] forbids it. */
static uint64_t judge_ending(group_healer *job, const mp_parity_group *group, uint64_t limit)
{
    mp_healer *healer = job->healer;
    mp_record record;
    mp_segment_totals inner, outer;
    if (group->size < MP_SEAL_RECORD_SIZE ||
        !read_seal(job->bytes.items + group->size - MP_SEAL_RECORD_SIZE, &record, &inner))
        return group->to;
    mp_totals_count(&inner, &record);
    uint64_t stored = job->shards.table.stored, sealed_at = inner.length + stored;
    uint64_t end = group->to, last_hole = end;
    bool has_hole = false;
    const mp_landmark *mark = mp_landmark_reaching(healer, end);
    for (; mark < mp_landmarks_end(healer) && mark->offset <= end && end < limit; mark++) {
        if (mark->offset < group->to || mark->kind == MP_LANDMARK_BREAK)
            continue;
        if (mark->kind == MP_LANDMARK_SIGNATURE || !mp_healer_spend(healer, MP_HEADER_SIZE))
            break;
        const uint8_t *bytes = mp_healer_view(healer, healer->file, end,
                                              (size_t)MP_LOWER(mark->length, MP_SEAL_RECORD_SIZE));
        if (mark->kind == MP_LANDMARK_SEAL) {
            job->fresh = read_seal(bytes, &record, &outer) && outer.length == sealed_at;
            bool whole = !has_hole && end - group->to == stored;
            return job->fresh && !whole ? mp_landmark_end(mark) : group->to;
        }
        if (mark->kind == MP_LANDMARK_PARITY && bytes && mp_record_decode(bytes, &record))
            mp_totals_count(&inner, &record);
        has_hole |= mark->kind == MP_LANDMARK_HOLE;
        last_hole = mark->offset;
        end = MP_LOWER(mp_landmark_end(mark), limit);
    }
    bool at_signature = mark < mp_landmarks_end(healer) && mark->offset == end &&
                        mark->kind == MP_LANDMARK_SIGNATURE;
    if (end < limit && !at_signature)
        return group->to;
    /* Longer damage may have swallowed another segment. */
    bool is_short =
        end - group->to < stored + MP_SEAL_RECORD_SIZE + SMALLEST_SEGMENT &&
        end - group->from < group->size + stored + MP_SEAL_RECORD_SIZE + SMALLEST_SEGMENT;
    return is_short || is_split_seal(healer, last_hole, end, &inner) ? end : group->to;
}

/* The same doubt, at a segment's start: extra bytes go only if they were plainly inserted. */
static void judge_excess(group_healer *job, mp_parity_group *group)
{
    if (group->excess < SMALLEST_SEGMENT)
        return;
    size_t same = 0, size = mp_shard_length(&job->shards.table, 0);
    const uint8_t *start = mp_healer_view(job->healer, job->healer->file, group->from, size);
    while (start && same < size && start[same] == job->bytes.items[same])
        same++;
    if (!job->healer->was_rebuilt && stands_at(job->healer, group->from + group->excess + same,
                                               job->bytes.items + same, size - same))
        return;
    group->from = MP_LOWER(group->from + group->excess, group->to);
    group->from_is_sure = false;
}

/* Replaces all but the shards that already stand in order. */
static void put_in_place(group_healer *job, const mp_parity_group *group, size_t rank, uint64_t end)
{
    const mp_shards *shards = &job->shards;
    const uint8_t *bytes = job->bytes.items;
    uint64_t at = group->from;
    size_t placed = 0, kept = 0;
    for (unsigned i = 0; i < shards->table.data_shards; i++) {
        size_t start = (size_t)i * shards->table.shard_size;
        size_t length = mp_shard_length(&shards->table, i);
        if (!shards->known[i] || shards->places[i] < at || shards->places[i] > group->to ||
            shards->places[i] + length > group->to)
            continue;
        mp_healer_replace(job->healer, rank, at, shards->places[i], bytes + placed, start - placed);
        at = shards->places[i] + length;
        placed = start + length;
        kept += length;
    }
    mp_healer_replace(job->healer, rank, at, end, bytes + placed, group->size - placed);
    mp_healer_spend(job->healer, SOLVING_SHARE * (uint64_t)(group->size - kept));
}

static void heal_group(group_healer *job, mp_parity_group *group, size_t rank,
                       const mp_parity_group *next)
{
    bool is_last = !next || !next->follows;
    job->fresh &= !is_last;
    bool damaged = meets_damage(job->healer, group), fits = group->to - group->from == group->size;
    if (!(is_last && group->closing) && !damaged && (fits || !job->fresh))
        return;
    const char *obstacle = rebuild(job, group);
    uint64_t end = group->to;
    if (!obstacle) {
        judge_excess(job, group);
        if (is_last && group->closing)
            end = judge_ending(job, group, next ? next->from : job->healer->file->size);
        /* More than a run's worth of intact records may be all that is left of another capture. */
        bool vouched_for = job->fresh && (fits || (group->from_is_sure && group->to_is_sure)) &&
                           group->to - group->from <= (uint64_t)group->size + group->reach;
        if (!vouched_for && !((damaged || fits) && keeps_intact_records(job, group)))
            obstacle = "parity.keeps";
    }
    if (obstacle) {
        job->healer->obstacle = obstacle;
        return;
    }
    put_in_place(job, group, rank, end);
    mp_buffer spare = job->later;
    job->later = job->bytes;
    job->bytes = spare;
}

void mp_heal_by_parity(mp_healer *healer)
{
    mp_parity_groups groups = {0};
    group_healer job = {.healer = healer};
    mp_find_parity_groups(healer, &groups);
    for (size_t i = groups.count; i-- && mp_healer_spend(healer, 1);)
        heal_group(&job, &groups.items[i], i, i + 1 < groups.count ? &groups.items[i + 1] : NULL);
    if (groups.count && !healer->search_budget)
        healer->obstacle = "heal.effort";
    mp_release(healer->files->allocator, groups.items);
    mp_release(healer->files->allocator, job.bytes.items);
    mp_release(healer->files->allocator, job.later.items);
}
