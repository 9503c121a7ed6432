/* The `total` and `territory` events, which stand in for the blocks that compaction left out. */
#include "lib/base/hash.h"
#include "lib/heap/replay/state.h"

static mp_memory memory_of(const mp_event *total)
{
    uint8_t call = (uint8_t)total->address;
    if (call == MP_CALL_POOL_ALLOC || call == MP_CALL_POOL_FREE)
        return MP_MEMORY_POOL;
    if (call < MP_CALL_MMAP || call > MP_CALL_MREMAP)
        return MP_MEMORY_HEAP;
    return total->address & MP_TOTAL_OF_FILE ? MP_MEMORY_FILE : MP_MEMORY_ANONYMOUS;
}

mp_amount mp_total_amount(const mp_event *total)
{
    return (mp_amount){total->size, total->value, (double)total->weight * (double)total->weight};
}

static uint32_t site_of(mp_replay *replay, size_t stream, const mp_event *total, mp_status *status)
{
    /* To a view, a weight above the size says that the site was sampled. */
    mp_event first = {.time = total->time,
                      .size = total->size,
                      .weight = total->size + total->weight,
                      .tid = total->tid,
                      .stack = total->stack,
                      .type = MP_EVENT_HELD,
                      .kind = (uint8_t)total->address};
    return mp_site_for(replay, stream, memory_of(total), &first, 0, status);
}

static bool exceeds(mp_amount amount, mp_amount limit)
{
    return amount.bytes > limit.bytes || amount.blocks > limit.blocks ||
           amount.variance > limit.variance;
}

/* Gives the site of the lowest layer that went, or 0. */
static uint32_t remove_layers(mp_replay *replay, mp_live_total *total, mp_amount most)
{
    uint32_t index = 0;
    while (total->layers.count && exceeds(total->sum, most)) {
        const mp_total_layer *top = &total->layers.items[--total->layers.count];
        mp_ledger_drop(&replay->ledger, index = top->site, top->amount, false);
        mp_amount_subtract(&total->sum, top->amount);
    }
    if (!total->layers.count)
        total->sum = (mp_amount){0};
    return index;
}

static mp_live_total *find_live_total(mp_lineage *process, size_t stream, const mp_event *event)
{
    const uint64_t identity[] = {stream, event->stack, event->tid, event->address};
    uint64_t key = mp_hash(identity, sizeof identity);
    size_t at = mp_map_find(&process->live_total_index, key);
    if (at != MP_NOWHERE)
        return &process->live_totals.items[at];
    mp_live_total *added = MP_APPEND(process->live_totals);
    return added &&
                   mp_map_add(NULL, &process->live_total_index, key, process->live_totals.count - 1)
               ? added
               : NULL;
}

static mp_status set_live(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_live_total *total = find_live_total(mp_lineage_of(replay, stream), stream, event);
    if (!total)
        return MP_NOMEM;
    mp_status status = MP_OK;
    mp_amount rise = mp_total_amount(event);
    uint32_t index = remove_layers(replay, total, rise);
    mp_amount_subtract(&rise, total->sum);
    if ((!rise.bytes && !rise.blocks) ||
        (!index && !(index = site_of(replay, stream, event, &status))))
        return status;
    if (!MP_PUSH(NULL, total->layers, ((mp_total_layer){rise, index})))
        return MP_NOMEM;
    mp_amount_add(&total->sum, rise);
    mp_site *site = &replay->ledger.sites.items[index];
    mp_ledger_raise(&replay->ledger, site, site->memory, rise, event->time);
    return MP_OK;
}

mp_status mp_history_total(mp_replay *replay, size_t stream, const mp_event *event)
{
    const mp_lineage *process = mp_lineage_of(replay, stream);
    mp_amount amount = mp_total_amount(event);
    if (event->kind == MP_TOTAL_LIVE)
        return set_live(replay, stream, event);
    if (event->kind == MP_TOTAL_OLDER && process->facts.counted && replay->in_range)
        replay->ledger.late_starts[process->index].older_frees[memory_of(event)] +=
            mp_amount_blocks(amount);
    if (event->kind < MP_TOTAL_ALLOCATED || event->kind > MP_TOTAL_LEAKED)
        return MP_OK;
    mp_status status = MP_OK;
    uint32_t index = site_of(replay, stream, event, &status);
    mp_site *site = index ? &replay->ledger.sites.items[index] : NULL;
    if (site && event->kind == MP_TOTAL_ALLOCATED)
        mp_ledger_count(&replay->ledger, site, site->memory, amount, mp_amount_mean_size(amount));
    else if (site && site->counted)
        mp_site_add(&replay->ledger, site,
                    event->kind == MP_TOTAL_LEAKED ? MP_SUM_LEAKED : MP_SUM_TEMPORARY, amount);
    return status;
}

mp_status mp_history_territory(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_address_range range = {event->address, event->address + event->size};
    return !replay->options.territory || range.start >= range.end ||
                   mp_territory_add(&mp_lineage_of(replay, stream)->root->territory, range)
               ? MP_OK
               : MP_NOMEM;
}

mp_amount mp_replay_unlisted(const mp_replay *replay, size_t process)
{
    const mp_lineage *holder = &replay->processes[process];
    mp_amount sum = {0};
    for (size_t i = 0; i < holder->live_totals.count; i++) {
        const mp_live_total *total = &holder->live_totals.items[i];
        if (total->layers.count &&
            replay->ledger.sites.items[total->layers.items[0].site].memory == MP_MEMORY_HEAP)
            mp_amount_add(&sum, total->sum);
    }
    return sum;
}

void mp_history_end(mp_replay *replay, mp_lineage *process)
{
    for (size_t i = 0; i < process->live_totals.count; i++) {
        remove_layers(replay, &process->live_totals.items[i], (mp_amount){0});
        free(process->live_totals.items[i].layers.items);
    }
    MP_CLEAR(NULL, process->live_totals);
    mp_map_clear(NULL, &process->live_total_index);
}
