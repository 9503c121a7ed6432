/* Allocations and frees. ordinary.c has a quicker way for most of them. */
#include "lib/heap/replay/blocks.h"

static mp_memory memory_of(const mp_event *event)
{
    return mp_is_of_pool(event) ? MP_MEMORY_POOL : MP_MEMORY_HEAP;
}

static void report_fault(const mp_thread_run *at, mp_heap_fault_kind kind, const mp_event *event)
{
    const mp_replay_options *options = &at->replay->options;
    const mp_process *process = &at->process->facts;
    at->replay->journal.live_twice += kind == MP_HEAP_LIVE_TWICE && process->counted &&
                                      !process->lost_events && !mp_is_of_pool(event);
    if (options->fault)
        options->fault(options->context, kind, at->stream, event);
}

/* Gives a slot's `extra`, or 0 if there is no memory. */
static uint32_t add_detail(mp_replay *replay, const mp_event *event)
{
    uint32_t index = replay->unused_detail;
    if (index) {
        replay->unused_detail = replay->details.items[index].tid;
    } else {
        index = replay->details.count ? (uint32_t)replay->details.count : 1;
        if (!MP_EXTEND(replay->details, index + 1))
            return 0;
    }
    uint64_t birth = event->value < event->time ? event->time - event->value : 0;
    replay->details.items[index] =
        (mp_detail){event->size, event->weight, birth, event->tid, event->kind};
    return index | MP_HAS_DETAIL;
}

/* What a block stood for. Its detail, if it has one, becomes unused. */
static inline mp_amount retire(mp_replay *replay, uint32_t extra)
{
    if (!(extra & MP_HAS_DETAIL))
        return (mp_amount){extra, MP_ONE_BLOCK, 0};
    mp_detail *detail = &replay->details.items[extra & ~MP_HAS_DETAIL];
    detail->tid = replay->unused_detail;
    replay->unused_detail = extra & ~MP_HAS_DETAIL;
    return mp_amount_of(detail->size, detail->weight, 1);
}

void mp_block_drop(mp_replay *replay, mp_map_slot block, bool leaked)
{
    mp_ledger_drop(&replay->ledger, block.value, retire(replay, block.extra), leaked);
}

mp_event mp_block_as_held(const mp_replay *replay, mp_map_slot block, uint64_t time)
{
    mp_event held = {.time = time,
                     .address = block.key,
                     .size = block.extra,
                     .stack = replay->ledger.sites.items[block.value].stack,
                     .type = MP_EVENT_HELD};
    if (block.extra & MP_HAS_DETAIL) {
        const mp_detail *detail = &replay->details.items[block.extra & ~MP_HAS_DETAIL];
        held.size = detail->size;
        held.weight = detail->weight;
        held.value = detail->birth < time ? time - detail->birth : 0;
        held.tid = detail->tid;
        held.kind = detail->kind;
    }
    return held;
}

/* An allocation at the address of a shared block means that its free went unseen. */
static mp_status replace_shared(const mp_thread_run *at, mp_memory memory, const mp_event *event)
{
    uint32_t id = mp_sharing_find(at->replay, at->process, memory, event->address);
    if (!id)
        return MP_OK;
    if (at->replay->shared.items[id].owner == at->process->index)
        report_fault(at, MP_HEAP_LIVE_TWICE, event);
    return mp_sharing_release(at->replay, at->process, memory, id);
}

