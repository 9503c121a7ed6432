#include "lib/heap/resident/spare_history.h"

#include "lib/heap/totals.h"

enum {
    /* A spell lasts this part of the run, within these bounds. */
    SHORTEST_SPELL_MS = 250,
    LONGEST_SPELL_MS = 60000,
    MS = 1000000,
    SPELL_PART = 32,
    /* Amounts within this part of each other count as the same. */
    TOLERANCE = 32,
    LEAST_SPARE = 4 << 20,
    /* Untouched pages are looked for in blocks of this size. That takes a walk through all
     * blocks, so it is done just often enough to fall within any spell. */
    LEAST_RESERVATION = 1 << 20
};

typedef struct {
    uint64_t unshared, shared, live;
    bool shutting_down;
} family_sums;

struct mp_heap_pages {
    uint64_t picture, unshared, shared; /* the number of the one that was counted, and its bytes */
    uint64_t untouched;                 /* of its own large blocks, at the latest walk */
    family_sums family;                 /* in the first process of one, for the current reading */
};

typedef struct {
    const mp_replay *replay;
    size_t process;
    const mp_territory *territory;
    mp_heap_pages *sums;
} page_count;

static uint64_t less(uint64_t bytes, uint64_t part)
{
    return bytes - MP_LOWER(bytes, part);
}

static uint64_t unmapped_bytes(const page_count *count, mp_address_range range)
{
    uint64_t bytes = range.end - range.start;
    mp_held_mapping mapping;
    for (; range.start < range.end &&
           mp_replay_first_mapping(count->replay, count->process, range.start, range.end, &mapping);
         range.start = mapping.end)
        bytes -= MP_LOWER(mapping.end, range.end) - MP_HIGHER(mapping.start, range.start);
    return bytes;
}

/* A thread arena's heap passes for a stack if the one below it is nearly full. */
static void count_pages(void *context, mp_extent pages, uint8_t region)
{
    page_count *count = context;
    if (region != MP_REGION_ANONYMOUS && region != MP_REGION_HEAP && region != MP_REGION_STACK)
        return;
    for (mp_address_range rest = {pages.start, pages.end}; rest.start < rest.end;) {
        mp_address_range part =
            region == MP_REGION_HEAP ? rest : mp_territory_first(count->territory, rest);
        *(pages.kind == MP_PAGES_SHARED ? &count->sums->shared : &count->sums->unshared) +=
            unmapped_bytes(count, part);
        rest.start = part.end;
    }
}

static void count_picture(mp_heap_pages *sums, mp_replay *replay, size_t process,
                          const mp_picture *picture)
{
    const mp_territory *territory = mp_replay_territory(replay, process);
    sums->picture = picture->number;
    sums->unshared = sums->shared = 0;
    mp_picture_each_resident(picture, count_pages, &(page_count){replay, process, territory, sums});
}

typedef struct {
    const mp_ledger *ledger;
    size_t process, next; /* the first run of pages that may lie ahead */
    const mp_extents *pages;
    uint64_t untouched;
} block_walk;

static mp_status add_untouched(void *context, uint32_t site, const mp_event *block)
{
    block_walk *walk = context;
    uint64_t end = block->address + MP_LOWER(block->size, UINT64_MAX - block->address);
    uint64_t absent = end - block->address;
    for (; walk->next < walk->pages->count; walk->next++) {
        const mp_extent *run = &walk->pages->items[walk->next];
        if (run->kind == MP_PAGES_RESIDENT || run->kind == MP_PAGES_SHARED)
            absent -= less(MP_LOWER(run->end, end), MP_HIGHER(run->start, block->address));
        if (run->end > end)
            break;
    }
    walk->untouched += walk->ledger->sites.items[site].process == walk->process ? absent : 0;
    return MP_OK;
}

/* A reservation that is live but not in RAM would hide as much spare memory. It shows once the
 * blocks exceed the pages. */
static bool count_untouched(mp_heap_pages *sums, mp_replay *replay, size_t process,
                            const mp_picture *picture)
{
    block_walk walk = {mp_replay_ledger(replay), process, 0, &picture->pages, 0};
    uint64_t live = walk.ledger->shares[process][MP_MEMORY_HEAP].live;
    uint64_t lacking = less(live, sums->unshared + sums->shared);
    bool matters =
        picture->number && MP_HIGHER(sums->untouched, lacking) >= LEAST_RESERVATION + live / 8;
    mp_status status = matters ? mp_replay_each_block(replay, process, MP_MEMORY_HEAP,
                                                      LEAST_RESERVATION, add_untouched, &walk)
                               : MP_OK;
    sums->untouched = walk.untouched;
    return status == MP_OK;
}

