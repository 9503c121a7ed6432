/* Allocations and frees: the inner loop of a replay.
 *
 * Most blocks are *plain*: of the heap, exact, and small enough to need no detail. The compiler
 * makes a copy of the same code for them, in which the other cases fall away. */
#include "lib/heap/replay/state.h"

#define INLINED static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)

/* The slots of this many events are found and fetched first, so that the cache misses overlap. */
enum { MOST_FETCHED = 64 };

/* Where the search for an event's address begins. Both are NULL if its span has had no block. */
typedef struct {
    mp_block_span *span;
    mp_block_slot *home;
} block_home;

INLINED block_home home_in(mp_block_span *span, uint64_t address)
{
    return (block_home){span, span ? &span->slots[mp_block_span_home(span, address & MP_SPAN_MASK)]
                                   : NULL};
}

/* What stays the same through a run of one stream's events, and the latest event's thread. */
typedef struct {
    mp_replay *replay;
    size_t stream;
    mp_lineage *process;
    mp_thread_state *thread;
    bool shares; /* it has forked, or was forked */
    bool details;
    uint32_t tid_mask, site_tag;
} block_run;

static mp_memory memory_of(const mp_event *event)
{
    bool of_pool = event->kind == MP_CALL_POOL_ALLOC || event->kind == MP_CALL_POOL_FREE;
    return of_pool ? MP_MEMORY_POOL : MP_MEMORY_HEAP;
}

/* A free is that of a temporary block if its thread's previous call allocated one of the same
 * class: the same site and size. That is heaptrack's rule, and its files hold no addresses by which
 * to apply a stricter one. Never 0. */
static uint64_t block_class(uint32_t site, uint64_t size)
{
    return (uint64_t)site << 32 | (uint32_t)size;
}

static void report_fault(mp_replay *replay, size_t stream, mp_heap_fault_kind kind,
                         const mp_event *event)
{
    const mp_process *process = &mp_lineage_of(replay, stream)->facts;
    replay->journal.live_twice += kind == MP_HEAP_LIVE_TWICE && process->counted &&
                                  !process->lost_events && memory_of(event) == MP_MEMORY_HEAP;
    if (replay->options.fault)
        replay->options.fault(replay->options.context, kind, stream, event);
}

/* Stack ids are mostly small and dense, so a cache indexed by them seldom misses. */
INLINED mp_status find_site(const block_run *run, mp_memory memory, const mp_event *event,
                            bool plain, uint32_t *site)
{
    mp_replay *replay = run->replay;
    const uint32_t tid = event->tid & run->tid_mask;
    const uint64_t key = mp_map_key(tid, event->stack);
    mp_map_slot *recent =
        &replay
             ->recent_sites[(event->stack + (tid + run->site_tag) * 0x9e3779b9) % MP_RECENT_SITES];
    const bool cached =
        plain || (memory == MP_MEMORY_HEAP && !event->value && !replay->options.by_call);
    if (LIKELY(cached && recent->key == key && recent->extra == run->site_tag)) {
        *site = recent->value;
        return MP_OK;
    }
    mp_status status = MP_OK;
    *site = mp_site_for(replay, run->stream, memory, event, event->value, &status);
    if (cached && *site)
        *recent = (mp_map_slot){key, *site, run->site_tag};
    return status;
}

/* An allocation at the address of a shared block means that its free went unseen. */
static mp_status replace_shared(mp_replay *replay, size_t stream, const mp_event *event)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    mp_shared_place place;
    if (!mp_sharing_find(replay, process, process->epoch, memory_of(event), event->address, &place))
        return MP_OK;
    if (place.owner == process->index)
        report_fault(replay, stream, MP_HEAP_LIVE_TWICE, event);
    replay->now = event->time;
    return mp_sharing_release(replay, process, &place);
}

static bool attach_detail(mp_replay *replay, const mp_event *event, bool all, mp_block_slot *block)
{
    mp_detail detail = {.size = event->size, .weight = event->weight, .site = block->value};
    if (all) {
        detail.birth = event->value < event->time ? event->time - event->value : 0;
        detail.tid = event->tid;
        detail.kind = event->kind;
    }
    return mp_detail_attach(replay, &detail, block);
}

