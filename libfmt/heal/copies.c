/* Fills unreadable bytes from another copy of the file (format.md, 10.3). Where a record is hurt in
 * both, it tries the ways of taking each stretch in which they differ from one or the other. */
#include "libfmt/heal/healer.h"
#include "libfmt/input/bulk.h"
#include "libfmt/rules.h"

#include <errno.h>
#include <string.h>

enum { MOST_STRETCHES = 10, FARTHEST_SHIFT = 1 << 20, LEAD = 32, HASHING_SHARE = 16 };
#define NOT_FOUND UINT64_MAX

typedef struct {
    mp_healer *healer;
    const mp_file *copy;
    uint64_t shift;    /* how much later the last match stood in the copy; it wraps */
    mp_buffer a, b;    /* two readings of one header or payload */
    mp_buffer rebuilt; /* the records so far */
} splicer;

/* After a deletion, a reading may reach past either end of its file. Zeros stand for that part. */
static bool load(splicer *job, mp_buffer *buffer, const mp_file *file, uint64_t offset, size_t size)
{
    mp_healer *healer = job->healer;
    size_t before = offset + size < offset ? (size_t)(0 - offset) : 0;
    offset += before;
    size_t present = (size_t)MP_LOWER(size - before, mp_before(file->size, offset));
    const uint8_t *bytes = mp_healer_view(healer, file, offset, present);
    if (bytes && !MP_RESERVE(healer->files->allocator, *buffer, size + 1))
        healer->error = ENOMEM;
    if (!bytes || !mp_healer_spend(healer, size / HASHING_SHARE + 1))
        return false;
    memset(buffer->items, 0, size);
    memcpy(buffer->items + before, bytes, present);
    buffer->count = size;
    return true;
}

/* Where these bytes of the file stand in the copy. */
static uint64_t find_in_copy(splicer *job, uint64_t offset, size_t size)
{
    mp_healer *healer = job->healer;
    if (!load(job, &job->a, healer->file, offset, size))
        return NOT_FOUND;
    uint64_t place = MP_LOWER(offset + job->shift, job->copy->size);
    const uint8_t *bytes = mp_healer_view(healer, job->copy, place, size);
    if (!bytes || memcmp(bytes, job->a.items, size) != 0) {
        uint64_t from = mp_before(place, FARTHEST_SHIFT);
        size_t span = (size_t)(MP_LOWER(place + FARTHEST_SHIFT, job->copy->size) - from);
        bytes = mp_healer_spend(healer, span / HASHING_SHARE)
                    ? mp_healer_view(healer, job->copy, from, span)
                    : NULL;
        const uint8_t *match = bytes ? memmem(bytes, span, job->a.items, size) : NULL;
        if (!match)
            return NOT_FOUND;
        place = from + (size_t)(match - bytes);
    }
    job->shift = place - offset;
    return place;
}

/* Cuts the bytes at the longest runs in which the readings agree. Gives the count of stretches, and
 * their bounds in order. */
static size_t cut(const uint8_t *a, const uint8_t *b, size_t size,
                  size_t bounds[MOST_STRETCHES + 1])
{
    size_t runs[MOST_STRETCHES], count = 1;
    bounds[0] = 0;
    for (size_t at = 0, after_last = 0; at < size; at++) {
        if (a[at] == b[at])
            continue;
        size_t run = at - after_last, shortest = 1;
        bool is_first = !after_last;
        after_last = at + 1;
        for (size_t i = 2; i < count; i++)
            shortest = runs[i] < runs[shortest] ? i : shortest;
        if (is_first || (count == MOST_STRETCHES && run <= runs[shortest]))
            continue;
        if (count == MOST_STRETCHES) {
            size_t moved = (--count - shortest) * sizeof(size_t);
            memmove(runs + shortest, runs + shortest + 1, moved);
            memmove(bounds + shortest, bounds + shortest + 1, moved);
        }
        runs[count] = run;
        bounds[count++] = at;
    }
    bounds[count] = size;
    return count;
}

/* `header` is NULL if the bytes are to be one. */
static bool is_right(const mp_buffer *bytes, const mp_record *header)
{
    return header ? mp_bulk_hash(bytes->items, bytes->count) == header->payload_hash
                  : mp_record_decode(bytes->items, &(mp_record){0});
}

/* Leaves the right bytes in job->a. Each try differs from the last in one stretch. */
static bool mix(splicer *job, const mp_record *header)
{
    uint8_t *a = job->a.items, *b = job->b.items;
    size_t bounds[MOST_STRETCHES + 1], count = cut(a, b, job->a.count, bounds);
    for (unsigned tries = 1; !is_right(&job->a, header); tries++) {
        size_t stretch = (size_t)__builtin_ctz(tries);
        if (stretch == count || !mp_healer_spend(job->healer, job->a.count / HASHING_SHARE))
            return false;
        for (size_t i = bounds[stretch]; i < bounds[stretch + 1]; i++) {
            uint8_t other = b[i];
            b[i] = a[i];
            a[i] = other;
        }
    }
    return true;
}

