/* The results of searches for lost blocks (spec/events.md, section 3).
 *
 * A search's `begin` seals each site that holds blocks, and later blocks of that stack go to a new
 * site. So a site tells whether its blocks were searched, and a result whose address has been used
 * again meets a site that is not sealed. A result stays with its block, and goes if that is freed.
 *
 * Several processes may search an inherited block. It counts as lost if it is in any of them. */
#include "lib/heap/replay/state.h"

#include <string.h>

static mp_site *site_at(const mp_replay *replay, uint32_t index)
{
    return &replay->ledger.sites.items[index];
}

/* A daemon also answers for what it inherited from parents that have ended. */
static const mp_lineage *ended_parent(const mp_lineage *process)
{
    const mp_lineage *parent = process->parent;
    return parent && parent->facts.state == MP_PROCESS_ENDED ? parent : NULL;
}

/* What such a parent left at its end, no heir holds. */
static void seal(mp_replay *replay, const mp_lineage *owner)
{
    for (uint32_t index = owner->sites; index; index = site_at(replay, index)->next) {
        mp_site *site = site_at(replay, index);
        site->sealed |= site->memory == MP_MEMORY_HEAP && !mp_site_is_unseen(site) &&
                        mp_site_sum(&replay->ledger, site, MP_SUM_LIVE).blocks &&
                        (owner->facts.state != MP_PROCESS_ENDED ||
                         !mp_site_sum(&replay->ledger, site, MP_SUM_LEAKED).blocks);
    }
}

static void begin(mp_replay *replay, mp_lineage *process, const mp_event *event)
{
    mp_results_abandon(process);
    process->search = (mp_open_search){
        .time = event->time, .is_open = true, .is_last = event->value & MP_SEARCH_IS_LAST};
    process->facts.is_ending = process->search.is_last;
    for (const mp_lineage *owner = process; owner; owner = ended_parent(owner))
        seal(replay, owner);
    mp_blocks_forget_sites(replay);
}

static mp_block_slot *find_block(const mp_replay *replay, const mp_lineage *process,
                                 uint64_t address)
{
    mp_block_slot *slot = mp_block_set_find(&process->heaps[MP_MEMORY_HEAP].young, address);
    mp_shared_place place;
    if (!slot && mp_sharing_find(replay, process, process->epoch, MP_MEMORY_HEAP, address, &place))
        return place.slot;
    return slot;
}

/* Kind 0 makes the block reachable again. False if there is no memory. */
static bool reclassify(mp_replay *replay, const mp_lineage *process, mp_block_slot *block,
                       uint8_t kind)
{
    mp_detail detail = mp_detail_of(replay, *block);
    mp_amount *sums = mp_ledger_add_unreached(&replay->ledger, detail.site);
    if (!sums)
        return false;
    const mp_amount amount = mp_amount_of(detail.size, detail.weight, 1);
    if (detail.unreached)
        mp_amount_subtract(&sums[detail.unreached - 1], amount);
    if (kind)
        mp_amount_add(&sums[kind - 1], amount);
    detail.unreached = kind;
    detail.unreached_in = kind ? process->index : 0;
    return mp_detail_replace(replay, &detail, block);
}

static bool withdraw(mp_replay *replay, const mp_lineage *process, mp_search_result result)
{
    mp_block_slot *block = find_block(replay, process, result.address);
    const mp_detail detail = block ? mp_detail_of(replay, *block) : (mp_detail){0};
    return !detail.unreached || detail.unreached_in != process->index ||
           reclassify(replay, process, block, 0);
}

/* The kinds go from the surest loss to the least sure. */
static bool apply(mp_replay *replay, const mp_lineage *process, mp_search_result result)
{
    mp_block_slot *block = find_block(replay, process, result.address);
    if (!block)
        return true;
    const mp_detail detail = mp_detail_of(replay, *block);
    const mp_site *site = site_at(replay, detail.site);
    bool is_newer = site->process == process->index && !site->sealed;
    return !site->counted || is_newer || (detail.unreached && detail.unreached <= result.kind) ||
           reclassify(replay, process, block, result.kind);
}

static bool is_suppressed(const mp_replay *replay, const mp_lineage *process, uint64_t address)
{
    const mp_block_slot *block = address ? find_block(replay, process, address) : NULL;
    const mp_site *site = block ? site_at(replay, mp_detail_of(replay, *block).site) : NULL;
    return site && site->suppression && (site->process != process->index || site->sealed);
}

static int compare_referrers(const void *left, const void *right)
{
    return MP_ORDER(((const mp_search_result *)left)->referrer,
                    ((const mp_search_result *)right)->referrer);
}

