#include "lib/heap/resident/unseen.h"

#include "lib/heap/replay/holdings.h"
#include "lib/heap/resident/family.h"
#include "lib/heap/resident/picture.h"
#include "lib/heap/resident/territory.h"

/* An allocator's own tables, the loader's and thread-local storage lie outside the territory too.
 * So what is only inferred counts from this size, plus this part of the heap's territory. */
enum { LEAST_INFERRED = 8 << 20, TABLES_DIVISOR = 16 };

typedef struct {
    mp_scans scans;
    mp_picture picture;
    uint64_t bytes; /* unseen, in its latest scan */
    /* The most of its RSS that the scans, or else its files and its parent, account for, and how
     * much of that lay in its heap's territory. */
    uint64_t explained, explained_heap;
    bool scanned;
    size_t family;                /* the first of the processes that forks connect it to */
    mp_family_pages family_pages; /* in that first process */
    size_t member;                /* its number there */
} unseen_process;

struct mp_unseen {
    const mp_replay *replay;
    uint64_t from, level, peak;
    bool only_mappings;
    mp_territory territory;
    unseen_process *processes;
};

mp_status mp_unseen_new(mp_reader *reader, const mp_replay *replay, uint64_t from, uint64_t to,
                        bool only_mappings, mp_unseen **result)
{
    mp_unseen *unseen = *result = calloc(1, sizeof *unseen);
    if (!unseen)
        return MP_NOMEM;
    *unseen = (mp_unseen){
        .replay = replay,
        .from = from,
        .only_mappings = only_mappings,
        .processes = calloc(mp_replay_process_count(replay) + 1, sizeof *unseen->processes)};
    return unseen->processes ? mp_territory_read(&unseen->territory, reader, replay, to) : MP_NOMEM;
}

void mp_unseen_free(mp_unseen *unseen)
{
    if (!unseen)
        return;
    for (size_t i = 0; i < unseen->territory.process_count; i++) {
        mp_scans_free(&unseen->processes[i].scans);
        free(unseen->processes[i].family_pages.tree.items);
        mp_picture_free(&unseen->processes[i].picture);
    }
    mp_territory_free(&unseen->territory);
    free(unseen->processes);
    free(unseen);
}

static uint64_t beyond(uint64_t bytes, uint64_t part)
{
    return bytes > part ? bytes - part : 0;
}

static uint64_t heap_territory(const mp_unseen *unseen, size_t index)
{
    return mp_address_ranges_overlap(&unseen->territory.heaps[index], 0, UINT64_MAX);
}

/* A process that began with unknown blocks may have them anywhere. */
static bool can_infer(const mp_unseen *unseen, size_t index, uint64_t bytes)
{
    return !unseen->only_mappings && !mp_replay_process(unseen->replay, index)->blind &&
           bytes >= LEAST_INFERRED + heap_territory(unseen, index) / TABLES_DIVISOR;
}

/* Of one scan. The index is whether the pages are shared. */
typedef struct {
    const mp_unseen *unseen;
    size_t process;
    uint64_t mapped[2], stray[2], heap;
} scan_sums;

static void add_pages(void *context, mp_extent pages, uint8_t region)
{
    scan_sums *sums = context;
    const mp_unseen *unseen = sums->unseen;
    size_t index = sums->process;
    bool shared = pages.kind == MP_PAGES_SHARED;
    bool may_stray = region == MP_REGION_ANONYMOUS || region == MP_REGION_SHARED;
    sums->heap +=
        mp_address_ranges_overlap(&unseen->territory.heaps[index], pages.start, pages.end);
    for (uint64_t at = pages.start; at < pages.end;) {
        mp_held_mapping mapping = {pages.end, pages.end, 0};
        mp_replay_first_mapping(unseen->replay, index, at, pages.end, &mapping);
        uint64_t start = MP_HIGHER(mapping.start, at), end = MP_LOWER(mapping.end, pages.end);
        if (may_stray)
            sums->stray[shared] +=
                start - at - mp_address_ranges_overlap(&unseen->territory.all, at, start);
        if (mapping.site && mp_replay_ledger(unseen->replay)->sites.items[mapping.site].counted)
            sums->mapped[shared] += end - start;
        at = end;
    }
}

/* What the processes of a family share counts once, as the most that any of them has. */
static bool set_unseen(mp_unseen *unseen, unseen_process *process, uint64_t unshared,
                       uint64_t shared)
{
    mp_family_pages *family = &unseen->processes[process->family].family_pages;
    process->bytes = unshared + shared;
    const mp_family_sums before = mp_family_total(family);
    bool ok = mp_family_set(family, &process->member, unshared, shared);
    const mp_family_sums after = mp_family_total(family);
    unseen->level += after.unshared + after.most_shared - before.unshared - before.most_shared;
    return ok;
}

