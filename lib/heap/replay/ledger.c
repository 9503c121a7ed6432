#include "lib/heap/replay/ledger.h"

#include <math.h>
#include <string.h>

static uint64_t whole(double value)
{
    if (value >= 0x1p64)
        return UINT64_MAX;
    return value > 0 ? (uint64_t)round(value) : 0;
}

mp_amount mp_amount_of(uint64_t size, uint64_t weight, uint64_t count)
{
    if (!weight || !size || !count)
        return (mp_amount){weight ? weight : size, count * MP_ONE_BLOCK, 0};
    /* A block is sampled with probability size / weight, which gives this unbiased variance. */
    double excess = weight > size ? (double)(weight - size) : 0;
    return (mp_amount){weight, whole((double)weight / (double)size * (double)count * MP_ONE_BLOCK),
                       (double)weight * excess / (double)count};
}

uint64_t mp_amount_blocks(mp_amount amount)
{
    return amount.blocks / MP_ONE_BLOCK + (amount.blocks % MP_ONE_BLOCK >= MP_ONE_BLOCK / 2);
}

uint64_t mp_amount_mean_size(mp_amount amount)
{
    return amount.blocks ? whole((double)amount.bytes * MP_ONE_BLOCK / (double)amount.blocks) : 0;
}

uint64_t mp_amount_error(mp_amount amount)
{
    return amount.bytes && amount.variance > 0 ? whole(1.96 * sqrt(amount.variance)) : 0;
}

/* The place keeps its overflow record, and its entry in the list of active sites. */
static void replace_site(mp_site *place, mp_site site)
{
    site.active = place->active;
    site.overflow = place->overflow;
    *place = site;
}

void mp_ledger_remove_site(mp_ledger *ledger, uint32_t index)
{
    mp_site *site = &ledger->sites.items[index];
    if (site->overflow)
        ledger->overflows.items[site->overflow - 1] = (mp_site_overflow){0};
    replace_site(site, (mp_site){.next = ledger->first_unused});
    ledger->first_unused = index;
    ledger->unused++;
}

uint32_t mp_ledger_add_site(mp_ledger *ledger, const mp_site *site)
{
    static const mp_allocator standard;
    ledger->has_sites[site->memory] = true;
    if (ledger->unused) {
        const uint32_t unused = ledger->first_unused;
        ledger->first_unused = ledger->sites.items[unused].next;
        ledger->unused--;
        replace_site(&ledger->sites.items[unused], *site);
        return unused;
    }
    size_t index = ledger->sites.count ? ledger->sites.count : 1;
    if (!MP_RESERVE(&standard, ledger->active, index) ||
        !MP_RESERVE(&standard, ledger->overflows, index) || !MP_EXTEND(ledger->sites, index + 1))
        return 0;
    ledger->sites.items[index] = *site;
    return (uint32_t)index;
}

void mp_ledger_free(mp_ledger *ledger)
{
    free(ledger->sites.items);
    free(ledger->active.items);
    free(ledger->overflows.items);
    free(ledger->unreached.items);
    mp_map_clear(NULL, &ledger->unreached_index);
}

mp_amount *mp_ledger_unreached(const mp_ledger *ledger, uint32_t site)
{
    const mp_map_slot *known = mp_map_get(&ledger->unreached_index, site);
    return known ? ledger->unreached.items[known->value - 1].kinds : NULL;
}

mp_amount *mp_ledger_add_unreached(mp_ledger *ledger, uint32_t site)
{
    if (!mp_ledger_unreached(ledger, site) && MP_APPEND(ledger->unreached))
        mp_map_put(&ledger->unreached_index,
                   (mp_map_slot){site, (uint32_t)ledger->unreached.count, 0});
    return mp_ledger_unreached(ledger, site);
}

static mp_site_overflow *overflow_of(mp_ledger *ledger, mp_site *site)
{
    if (!site->overflow) {
        ledger->overflows.items[ledger->overflows.count++] = (mp_site_overflow){0};
        site->overflow = (uint32_t)ledger->overflows.count;
    }
    return &ledger->overflows.items[site->overflow - 1];
}

mp_amount *mp_site_widen(mp_ledger *ledger, mp_site *site, mp_sum_kind kind)
{
    mp_amount *wide = &overflow_of(ledger, site)->sums[kind];
    *wide = mp_site_sum(ledger, site, kind);
    site->sums[kind] = (mp_small_sum){0};
    return wide;
}

void mp_ledger_doubt(mp_ledger *ledger, mp_site *site)
{
    uint64_t live = mp_site_sum(ledger, site, MP_SUM_LIVE).bytes;
    if (live > mp_site_doubtful(ledger, site))
        overflow_of(ledger, site)->doubtful = live;
}

static void clear_sum(mp_ledger *ledger, mp_site *site, mp_sum_kind kind)
{
    site->sums[kind] = (mp_small_sum){0};
    if (site->overflow)
        overflow_of(ledger, site)->sums[kind] = (mp_amount){0};
}