/* The span has room. */
INLINED mp_status allocate(const block_run *run, mp_memory memory, const mp_event *event,
                           block_home at, bool plain)
{
    mp_replay *replay = run->replay;
    const uint64_t size = plain ? event->size & MP_HAS_DETAIL : event->size;
    uint32_t index;
    mp_status status = find_site(run, memory, event, plain, &index);
    if (status != MP_OK)
        return status;
    mp_block_slot *slot = mp_block_span_probe_from(at.span, at.home, event->address);
    if (LIKELY(!slot->value)) {
        at.span->count++;
        if (run->shares)
            status = replace_shared(replay, run->stream, event);
    } else {
        report_fault(replay, run->stream, MP_HEAP_LIVE_TWICE, event);
        replay->now = event->time;
        mp_block_drop(replay, event->address, *slot, true, false);
    }
    *slot = (mp_block_slot){event->address & MP_SPAN_MASK, size & MP_HAS_DETAIL, index};
    mp_amount amount = {size, MP_ONE_BLOCK, 0};
    if (!plain && (event->weight || size >= MP_HAS_DETAIL || run->details)) {
        amount = mp_amount_of(size, event->weight, 1);
        if (!attach_detail(replay, event, run->details, slot))
            return MP_NOMEM;
    }

    mp_site *site = &replay->ledger.sites.items[index];
    mp_ledger_raise(&replay->ledger, site, memory, amount, event->time);
    if (plain || event->type == MP_EVENT_ALLOC) {
        mp_ledger_count(&replay->ledger, site, memory, amount, size);
        /* A survivor of culling is written late, so it says nothing about what came next. */
        run->thread->latest[memory] =
            (plain || !event->value) && replay->in_range ? block_class(index, size) : 0;
    }
    return status;
}

static mp_status release_shared(mp_replay *replay, size_t stream, mp_thread_state *thread,
                                const mp_event *event)
{
    mp_lineage *process = mp_lineage_of(replay, stream);
    mp_shared_place place;
    if (!mp_sharing_find(replay, process, process->epoch, memory_of(event), event->address,
                         &place)) {
        if (process->facts.blind && process->facts.counted && replay->in_range)
            replay->ledger.late_starts[process->index].older_frees[memory_of(event)]++;
        report_fault(replay, stream, MP_HEAP_FREE_OF_NOTHING, event);
        return MP_OK;
    }
    thread->latest[place.memory] = 0;
    replay->now = event->time;
    return mp_sharing_release(replay, process, &place);
}

/* Threads, generations and searches split a stack's blocks among sites, which must not change what
 * is temporary. */
INLINED bool is_of_class(const mp_ledger *ledger, uint64_t class, uint32_t index, uint64_t size)
{
    if (class == block_class(index, size))
        return true;
    if ((uint32_t) class != (uint32_t)size || !class)
        return false;
    const mp_site *site = &ledger->sites.items[index], *other = &ledger->sites.items[class >> 32];
    return site->stack == other->stack && site->stream == other->stream &&
           site->early == other->early;
}

INLINED void count_temporary(const block_run *run, mp_memory memory, uint32_t index, uint64_t size,
                             uint64_t weight)
{
    mp_ledger *ledger = &run->replay->ledger;
    mp_site *site = &ledger->sites.items[index];
    /* Of Python's sampled objects, nearly each would seem to be freed by the next call. */
    bool is_known =
        !weight || mp_reader_stream(run->replay->reader, run->stream)->header.sample_interval;
    if (is_of_class(ledger, run->thread->latest[memory], index, size) && site->counted && is_known)
        mp_site_add(ledger, site, MP_SUM_TEMPORARY,
                    weight ? mp_amount_of(size, weight, 1) : (mp_amount){size, MP_ONE_BLOCK, 0});
    run->thread->latest[memory] = 0;
}

INLINED mp_status release(const block_run *run, mp_memory memory, const mp_event *event,
                          block_home at)
{
    mp_replay *replay = run->replay;
    mp_block_slot *slot =
        at.span ? mp_block_span_probe_from(at.span, at.home, event->address) : NULL;
    if (!LIKELY(slot && slot->value))
        return release_shared(replay, run->stream, run->thread, event);
    const mp_block_slot block = *slot;
    mp_block_span_remove(at.span, slot);
    if (LIKELY(block.size != MP_HAS_DETAIL)) {
        count_temporary(run, memory, block.value, block.size, 0);
        mp_ledger_lower(&replay->ledger, &replay->ledger.sites.items[block.value], memory,
                        (mp_amount){block.size, MP_ONE_BLOCK, 0});
    } else {
        const mp_detail *detail = &replay->details.items[block.value];
        count_temporary(run, memory, detail->site, detail->size, detail->weight);
        replay->now = event->time;
        mp_block_drop(replay, event->address, block, true, false);
    }
    return MP_OK;
}

