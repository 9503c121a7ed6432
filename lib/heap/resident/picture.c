#include "lib/heap/resident/picture.h"

static void doubt(mp_scans *scans)
{
    scans->doubtful = scans->doubt_is_fresh = true;
}

static mp_scans_step take_range(mp_scans *scans, size_t stream, const mp_event *event)
{
    mp_extents *changes = event->type == MP_EVENT_REGION ? &scans->regions : &scans->pages;
    uint64_t end = event->address + event->size;
    if (end < event->address ||
        (changes->count && event->address < changes->items[changes->count - 1].end)) {
        doubt(scans);
        return MP_SCANS_OTHER;
    }
    mp_extent *change = MP_APPEND(*changes);
    if (!change)
        return MP_SCANS_NOMEM;
    bool is_gone = event->type == MP_EVENT_PAGES && event->kind == MP_PAGES_ABSENT;
    *change =
        (mp_extent){event->address,           end, event->value, event->text, (uint32_t)stream,
                    is_gone ? 0 : event->kind};
    return MP_SCANS_OTHER;
}

static mp_scans_step take_step(mp_scans *scans, const mp_event *event)
{
    if (event->kind == MP_SCAN_BEGIN || event->kind == MP_SCAN_RESTART) {
        scans->open = true;
        scans->restarts = event->kind == MP_SCAN_RESTART;
        scans->doubt_is_fresh = false;
        scans->begin_time = event->time;
        scans->regions.count = scans->pages.count = 0;
        return MP_SCANS_BEGAN;
    }
    if (event->kind != MP_SCAN_END || !scans->open)
        return MP_SCANS_OTHER;
    scans->open = false;
    scans->ended++;
    if (scans->restarts)
        scans->doubtful = scans->doubt_is_fresh;
    return MP_SCANS_ENDED;
}

mp_scans_step mp_scans_take(mp_scans *scans, size_t stream, const mp_event *event)
{
    if (event->type == MP_EVENT_GAP && event->kind != MP_GAP_CUT && event->kind != MP_GAP_COMPACTED)
        doubt(scans);
    if (event->type == MP_EVENT_SCAN && event->kind == MP_SCAN_RESTART)
        scans->scanner = event->tid;
    if (event->tid != scans->scanner)
        return MP_SCANS_OTHER;
    if (event->type == MP_EVENT_SCAN)
        return take_step(scans, event);
    if (scans->open && (event->type == MP_EVENT_REGION || event->type == MP_EVENT_PAGES))
        return take_range(scans, stream, event);
    return MP_SCANS_OTHER;
}

/* Adds the part of an extent that lies in a range. */
static bool add_part(mp_extents *out, mp_extent part, uint64_t start, uint64_t end)
{
    if (start > part.start) {
        part.offset += part.text ? start - part.start : 0;
        part.start = start;
    }
    part.end = MP_LOWER(part.end, end);
    if (part.start >= part.end || !part.kind)
        return true;
    mp_extent *last = out->count ? &out->items[out->count - 1] : NULL;
    if (last && last->end == part.start && last->kind == part.kind && !last->text && !part.text) {
        last->end = part.end;
        return true;
    }
    if ((last = MP_APPEND(*out)))
        *last = part;
    return last;
}

static bool overlay(mp_extents *out, const mp_extents *old, const mp_extents *changes)
{
    bool ok = true;
    uint64_t at = 0;
    for (size_t i = 0, next = 0; ok && i <= changes->count; i++) {
        uint64_t until = i < changes->count ? changes->items[i].start : UINT64_MAX;
        for (; ok && next < old->count && old->items[next].start < until; next++) {
            ok = add_part(out, old->items[next], at, until);
            if (old->items[next].end > until)
                break;
        }
        if (i < changes->count) {
            ok = ok && add_part(out, changes->items[i], 0, UINT64_MAX);
            at = changes->items[i].end;
        }
    }
    return ok;
}