void mp_ledger_settle(mp_ledger *ledger, mp_site *site)
{
    if (!site->settled)
        mp_site_add(ledger, site, MP_SUM_LEAKED, mp_site_sum(ledger, site, MP_SUM_LIVE));
    site->settled = true;
}

void mp_ledger_drop(mp_ledger *ledger, uint32_t site, mp_amount amount, bool leaked)
{
    mp_site *at = &ledger->sites.items[site];
    mp_ledger_lower(ledger, at, at->memory, amount);
    if (leaked && at->counted && !at->settled)
        mp_site_add(ledger, at, MP_SUM_LEAKED, amount);
}

static void restart_recent(mp_level *level)
{
    level->hooked_peak = mp_level_hooked_peak(level);
    level->recent = level->live;
}

void mp_ledger_change_unseen(mp_ledger *ledger, mp_site *site, uint64_t gained, uint64_t lost,
                             uint64_t time, bool left)
{
    mp_level *level = &ledger->levels[MP_MEMORY_HEAP];
    mp_share *share = &ledger->shares[site->process][MP_MEMORY_HEAP];
    uint64_t change = gained - lost;
    mp_site_save(ledger, site, level->serial);
    mp_site_widen(ledger, site, MP_SUM_LIVE)->bytes += change;
    if (gained > lost) {
        mp_ledger_activate(ledger, site);
    } else if (left && !site->settled) {
        mp_site_add(ledger, site, MP_SUM_LEAKED, (mp_amount){.bytes = lost - gained});
    }
    share->high = MP_HIGHER(share->high, share->recent);
    share->unseen += change;
    share->recent = share->live;
    share->peak = MP_HIGHER(share->peak, share->live + share->unseen);
    restart_recent(level);
    level->live += change;
    level->unseen += change;
    mp_level_note_rise(level, time);
    level->recent = level->live;
}

void mp_ledger_begin_interval(mp_ledger *ledger)
{
    for (size_t i = 0; i < ledger->active.count; i++)
        ledger->sites.items[ledger->active.items[i]].active = false;
    ledger->active.count = 0;
    for (int memory = 0; memory < MP_MEMORY_KINDS; memory++) {
        restart_recent(&ledger->levels[memory]);
        ledger->levels[memory].high = ledger->levels[memory].live;
    }
}

void mp_ledger_begin_generation(mp_ledger *ledger, uint64_t time)
{
    mp_ledger_begin_interval(ledger);
    for (size_t i = 1; i < ledger->sites.count; i++) {
        mp_site *site = &ledger->sites.items[i];
        mp_amount live = mp_site_sum(ledger, site, MP_SUM_LIVE);
        site->closed |=
            live.blocks || live.bytes || mp_site_sum(ledger, site, MP_SUM_LEAKED).blocks;
    }
    for (int memory = 0; memory < MP_MEMORY_KINDS; memory++) {
        mp_level *level = &ledger->levels[memory];
        level->peak = level->live;
        level->peak_time = time;
        level->serial++;
    }
}

void mp_ledger_begin_range(mp_ledger *ledger, size_t processes, uint64_t time)
{
    mp_ledger_begin_interval(ledger);
    for (size_t i = 1; i < ledger->sites.count; i++) {
        mp_site *site = &ledger->sites.items[i];
        clear_sum(ledger, site, MP_SUM_ALLOCATED);
        clear_sum(ledger, site, MP_SUM_TEMPORARY);
        clear_sum(ledger, site, MP_SUM_LEAKED);
    }
    for (int memory = 0; memory < MP_MEMORY_KINDS; memory++) {
        mp_level *level = &ledger->levels[memory];
        *level = (mp_level){.live = level->live,
                            .peak = level->live,
                            .peak_time = time,
                            .high = level->live,
                            .serial = level->serial + 1,
                            .unseen = level->unseen,
                            .recent = level->live};
        for (size_t i = 0; i < processes; i++) {
            mp_share *share = &ledger->shares[i][memory];
            share->high = MP_HIGHER(share->high, share->recent);
            share->recent = share->live;
            share->peak = share->live + share->unseen;
        }
    }
}

mp_sums mp_ledger_sums(const mp_ledger *ledger, mp_memory memory)
{
    mp_sums sums = {0};
    for (size_t i = 1; ledger->has_sites[memory] && i < ledger->sites.count; i++) {
        const mp_site *site = &ledger->sites.items[i];
        if (site->memory != memory)
            continue;
        mp_amount_add(&sums.peak, mp_site_at_peak(ledger, site));
        if (mp_site_is_unseen(site))
            continue;
        mp_amount_add(&sums.allocated, mp_site_sum(ledger, site, MP_SUM_ALLOCATED));
        if (!site->startup)
            mp_amount_add(&sums.leaked, mp_site_unfreed(ledger, site));
    }
    return sums;
}
