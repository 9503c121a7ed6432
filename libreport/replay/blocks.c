/* The inner loop: allocations and frees. */
#include "libreport/replay/state.h"

/* How many events ahead a slot is fetched, and the size of table from which that pays. */
enum { LOOKAHEAD = 12, PREFETCH_SLOTS = 1 << 14 };

/* The heap gets its own copy of the code, in which its tables are at fixed places. */
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* What stays the same through a run of one thread's events. */
typedef struct {
    mp_replay *replay;
    size_t stream;
    mp_lineage *process;
    mp_thread_state *thread;
    bool shares; /* it has forked, or was forked */
    uint64_t site_key;
    uint32_t site_tag, site_offset;
} run;

static mp_memory memory_of(const mp_event *event)
{
    bool pool = event->kind == MP_CALL_POOL_ALLOC || event->kind == MP_CALL_POOL_FREE;
    return pool ? MP_MEMORY_POOL : MP_MEMORY_HEAP;
}

static void report_fault(const run *at, mp_heap_fault_kind kind, const mp_event *event)
{
    const mp_replay_options *options = &at->replay->options;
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

void mp_block_drop(mp_replay *replay, mp_slot block, bool leaked)
{
    mp_ledger_drop(&replay->ledger, block.value, retire(replay, block.extra), leaked);
}

mp_event mp_block_as_held(const mp_replay *replay, mp_slot block, uint64_t time)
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
static mp_status replace_shared(const run *at, mp_memory memory, const mp_event *event)
{
    uint32_t id = mp_sharing_find(at->replay, at->process, memory, event->address);
    if (!id)
        return MP_OK;
    if (at->replay->shared.items[id].owner == at->process->index)
        report_fault(at, MP_HEAP_LIVE_TWICE, event);
    return mp_sharing_release(at->replay, at->process, memory, id);
}

/* Stack ids are mostly small and dense, so a cache indexed by them seldom misses. */
static inline uint32_t find_site(const run *at, mp_memory memory, const mp_event *event,
                                 mp_status *status)
{
    mp_replay *replay = at->replay;
    if (event->value || memory != MP_MEMORY_HEAP)
        return mp_site_for(replay, at->stream, memory, event, event->value, status);
    uint64_t key = at->site_key | event->stack;
    mp_slot *recent = &replay->recent_sites[(event->stack + at->site_offset) % MP_RECENT_SITES];
    if (recent->key != key || recent->extra != at->site_tag)
        *recent =
            (mp_slot){key, mp_site_for(replay, at->stream, memory, event, 0, status), at->site_tag};
    return recent->value;
}

static ALWAYS_INLINE mp_status allocate(const run *at, mp_memory memory, const mp_event *event)
{
    mp_replay *replay = at->replay;
    mp_status status = MP_OK;
    mp_slot block = {event->address, find_site(at, memory, event, &status), (uint32_t)event->size};
    if (!block.value)
        return status;
    mp_amount amount = {event->size, MP_ONE_BLOCK, 0};
    if (event->weight || event->size >= MP_HAS_DETAIL || replay->options.details) {
        amount = mp_amount_of(event->size, event->weight, 1);
        block.extra = add_detail(replay, event);
        if (!block.extra)
            return MP_NOMEM;
    }

    mp_table *young = &at->process->heaps[memory].young;
    if (young->count >= young->limit && !mp_table_reserve(young, young->count + 1))
        return MP_NOMEM;
    mp_slot *slot = mp_table_probe(young, event->address);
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
        at->thread->has_latest = !event->value && replay->in_range;
        at->thread->latest = event->address;
    }
    return status;
}

static ALWAYS_INLINE mp_status release(const run *at, mp_memory memory, const mp_event *event)
{
    mp_replay *replay = at->replay;
    mp_table *young = &at->process->heaps[memory].young;
    mp_slot *slot = mp_table_find(young, event->address);
    if (!slot) {
        uint32_t id = at->shares ? mp_sharing_find(replay, at->process, memory, event->address) : 0;
        if (id)
            return mp_sharing_release(replay, at->process, memory, id);
        report_fault(at, MP_HEAP_FREE_OF_NOTHING, event);
        return MP_OK;
    }
    mp_site *site = &replay->ledger.sites.items[slot->value];
    mp_amount amount = retire(replay, slot->extra);
    mp_table_remove(young, slot);
    mp_ledger_lower(&replay->ledger, site, memory, amount);
    if (at->thread->latest == event->address && at->thread->has_latest) {
        at->thread->has_latest = false;
        if (site->counted)
            mp_amount_add(&site->temporary, amount);
    }
    return MP_OK;
}

mp_status mp_blocks_replay(mp_replay *replay, size_t stream, const mp_event *events, size_t count,
                           size_t *done)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    const mp_table *young = &process->heaps[MP_MEMORY_HEAP].young;
    mp_status status = MP_OK;
    uint32_t tid = events[0].tid, site_tid = replay->options.by_thread ? tid : 0;
    const run at = {.replay = replay,
                    .stream = stream,
                    .process = process,
                    .thread = mp_thread_for(replay, stream, tid, &status),
                    .shares = process->parent || process->epoch,
                    .site_key = mp_table_key(site_tid, 0),
                    .site_tag = ((uint32_t)stream + 1) * 2 + replay->in_range,
                    .site_offset = ((uint32_t)stream + site_tid) * 0x9e3779b9};
    size_t i = 0;
    for (; at.thread && i < count && events[i].tid == tid && status == MP_OK; i++) {
        const mp_event *event = &events[i];
        if (young->size >= PREFETCH_SLOTS && i + LOOKAHEAD < count)
            __builtin_prefetch(&young->slots[mp_table_home(young, event[LOOKAHEAD].address)]);
        if (!mp_is_block_event(event))
            break;
        if (memory_of(event) == MP_MEMORY_POOL)
            status = event->type == MP_EVENT_FREE ? release(&at, MP_MEMORY_POOL, event)
                                                  : allocate(&at, MP_MEMORY_POOL, event);
        else if (event->type == MP_EVENT_FREE)
            status = release(&at, MP_MEMORY_HEAP, event);
        else
            status = allocate(&at, MP_MEMORY_HEAP, event);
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
        mp_amount_add(&site->temporary, amount);
    return MP_OK;
}
