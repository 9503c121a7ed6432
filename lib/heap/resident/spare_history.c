#include "lib/heap/resident/spare_history.h"

#include "lib/heap/totals.h"

enum {
    /* A spell lasts this long, and this part of the run. */
    SHORTEST_SPELL_NS = 250000000,
    SPELL_PART = 32,
    /* Amounts within this part of each other count as the same. */
    TOLERANCE = 32
};

struct mp_heap_pages {
    uint64_t picture, unshared, shared; /* the number of the one that was counted, and its bytes */
    /* In the first process of a family, for the current reading: */
    struct {
        uint64_t unshared, shared, live;
        bool shutting_down;
    } family;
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
    mp_territory *territory = mp_replay_territory(replay, process);
    mp_territory_join(territory);
    sums->picture = picture->number;
    sums->unshared = sums->shared = 0;
    mp_picture_each_resident(picture, count_pages, &(page_count){replay, process, territory, sums});
}

static void add_to_family(mp_spare_history *history, mp_replay *replay, const mp_survey *survey,
                          size_t index)
{
    const mp_surveyed *process = &survey->processes[index];
    const mp_share *share = &mp_replay_ledger(replay)->shares[index][MP_MEMORY_HEAP];
    mp_heap_pages *own = &history->processes[index], *first = &history->processes[process->family];
    first->family.live += share->live;
    if (!process->running)
        return;
    first->family.shutting_down |= process->shutting_down;
    const mp_snapshot *scan = &process->latest;
    if (scan->picture.number != own->picture)
        count_picture(own, replay, index, &scan->picture);
    uint64_t unshared = less(own->unshared, less(scan->rss, process->rss)), shared = own->shared;
    if (!scan->picture.number && survey->running == 1) {
        unshared = less(mp_replay_process(replay, index)->gauges[MP_GAUGE_RSS_ANON], share->unseen);
    } else if (scan->fork_time) {
        shared += unshared;
        unshared = 0;
    }
    first->family.unshared += unshared;
    first->family.shared = MP_HIGHER(first->family.shared, shared);
}

bool mp_spare_history_read(mp_spare_history *history, mp_replay *replay, const mp_survey *survey,
                           uint64_t time)
{
    if (!history->processes &&
        !(history->processes = calloc(survey->process_count + 1, sizeof *history->processes)))
        return false;
    for (size_t i = 0; i < survey->process_count; i++)
        add_to_family(history, replay, survey, i);
    mp_spare_reading reading = {.time = time};
    for (size_t i = 0; i < survey->process_count; i++) {
        mp_heap_pages *first = &history->processes[i];
        reading.live += first->family.live;
        if (!first->family.shutting_down)
            reading.spare +=
                less(first->family.unshared + first->family.shared, first->family.live);
        *first = (mp_heap_pages){
            .picture = first->picture, .unshared = first->unshared, .shared = first->shared};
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
    size_t count = history->readings.count, steps = MP_HIGHER(count / SPELL_PART, 2);
    while (steps < count && readings[steps].time - readings[0].time < SHORTEST_SPELL_NS)
        steps++;
    mp_spare_spells spells = {0};
    uint64_t most = 0, counted_until = 0;
    for (size_t i = 0; i + steps < count; i++) {
        const mp_spare_reading *first = &readings[i], *middle = first + steps / 2,
                               *last = first + steps;
        uint64_t spare = lasting_spare(first, last);
        most = MP_HIGHER(most, spare);
        if (spare && spare >= most - most / TOLERANCE)
            spells.worst = *middle;
        if (mp_is_far_above(middle->live + spare, middle->live)) {
            spells.far_time += last->time - MP_HIGHER(first->time, counted_until);
            counted_until = last->time;
        }
    }
    return spells;
}
