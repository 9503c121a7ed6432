/* Frees sites and threads' records for use again. Most stacks of a large program hold nothing for
 * long. */
#include "lib/heap/replay/state.h"

/* Nothing refers to such a site but its stream's index and its process's list. */
static bool is_idle(const mp_ledger *ledger, const mp_site *site, uint32_t index)
{
    return site->memory == MP_MEMORY_HEAP && !mp_site_is_unseen(site) && site->stack &&
           !mp_site_sum(ledger, site, MP_SUM_LIVE).blocks &&
           !mp_site_sum(ledger, site, MP_SUM_LEAKED).blocks && !mp_ledger_unreached(ledger, index);
}

static void reclaim(mp_replay *replay, uint32_t index, mp_site *heir)
{
    mp_ledger *ledger = &replay->ledger;
    mp_site *site = &ledger->sites.items[index];
    mp_site_save(ledger, heir, ledger->levels[MP_MEMORY_HEAP].serial);
    mp_site_add(ledger, heir, MP_SUM_SAVED, mp_site_at_peak(ledger, site));
    mp_site_add(ledger, heir, MP_SUM_ALLOCATED, mp_site_sum(ledger, site, MP_SUM_ALLOCATED));
    mp_id_map *sites = &replay->streams[site->stream].sites[MP_MEMORY_HEAP][site->early];
    const uint64_t key =
        mp_site_key(site->kind == MP_SITE_OBJECTS ? MP_CALL_PY_MALLOC : 0, 0, site->stack);
    /* Replacing an entry takes no memory. */
    if (mp_id_map_get(sites, key) == index)
        mp_id_map_put(NULL, sites, key, 0);
    mp_ledger_remove_site(ledger, index);
}

mp_status mp_replay_reclaim_sites(mp_replay *replay)
{
    mp_ledger *ledger = &replay->ledger;
    if (!replay->heir && !(replay->heir = mp_ledger_add_site(ledger, &(mp_site){.counted = true})))
        return MP_NOMEM;
    mp_site *sites = ledger->sites.items;
    for (size_t i = 0; i < replay->process_count; i++)
        replay->processes[i].sites = 0;
    /* In one sweep, which also makes the lists anew, since following them would miss the cache. */
    for (uint32_t index = 1; index < ledger->sites.count; index++) {
        if (!sites[index].counted || index == replay->heir)
            continue;
        mp_lineage *owner = &replay->processes[sites[index].process];
        if (!owner->live_totals.count && is_idle(ledger, &sites[index], index)) {
            reclaim(replay, index, &sites[replay->heir]);
        } else {
            sites[index].next = owner->sites;
            owner->sites = index;
        }
    }
    mp_blocks_forget_sites(replay);
    return MP_OK;
}

mp_status mp_replay_forget_threads(mp_replay *replay, size_t *kept)
{
    mp_map_clear(NULL, &replay->thread_index);
    const size_t count = replay->threads.count;
    replay->threads.count = 0;
    for (size_t i = 0; i < count; i++) {
        const mp_thread_state thread = replay->threads.items[i];
        if (!thread.remap_flags && !thread.remap_text)
            continue;
        replay->threads.items[replay->threads.count++] = thread;
        const uint64_t key = mp_map_key(thread.facts.process, thread.facts.tid);
        if (!mp_map_put(&replay->thread_index,
                        (mp_map_slot){key, (uint32_t)replay->threads.count, 0}))
            return MP_NOMEM;
    }
    *kept = replay->threads.count;
    return MP_OK;
}
