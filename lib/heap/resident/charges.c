#include "lib/heap/resident/charges.h"

#include "lib/base/hash.h"

void mp_charges_free(mp_charges *charges)
{
    mp_map_clear(NULL, &charges->sites);
    free(charges->pending.items);
    free(charges->place_of_site.items);
}

uint32_t mp_charges_site(mp_charges *charges, size_t process, mp_running_line line,
                         mp_site_kind kind, bool by_mapping)
{
    const uint64_t identity[] = {process,
                                 line.stream,
                                 line.stack,
                                 line.tid,
                                 kind,
                                 by_mapping,
                                 charges->time < charges->from};
    uint64_t key = mp_hash(identity, sizeof identity);
    const mp_map_slot *known = mp_map_get(&charges->sites, key);
    if (known && !mp_replay_ledger(charges->replay)->sites.items[known->value].closed)
        return known->value;
    mp_event event = {.time = charges->time,
                      .tid = line.tid,
                      .stack = line.stack,
                      .type = MP_EVENT_MAP,
                      .kind = MP_CALL_MMAP};
    uint32_t site = 0;
    if (charges->status == MP_OK)
        charges->status = mp_replay_add_unseen_site(charges->replay, process, line.stream, &event,
                                                    kind, by_mapping, &site);
    if (site && !mp_map_put(&charges->sites, (mp_map_slot){key, site, 0}))
        charges->status = MP_NOMEM;
    return site;
}

void mp_charges_add(mp_charges *charges, uint32_t site, uint64_t gained, uint64_t lost)
{
    if (!site)
        return;
    if (site >= charges->place_of_site.count && !MP_EXTEND(charges->place_of_site, site + 1)) {
        charges->status = MP_NOMEM;
        return;
    }
    uint32_t *place = &charges->place_of_site.items[site];
    if (*place < charges->pending.count && charges->pending.items[*place].site == site) {
        charges->pending.items[*place].gained += gained;
        charges->pending.items[*place].lost += lost;
        return;
    }
    *place = (uint32_t)charges->pending.count;
    if (!MP_PUSH(NULL, charges->pending, ((mp_charge){site, gained, lost})))
        charges->status = MP_NOMEM;
}

static int by_site(const void *left, const void *right)
{
    return MP_ORDER(((const mp_charge *)left)->site, ((const mp_charge *)right)->site);
}

static void change(mp_charges *charges, const mp_charge *charge, bool left)
{
    if (!mp_replay_ledger(charges->replay)->sites.items[charge->site].counted)
        return;
    charges->live += charge->gained - charge->lost;
    if (charges->adds_to_heap)
        mp_replay_change_unseen(charges->replay, charge->site, charge->gained, charge->lost,
                                charges->time, left);
}

void mp_charges_apply(mp_charges *charges, bool left)
{
    size_t changed = 0; /* most of a scan's claims are as they were */
    for (size_t i = 0; i < charges->pending.count; i++)
        if (charges->pending.items[i].gained != charges->pending.items[i].lost)
            charges->pending.items[changed++] = charges->pending.items[i];
    charges->pending.count = changed;
    MP_SORT(charges->pending, by_site);
    for (int rising = 0; rising < 2; rising++)
        for (size_t i = 0; i < charges->pending.count; i++) {
            const mp_charge *charge = &charges->pending.items[i];
            if (rising ? charge->gained > charge->lost : charge->gained < charge->lost)
                change(charges, charge, left);
        }
    charges->pending.count = 0;
    bool in_range = charges->time >= charges->from;
    charges->peak = in_range ? MP_HIGHER(charges->peak, charges->live) : charges->live;
}