static mp_status allocate(const mp_thread_run *at, mp_memory memory, const mp_event *event)
{
    mp_replay *replay = at->replay;
    mp_status status = MP_OK;
    uint32_t index = mp_site_for(replay, at->stream, memory, event, event->value, &status);
    mp_map_slot block = {event->address, index, (uint32_t)event->size};
    if (!block.value)
        return status;
    mp_amount amount = {event->size, MP_ONE_BLOCK, 0};
    if (event->weight || event->size >= MP_HAS_DETAIL || replay->options.details) {
        amount = mp_amount_of(event->size, event->weight, 1);
        block.extra = add_detail(replay, event);
        if (!block.extra)
            return MP_NOMEM;
    }

    mp_map *young = &at->process->heaps[memory].young;
    if (young->count >= young->limit && !mp_map_reserve(young, young->count + 1))
        return MP_NOMEM;
    mp_map_slot *slot = mp_map_probe(young, event->address);
    if (slot->value) {
        report_fault(at, MP_HEAP_LIVE_TWICE, event);
        mp_block_drop(replay, *slot, false);
    } else {
        young->count++;
        if (at->shares)
            status = replace_shared(at, memory, event);
    }
    *slot = block;

    mp_site *site = &replay->ledger.sites.items[block.value];
    mp_ledger_raise(&replay->ledger, site, memory, amount, event->time);
    if (event->type == MP_EVENT_ALLOC) {
        mp_ledger_count(&replay->ledger, site, memory, amount, event->size);
        /* A survivor of culling is written late, so it says nothing about what came next. */
        at->thread->latest[memory] =
            !event->value && replay->in_range ? mp_block_class(block.value, event->size) : 0;
    }
    return status;
}

static mp_status release(const mp_thread_run *at, mp_memory memory, const mp_event *event)
{
    mp_replay *replay = at->replay;
    mp_map *young = &at->process->heaps[memory].young;
    mp_map_slot *slot = mp_map_get(young, event->address);
    if (!slot) {
        uint32_t id = at->shares ? mp_sharing_find(replay, at->process, memory, event->address) : 0;
        if (id) {
            at->thread->latest[memory] = 0;
            return mp_sharing_release(replay, at->process, memory, id);
        }
        report_fault(at, MP_HEAP_FREE_OF_NOTHING, event);
        return MP_OK;
    }
    mp_site *site = &replay->ledger.sites.items[slot->value];
    bool temporary = at->thread->latest[memory] ==
                     mp_block_class(slot->value, mp_block_as_held(replay, *slot, 0).size);
    at->thread->latest[memory] = 0;
    mp_amount amount = retire(replay, slot->extra);
    mp_map_remove(young, slot);
    mp_ledger_lower(&replay->ledger, site, memory, amount);
    if (temporary && site->counted)
        mp_site_add(&replay->ledger, site, MP_SUM_TEMPORARY, amount);
    return MP_OK;
}

mp_status mp_block_replay(const mp_thread_run *at, const mp_event *event)
{
    return (event->type == MP_EVENT_FREE ? release : allocate)(at, memory_of(event), event);
}

mp_status mp_blocks_replay(mp_replay *replay, size_t stream, const mp_event *events, size_t count,
                           size_t *done)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    mp_status status = MP_OK;
    const uint32_t tid = events[0].tid;
    const mp_thread_run at = {replay, stream, process, mp_thread_for(replay, stream, tid, &status),
                              process->parent || process->epoch};
    size_t i = 0;
    while (status == MP_OK && i < count && events[i].tid == tid && mp_is_block_event(&events[i])) {
        size_t ordinary = 0;
        if (!replay->options.details && !replay->options.by_call)
            status = mp_ordinary_replay(&at, events + i, count - i, &ordinary);
        i += ordinary;
        if (status == MP_OK && !ordinary)
            status = mp_block_replay(&at, &events[i++]);
    }
    *done = i;
    return status;
}

mp_status mp_blocks_cull(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_status status = MP_OK;
    uint32_t index = mp_site_for(replay, stream, memory_of(event), event, 0, &status);
    if (!index)
        return status;
    mp_site *site = &replay->ledger.sites.items[index];
    mp_amount amount = mp_amount_of(event->size, event->weight, event->value);
    mp_ledger_count(&replay->ledger, site, site->memory, amount,
                    event->value ? event->size / event->value : 0);
    if (site->counted)
        mp_site_add(&replay->ledger, site, MP_SUM_TEMPORARY, amount);
    return MP_OK;
}