/* How many steps between readings make a spell. */
static size_t steps_in_spell(const mp_spare_history *history)
{
    const mp_spare_reading *first = history->readings.items;
    uint64_t step =
        history->readings.count > 1 ? MP_HIGHER(first[1].time - first->time, 1) : UINT64_MAX;
    uint64_t steps =
        MP_HIGHER(MP_SPARE_READINGS / SPELL_PART, (uint64_t)SHORTEST_SPELL_MS * MS / step);
    return (size_t)MP_HIGHER(MP_LOWER(steps, (uint64_t)LONGEST_SPELL_MS * MS / step), 2);
}

static bool add_to_family(mp_spare_history *history, mp_replay *replay, const mp_survey *survey,
                          size_t index)
{
    const mp_surveyed *process = &survey->processes[index];
    const mp_share *share = &mp_replay_ledger(replay)->shares[index][MP_MEMORY_HEAP];
    mp_heap_pages *own = &history->processes[index], *first = &history->processes[process->family];
    if (!process->running) {
        first->family.live += share->live;
        return true;
    }
    const mp_snapshot *scan = &process->latest;
    if (scan->picture.number != own->picture && !history->is_joined)
        mp_territory_join(mp_replay_territory(replay, index));
    if (scan->picture.number != own->picture)
        count_picture(own, replay, index, &scan->picture);
    if (history->readings.count % steps_in_spell(history) == 0 &&
        !count_untouched(own, replay, index, &scan->picture))
        return false;
    first->family.live += less(share->live, own->untouched);
    first->family.shutting_down |= process->shutting_down;
    uint64_t unshared = less(own->unshared, less(scan->rss, process->rss)), shared = own->shared;
    if (!scan->picture.number && survey->running == 1) {
        unshared = less(mp_replay_process(replay, index)->gauges[MP_GAUGE_RSS_ANON], share->unseen);
    } else if (scan->fork_time) {
        shared += unshared;
        unshared = 0;
    }
    first->family.unshared += unshared;
    first->family.shared = MP_HIGHER(first->family.shared, shared);
    return true;
}

bool mp_spare_history_read(mp_spare_history *history, mp_replay *replay, const mp_survey *survey,
                           uint64_t time)
{
    if (!history->processes &&
        !(history->processes = calloc(survey->process_count + 1, sizeof *history->processes)))
        return false;
    for (size_t i = 0; i < survey->process_count; i++)
        if (!add_to_family(history, replay, survey, i))
            return false;
    mp_spare_reading reading = {.time = time, .is_scanned = survey->pictured};
    for (size_t i = 0; i < survey->process_count; i++) {
        mp_heap_pages *first = &history->processes[i];
        reading.live += first->family.live;
        if (!first->family.shutting_down)
            reading.spare +=
                less(first->family.unshared + first->family.shared, first->family.live);
        first->family = (family_sums){0};
    }
    return MP_PUSH(NULL, history->readings, reading);
}

void mp_spare_history_free(mp_spare_history *history)
{
    free(history->readings.items);
    free(history->processes);
    *history = (mp_spare_history){0};
}

/* The least spare memory of some readings, or 0 if the heap falls through them. */
static uint64_t lasting_spare(const mp_spare_reading *first, const mp_spare_reading *last)
{
    uint64_t least = UINT64_MAX;
    for (const mp_spare_reading *reading = first; reading <= last; reading++)
        least = MP_LOWER(least, reading->spare);
    return less(first->live, last->live) > least / TOLERANCE ? 0 : least;
}

mp_spare_spells mp_spare_history_spells(const mp_spare_history *history)
{
    const mp_spare_reading *readings = history->readings.items;
    size_t count = history->readings.count, steps = steps_in_spell(history);
    mp_spare_spells spells = {0};
    uint64_t most = 0, counted_until = 0;
    for (size_t i = 0; i + steps < count; i++) {
        const mp_spare_reading *first = &readings[i], *middle = first + steps / 2,
                               *last = first + steps;
        uint64_t spare = lasting_spare(first, last);
        most = MP_HIGHER(most, spare);
        if (spare >= LEAST_SPARE && spare >= most - most / TOLERANCE)
            spells.worst = *middle;
        if (mp_is_far_above(middle->live + spare, middle->live)) {
            spells.far_time += last->time - MP_HIGHER(first->time, counted_until);
            counted_until = last->time;
        }
    }
    return spells;
}