/* Plain blocks never come here, but the first block of each span does. Under sampling, a unit that
 * is full of blocks should hold so many samples that it is all but sure to get one. */
static bool widen_territory(const block_run *run, const mp_event *event)
{
    enum { MOST_SHIFT = 40, SAMPLES_IN_UNIT = 8 };
    uint64_t interval = mp_reader_stream(run->replay->reader, run->stream)->header.sample_interval;
    unsigned shift = MP_SPAN_BITS;
    while (shift < MOST_SHIFT && (UINT64_C(1) << shift) / SAMPLES_IN_UNIT < interval)
        shift++;
    uint64_t mask = (UINT64_C(1) << shift) - 1;
    uint64_t last = (event->address + MP_LOWER(event->size, UINT64_MAX - event->address)) | mask;
    return mp_territory_add(&run->process->root->territory,
                            (mp_address_range){event->address & ~mask, last + (last < UINT64_MAX)});
}

static __attribute__((noinline)) mp_status replay_any_block(block_run run, const mp_event *event)
{
    const mp_memory memory = memory_of(event);
    mp_block_set *young = &run.process->heaps[memory].young;
    if (event->type == MP_EVENT_FREE)
        return release(&run, memory, event,
                       home_in(mp_block_set_span(young, event->address), event->address));
    mp_block_span *span = mp_block_set_room(young, event->address);
    if (!span)
        return MP_NOMEM;
    bool reaches_out = !span->count || event->size > MP_SPAN_MASK - (event->address & MP_SPAN_MASK);
    if (reaches_out && run.replay->options.territory && memory == MP_MEMORY_HEAP &&
        !widen_territory(&run, event))
        return MP_NOMEM;
    return allocate(&run, memory, event, home_in(span, event->address), false);
}

/* Counts the block events with which `events` begins. */
static __attribute__((noinline)) size_t fetch_homes(const mp_block_set *of, const mp_event *events,
                                                    size_t count, block_home *restrict homes)
{
    const mp_block_set set = *of;
    size_t i = 0;
    for (; i < count && mp_is_block_event(&events[i]); i++) {
        homes[i] = home_in(mp_block_set_span(&set, events[i].address), events[i].address);
        __builtin_prefetch(homes[i].home);
        __builtin_prefetch(
            (const void *)((uintptr_t)homes[i].home + 32)); /* NOLINT(performance*) */
    }
    return i;
}

mp_status mp_blocks_replay(mp_replay *replay, size_t stream, const mp_event *events, size_t count,
                           size_t *done)
{
    const mp_replay_options *options = &replay->options;
    mp_lineage *process = mp_lineage_of(replay, stream);
    const mp_block_store *heap = &process->heaps[MP_MEMORY_HEAP];
    mp_status status = MP_OK;
    uint32_t tid = events->tid;
    block_run run = {.replay = replay,
                     .stream = stream,
                     .process = process,
                     .thread = mp_thread_for(replay, stream, tid, &status),
                     .shares = process->parent || process->epoch,
                     .details = options->details || options->block_ended,
                     .tid_mask = options->by_thread ? UINT32_MAX : 0,
                     .site_tag = ((uint32_t)stream + 1) * 2 + replay->in_range};
    const uint64_t plain_sizes = run.details || options->by_call ? 0 : MP_HAS_DETAIL;
    block_home homes[MOST_FETCHED];
    count = MP_LOWER(count, MOST_FETCHED);
    if (heap->shared.slots)
        fetch_homes(&heap->shared, events, count, homes);
    const mp_event *event = events, *end = events + fetch_homes(&heap->young, events, count, homes);
    const size_t growths = heap->young.growths;
    mp_status result = status;
    for (const block_home *at = homes; result == MP_OK && event < end; event++, at++) {
        if (!LIKELY(event->tid == tid) &&
            !(run.thread = mp_known_thread(replay, process->index, tid = event->tid)))
            break;
        const bool of_heap = memory_of(event) == MP_MEMORY_HEAP;
        if (event->type == MP_EVENT_FREE && LIKELY(of_heap)) {
            result = release(&run, MP_MEMORY_HEAP, event, *at);
        } else if (LIKELY(event->type == MP_EVENT_ALLOC && of_heap && event->size < plain_sizes &&
                          !(event->weight | event->value) && at->span &&
                          at->span->count < at->span->limit)) {
            result = allocate(&run, MP_MEMORY_HEAP, event, *at, true);
        } else {
            result = replay_any_block(run, event);
            if (heap->young.growths != growths)
                end = event + 1;
        }
    }
    *done = (size_t)(event - events);
    return result;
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
