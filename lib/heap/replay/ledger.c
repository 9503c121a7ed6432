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

uint64_t mp_amount_error(mp_amount amount)
{
    return amount.bytes && amount.variance > 0 ? whole(1.96 * sqrt(amount.variance)) : 0;
}

uint32_t mp_ledger_add_site(mp_ledger *ledger, const mp_site *site)
{
    size_t index = ledger->sites.count ? ledger->sites.count : 1;
    size_t active = ledger->active.count;
    if (index >= ledger->active.capacity && !MP_EXTEND(ledger->active, index + 1))
        return 0;
    ledger->active.count = active;
    if (!MP_EXTEND(ledger->sites, index + 1))
        return 0;
    ledger->sites.items[index] = *site;
    return (uint32_t)index;
}

void mp_ledger_drop(mp_ledger *ledger, uint32_t site, mp_amount amount, bool leaked)
{
    mp_site *at = &ledger->sites.items[site];
    mp_ledger_lower(ledger, at, at->memory, amount);
    if (leaked && at->counted)
        mp_amount_add(&at->leaked, amount);
}

void mp_ledger_begin_interval(mp_ledger *ledger)
{
    for (size_t i = 0; i < ledger->active.count; i++)
        ledger->sites.items[ledger->active.items[i]].active = false;
    ledger->active.count = 0;
    for (int memory = 0; memory < MP_MEMORY_KINDS; memory++)
        ledger->levels[memory].high = ledger->levels[memory].live;
}

void mp_ledger_begin_generation(mp_ledger *ledger, uint64_t time)
{
    mp_ledger_begin_interval(ledger);
    for (size_t i = 1; i < ledger->sites.count; i++) {
        mp_site *site = &ledger->sites.items[i];
        site->closed |= site->live.blocks || site->live.bytes || site->leaked.blocks;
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
        site->allocated = site->temporary = site->leaked = (mp_amount){0};
    }
    for (int memory = 0; memory < MP_MEMORY_KINDS; memory++) {
        mp_level *level = &ledger->levels[memory];
        *level = (mp_level){.live = level->live,
                            .peak = level->live,
                            .peak_time = time,
                            .high = level->live,
                            .serial = level->serial + 1};
        for (size_t i = 0; i < processes; i++)
            ledger->shares[i][memory].peak = ledger->shares[i][memory].live;
    }
}

void mp_ledger_add_up(const mp_ledger *ledger, const mp_site *site, mp_sums *sums)
{
    mp_amount_add(&sums->live, site->live);
    mp_amount_add(&sums->peak, mp_site_at_peak(ledger, site));
    mp_amount_add(&sums->allocated, site->allocated);
    mp_amount_add(&sums->temporary, site->temporary);
    if (site->early)
        return;
    mp_amount_add(&sums->leaked, site->leaked);
    mp_amount_add(&sums->leaked, site->live);
    uint64_t leaked = site->leaked.bytes + site->live.bytes;
    sums->doubtful += site->doubtful < leaked ? site->doubtful : leaked;
}

mp_sums mp_ledger_sums(const mp_ledger *ledger, mp_memory memory)
{
    mp_sums sums = {0};
    for (size_t i = 1; i < ledger->sites.count; i++)
        if (ledger->sites.items[i].memory == memory)
            mp_ledger_add_up(ledger, &ledger->sites.items[i], &sums);
    return sums;
}