typedef struct {
    uint64_t here, there;         /* where the next bytes stand, in the file and in the copy */
    uint64_t here_end, there_end; /* and where the hole ends; in the copy, that may be NOT_FOUND */
} bounds_of_hole;

static bool append(splicer *job, bounds_of_hole *at)
{
    mp_buffer *rebuilt = &job->rebuilt;
    if (!MP_RESERVE(job->healer->files->allocator, *rebuilt, rebuilt->count + job->a.count + 1)) {
        job->healer->error = ENOMEM;
        return false;
    }
    memcpy(rebuilt->items + rebuilt->count, job->a.items, job->a.count);
    rebuilt->count += job->a.count;
    at->here += job->a.count;
    at->there += job->a.count;
    return true;
}

/* If bytes were deleted or inserted, a payload is right from its start, and again up to its end. */
static bool rebuild_part(splicer *job, bounds_of_hole *at, const mp_record *header)
{
    const mp_file *file = job->healer->file;
    size_t size = header ? header->stored_size : MP_HEADER_SIZE;
    if (load(job, &job->a, job->copy, at->there, size) &&
        (is_right(&job->a, header) ||
         (load(job, &job->b, file, at->here, size) && mix(job, header))))
        return append(job, at);
    uint64_t here = at->here_end - size, there = at->there_end - size;
    const uint64_t pairs[][2] = {{here, at->there}, {at->here, there}, {here, there}};
    for (size_t i = 0; header && i < sizeof pairs / sizeof *pairs; i++) {
        if (load(job, &job->a, file, pairs[i][0], size) &&
            load(job, &job->b, job->copy, pairs[i][1], size) && mix(job, header)) {
            at->here = here;
            return append(job, at);
        }
    }
    return false;
}

static bool rebuild_next(splicer *job, bounds_of_hole *at)
{
    if (load(job, &job->a, job->copy, at->there, MP_SIGNATURE_SIZE) &&
        memcmp(job->a.items, MP_SIGNATURE, MP_SIGNATURE_SIZE) == 0)
        return append(job, at);
    mp_record header;
    return rebuild_part(job, at, NULL) && mp_record_decode(job->a.items, &header) &&
           header.stored_size <= MP_MAX_PAYLOAD && rebuild_part(job, at, &header);
}

static bounds_of_hole align(splicer *job, const mp_landmark *hole)
{
    mp_healer *healer = job->healer;
    bounds_of_hole at = {hole->offset, NOT_FOUND, mp_landmark_end(hole), job->copy->size};
    const uint8_t *header = mp_healer_view(healer, healer->file, at.here, MP_HEADER_SIZE);
    if (header && mp_record_decode(header, &(mp_record){0}))
        at.there = find_in_copy(job, at.here, MP_HEADER_SIZE);
    if (at.there == NOT_FOUND && at.here >= LEAD)
        find_in_copy(job, at.here - LEAD, LEAD);
    at.there = at.here + job->shift;
    if (at.here_end < healer->file->size)
        at.there_end = find_in_copy(job, at.here_end, MP_HEADER_SIZE);
    return at;
}

/* True if it has replaced any of the hole. */
static bool fill(splicer *job, const mp_landmark *hole)
{
    bounds_of_hole at = align(job, hole);
    /* An end of the copy shows only that the copy has no more. */
    bool ends_alike = at.here_end < job->healer->file->size;
    uint64_t replaced = at.here;
    for (;;) {
        bool whole = at.here == at.here_end || (ends_alike && at.there == at.there_end);
        job->rebuilt.count = 0;
        if (!whole && !rebuild_next(job, &at))
            return replaced > hole->offset;
        uint64_t to = whole ? at.here_end : MP_LOWER(at.here, at.here_end);
        mp_healer_replace(job->healer, 0, replaced, to, job->rebuilt.items, job->rebuilt.count);
        replaced = to;
        if (whole ||
            (at.here > at.here_end && (at.there_end == NOT_FOUND || at.there > at.there_end)))
            return true;
    }
}

void mp_heal_by_copies(mp_healer *healer)
{
    splicer job = {.healer = healer};
    uint64_t shifts[MP_MOST_COPIES] = {0};
    for (size_t i = 0; i < healer->landmarks->count; i++) {
        const mp_landmark *hole = &healer->landmarks->items[i];
        bool done = hole->kind != MP_LANDMARK_HOLE;
        for (size_t copy = 0; !done && copy < healer->copy_count; copy++) {
            job.copy = healer->copies[copy];
            job.shift = shifts[copy];
            done = fill(&job, hole);
            shifts[copy] = job.shift;
        }
    }
    mp_release(healer->files->allocator, job.a.items);
    mp_release(healer->files->allocator, job.b.items);
    mp_release(healer->files->allocator, job.rebuilt.items);
}