bool mp_scans_apply(const mp_scans *scans, uint64_t time, const mp_picture *before,
                    mp_picture *after)
{
    static const mp_picture empty;
    if (scans->restarts)
        before = &empty;
    *after = (mp_picture){.number = scans->ended,
                          .begin_time = scans->begin_time,
                          .end_time = time,
                          .doubtful = scans->doubtful};
    if (!overlay(&after->regions, &before->regions, &scans->regions) ||
        !overlay(&after->pages, &before->pages, &scans->pages)) {
        mp_picture_free(after);
        return false;
    }
    for (size_t i = 0; i < after->pages.count; i++) {
        const mp_extent *run = &after->pages.items[i];
        after->unshared += run->kind == MP_PAGES_RESIDENT ? run->end - run->start : 0;
        after->shared += run->kind == MP_PAGES_SHARED ? run->end - run->start : 0;
        after->swapped += run->kind == MP_PAGES_SWAPPED ? run->end - run->start : 0;
    }
    return true;
}

void mp_picture_each_resident(const mp_picture *picture, mp_pages_visitor *visit, void *context)
{
    const mp_extent *region = picture->regions.items, *pages = picture->pages.items;
    for (size_t r = 0, p = 0; r < picture->regions.count && p < picture->pages.count;) {
        mp_extent both = {.start = MP_HIGHER(region[r].start, pages[p].start),
                          .end = MP_LOWER(region[r].end, pages[p].end),
                          .kind = pages[p].kind};
        if (both.start < both.end &&
            (both.kind == MP_PAGES_RESIDENT || both.kind == MP_PAGES_SHARED))
            visit(context, both, region[r].kind);
        if (region[r].end < pages[p].end)
            r++;
        else
            p++;
    }
}

bool mp_picture_copy(const mp_picture *picture, mp_picture *copy)
{
    static const mp_extents unchanged;
    *copy = *picture;
    copy->regions = copy->pages = unchanged;
    return overlay(&copy->regions, &picture->regions, &unchanged) &&
           overlay(&copy->pages, &picture->pages, &unchanged);
}

typedef struct {
    uint32_t scanner;
    size_t stream;
    mp_scan_visitor *visit;
    void *context;
} rebuilder;

static void give_step(const rebuilder *to, uint8_t kind)
{
    to->visit(to->context, to->stream,
              (mp_event){.tid = to->scanner, .type = MP_EVENT_SCAN, .kind = kind});
}

static void give_ranges(const rebuilder *to, uint8_t type, const mp_extents *ranges)
{
    for (size_t i = 0; i < ranges->count; i++) {
        const mp_extent *range = &ranges->items[i];
        bool is_gone = type == MP_EVENT_PAGES && !range->kind;
        to->visit(to->context, range->stream,
                  (mp_event){.address = range->start,
                             .size = range->end - range->start,
                             .value = range->offset,
                             .tid = to->scanner,
                             .text = range->text,
                             .type = type,
                             .kind = is_gone ? MP_PAGES_ABSENT : range->kind});
    }
}

void mp_scans_rebuild(const mp_scans *scans, const mp_picture *picture, size_t stream,
                      mp_scan_visitor *visit, void *context)
{
    rebuilder to = {scans->scanner, stream, visit, context};
    if (picture->number || scans->scanner)
        give_step(&to, MP_SCAN_RESTART);
    if (picture->number) {
        /* Only a restart that ends lifts the doubt of the gaps. */
        if (scans->doubtful)
            give_step(&to, MP_SCAN_BEGIN);
        give_ranges(&to, MP_EVENT_REGION, &picture->regions);
        give_ranges(&to, MP_EVENT_PAGES, &picture->pages);
        give_step(&to, MP_SCAN_END);
    }
    if (scans->open) {
        give_step(&to, scans->restarts ? MP_SCAN_RESTART : MP_SCAN_BEGIN);
        give_ranges(&to, MP_EVENT_REGION, &scans->regions);
        give_ranges(&to, MP_EVENT_PAGES, &scans->pages);
    }
}

void mp_scans_free(mp_scans *scans)
{
    free(scans->regions.items);
    free(scans->pages.items);
    *scans = (mp_scans){0};
}

void mp_picture_free(mp_picture *picture)
{
    free(picture->regions.items);
    free(picture->pages.items);
    *picture = (mp_picture){0};
}