static size_t first_with_referrer(const mp_search_results *results, uint64_t referrer)
{
    size_t low = 0;
    for (size_t high = results->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (results->items[middle].referrer < referrer)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* As in LeakSanitizer, a suppressed block is one more root. False if there is no memory. */
static bool excuse(const mp_replay *replay, const mp_lineage *process, mp_search_results *results)
{
    MP_VECTOR(uint64_t) pending = {0};
    mp_map excused = {0};
    bool ok = true;
    MP_SORT(*results, compare_referrers);
    mp_search_result *all = results->items;
    for (size_t i = 0; ok && i < results->count; i++)
        if ((!i || all[i].referrer != all[i - 1].referrer) &&
            is_suppressed(replay, process, all[i].referrer))
            ok = MP_PUSH(NULL, pending, all[i].referrer);
    while (ok && pending.count) {
        const uint64_t referrer = pending.items[--pending.count];
        for (size_t i = first_with_referrer(results, referrer);
             ok && i < results->count && all[i].referrer == referrer; i++) {
            const uint64_t address = all[i].address;
            if (address && !mp_map_get(&excused, address) &&
                !is_suppressed(replay, process, address))
                ok = mp_map_put(&excused, (mp_map_slot){address, 1, 0}) &&
                     MP_PUSH(NULL, pending, address);
        }
    }
    for (size_t i = 0; i < results->count; i++)
        if (mp_map_get(&excused, all[i].address))
            all[i].kind = MP_UNREACHED_EXCUSED;
    MP_CLEAR(NULL, pending);
    mp_map_clear(NULL, &excused);
    return ok;
}

static void mark_searched(mp_replay *replay, const mp_lineage *process)
{
    for (const mp_lineage *owner = process; owner; owner = ended_parent(owner))
        for (uint32_t index = owner->sites; index; index = site_at(replay, index)->next)
            site_at(replay, index)->searched = site_at(replay, index)->sealed;
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static bool is_wanted(const mp_replay *replay, const mp_lineage *process)
{
    const uint64_t near = replay->options.search_near;
    const mp_process *facts = &process->facts;
    if (!near)
        return true;
    if (near < mp_reader_stream(replay->reader, facts->first_stream)->first_time ||
        near > facts->ending.time)
        return false;
    return !facts->searches.count ||
           distance(process->search.time, near) <= distance(facts->searches.time, near);
}

static mp_status end(mp_replay *replay, mp_lineage *process, const mp_event *event)
{
    mp_open_search *search = &process->search;
    bool ok = true;
    if (is_wanted(replay, process)) {
        ok = !replay->options.excuses || excuse(replay, process, &search->results);
        for (size_t i = 0; ok && i < process->results.count; i++)
            ok = withdraw(replay, process, process->results.items[i]);
        for (size_t i = 0; ok && i < search->results.count; i++)
            ok = apply(replay, process, search->results.items[i]);
        mp_search_results earlier = process->results;
        process->results = search->results;
        search->results = earlier;
        mark_searched(replay, process);
        process->facts.searches =
            (mp_search_history){.count = process->facts.searches.count + 1,
                                .time = search->time,
                                .is_last = search->is_last,
                                .follows_gap = process->facts.lost_events,
                                .was_cautious = event->value & MP_SEARCH_WAS_CAUTIOUS};
    }
    search->is_open = false;
    mp_results_abandon(process);
    return ok ? MP_OK : MP_NOMEM;
}

mp_status mp_results_take(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    mp_open_search *search = &process->search;
    if (event->type == MP_EVENT_UNREACHED) {
        bool is_known = event->kind >= MP_UNREACHED_LOST && event->kind <= MP_UNREACHED_POSSIBLE;
        mp_search_result result = {event->address, event->size,
                                   is_known ? event->kind : MP_UNREACHED_POSSIBLE};
        return !search->is_open || MP_PUSH(NULL, search->results, result) ? MP_OK : MP_NOMEM;
    }
    if (event->kind == MP_SEARCH_END && search->is_open)
        return end(replay, process, event);
    if (event->kind == MP_SEARCH_BEGIN) {
        begin(replay, process, event);
    } else if (event->kind == MP_SEARCH_SKIPPED) {
        mp_results_abandon(process);
        process->facts.searches.skipped = event->value ? event->value : UINT64_MAX;
    }
    return MP_OK;
}

void mp_results_abandon(mp_lineage *process)
{
    process->facts.searches.was_cut |= process->search.is_open;
    free(process->search.results.items);
    process->search = (mp_open_search){0};
}

void mp_results_forget(mp_lineage *process)
{
    mp_results_abandon(process);
    MP_CLEAR(NULL, process->results);
}