static bool end_scan(mp_unseen *unseen, size_t index, uint64_t time)
{
    unseen_process *process = &unseen->processes[index];
    mp_picture next;
    if (!mp_scans_apply(&process->scans, time, &process->picture, &next))
        return false;
    mp_picture_free(&process->picture);
    process->picture = next;
    scan_sums sums = {.unseen = unseen, .process = index};
    mp_picture_each_resident(&next, add_pages, &sums);
    bool strays = can_infer(unseen, index, sums.stray[0] + sums.stray[1]);
    uint64_t found = next.unshared + next.shared;
    if (!process->scanned || time < unseen->from || found > process->explained) {
        process->explained = found;
        process->explained_heap = sums.heap;
    }
    process->scanned = true;
    return set_unseen(unseen, process, sums.mapped[0] + (strays ? sums.stray[0] : 0),
                      sums.mapped[1] + (strays ? sums.stray[1] : 0));
}

static void begin_process(mp_unseen *unseen, size_t index)
{
    unseen_process *process = &unseen->processes[index];
    size_t parent = mp_holdings_parent(unseen->replay, index);
    process->family = parent == SIZE_MAX ? index : unseen->processes[parent].family;
}

static bool end_process(mp_unseen *unseen, unseen_process *process)
{
    mp_scans_free(&process->scans);
    mp_picture_free(&process->picture);
    return set_unseen(unseen, process, 0, 0);
}

mp_status mp_unseen_take(mp_unseen *unseen, size_t stream, const mp_event *event)
{
    size_t index = mp_replay_process_of(unseen->replay, stream);
    const mp_process *about = mp_replay_process(unseen->replay, index);
    unseen_process *process = &unseen->processes[index];
    if (event->type == MP_EVENT_START)
        begin_process(unseen, index);
    if (!about->counted)
        return MP_OK;
    if (event->type == MP_EVENT_FORK && !set_unseen(unseen, process, 0, process->bytes))
        return MP_NOMEM;
    if (event->type == MP_EVENT_GAUGE && event->kind == MP_GAUGE_RSS_FILE && !process->scanned)
        process->explained = MP_HIGHER(process->explained, event->size);
    mp_scans_step step = mp_scans_take(&process->scans, stream, event);
    bool ends = event->type == MP_EVENT_END && about->state == MP_PROCESS_ENDED;
    /* Before each change, so that what held at the start of the range counts too. */
    if ((step == MP_SCANS_ENDED || ends) && event->time >= unseen->from)
        unseen->peak = MP_HIGHER(unseen->peak, unseen->level);
    if (ends && !end_process(unseen, process))
        return MP_NOMEM;
    bool ok =
        step == MP_SCANS_ENDED ? end_scan(unseen, index, event->time) : step != MP_SCANS_NOMEM;
    return ok ? MP_OK : MP_NOMEM;
}

/* What RSS held beyond the highest scan, if the heap cannot have been it. */
static uint64_t between_scans(const mp_unseen *unseen, size_t index)
{
    const mp_process *about = mp_replay_process(unseen->replay, index);
    const unseen_process *process = &unseen->processes[index];
    size_t parent = mp_holdings_parent(unseen->replay, index);
    uint64_t inherited = process->scanned || parent == SIZE_MAX
                             ? 0
                             : mp_replay_process(unseen->replay, parent)->peak_rss;
    uint64_t rise = beyond(about->peak_rss, MP_HIGHER(process->explained, inherited));
    uint64_t excess = beyond(rise, beyond(heap_territory(unseen, index), process->explained_heap));
    uint64_t inferred = can_infer(unseen, index, excess) ? excess : 0;
    if (process->scanned)
        return inferred;
    /* With no scan at all, its mappings are taken to be in RAM as far as its RSS allows. */
    const mp_share *shares = mp_replay_ledger(unseen->replay)->shares[index];
    uint64_t mapped = shares[MP_MEMORY_ANONYMOUS].peak + shares[MP_MEMORY_FILE].peak;
    uint64_t room = about->peak_rss ? beyond(about->peak_rss, inherited) : mapped;
    return MP_HIGHER(inferred, MP_LOWER(mapped, room));
}

uint64_t mp_unseen_peak(mp_unseen *unseen)
{
    unseen->peak = MP_HIGHER(unseen->peak, unseen->level);
    uint64_t most = 0;
    for (size_t i = 0; i < unseen->territory.process_count; i++) {
        const mp_process *process = mp_replay_process(unseen->replay, i);
        if (process->counted && process->in_range)
            most = MP_HIGHER(most, between_scans(unseen, i));
    }
    return unseen->peak + most;
}
