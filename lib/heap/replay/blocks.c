/* Allocations and frees, in general. steps.h has the quick way through the most common ones.
 *
 * Most blocks are *plain*: of the heap, exact, and small enough to need no detail. The compiler
 * makes a copy of the same code for them, in which the other cases fall away. */
#include "lib/heap/replay/steps.h"

/* Busy spans get direct tables while the young sets of all processes have fewer slots. */
enum { MOST_SLOTS_TO_SPARE = 1 << 21 };

/* What stays the same through a run of one stream's events, and the latest event's thread. */
typedef struct {
    mp_replay *replay;
    size_t stream;
    mp_lineage *process;
    mp_thread_state *thread;
    bool shares; /* it has forked, or was forked */
    bool details;
    uint32_t tid_mask, site_tag;
    uint64_t plain_sizes; /* no block is plain from this size on */
} block_run;

static mp_memory memory_of(const mp_event *event)
{
    bool of_pool = event->kind == MP_CALL_POOL_ALLOC || event->kind == MP_CALL_POOL_FREE;
    return of_pool ? MP_MEMORY_POOL : MP_MEMORY_HEAP;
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
    const uint64_t key = mp_site_key(mp_call_family(event->kind), tid, event->stack);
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
                           const mp_step *step, bool plain)
{
    mp_replay *replay = run->replay;
    const uint64_t size = plain ? event->size & MP_HAS_DETAIL : event->size;
    uint32_t index;
    mp_status status = find_site(run, memory, event, plain, &index);
    if (status != MP_OK)
        return status;
    mp_block_slot *slot = mp_step_slot(step);
    if (LIKELY(!slot->value)) {
        step->span->count++;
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
            (plain || !event->value) && replay->in_range ? mp_block_class(index, size) : 0;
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

INLINED bool is_of_class(const mp_site *sites, uint64_t class, uint32_t index, uint64_t size)
{
    return class == mp_block_class(index, size) ||
           ((uint32_t) class == (uint32_t)size && class &&
            mp_sites_are_alike(&sites[index], &sites[class >> 32]));
}

INLINED void count_temporary(const block_run *run, mp_memory memory, uint32_t index, uint64_t size,
                             uint64_t weight)
{
    mp_ledger *ledger = &run->replay->ledger;
    mp_site *site = &ledger->sites.items[index];
    /* Of Python's sampled objects, nearly each would seem to be freed by the next call. */
    bool is_known =
        !weight || mp_reader_stream(run->replay->reader, run->stream)->header.sample_interval;
    if (is_of_class(ledger->sites.items, run->thread->latest[memory], index, size) &&
        site->counted && is_known)
        mp_site_add(ledger, site, MP_SUM_TEMPORARY,
                    weight ? mp_amount_of(size, weight, 1) : (mp_amount){size, MP_ONE_BLOCK, 0});
    run->thread->latest[memory] = 0;
}

INLINED mp_status release(const block_run *run, mp_memory memory, const mp_event *event,
                          const mp_step *step)
{
    mp_replay *replay = run->replay;
    mp_block_slot *slot = step->span ? mp_step_slot(step) : NULL;
    if (!LIKELY(slot && mp_block_is_at(*slot, event->address)))
        return release_shared(replay, run->stream, run->thread, event);
    const mp_block_slot block = *slot;
    mp_block_span_remove(step->span, slot);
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

static __attribute__((noinline)) mp_status replay_any_block(const block_run *run,
                                                            const mp_event *event)
{
    const mp_memory memory = memory_of(event);
    mp_block_set *young = &run->process->heaps[memory].young;
    const bool frees = event->type == MP_EVENT_FREE;
    mp_block_span *span =
        frees ? mp_block_set_span(young, event->address) : mp_block_set_room(young, event->address);
    const mp_step step = mp_step_in(span, event->address, 0);
    if (frees)
        return release(run, memory, event, &step);
    if (!span)
        return MP_NOMEM;
    bool reaches_out = !span->count || event->size > MP_SPAN_MASK - (event->address & MP_SPAN_MASK);
    if (reaches_out && run->replay->options.territory && memory == MP_MEMORY_HEAP &&
        !widen_territory(run, event))
        return MP_NOMEM;
    return allocate(run, memory, event, &step, false);
}

INLINED bool is_heap_free(const mp_event *event)
{
    return event->type == MP_EVENT_FREE && memory_of(event) == MP_MEMORY_HEAP;
}

INLINED bool is_plain_alloc(const block_run *run, const mp_event *event)
{
    return event->type == MP_EVENT_ALLOC && memory_of(event) == MP_MEMORY_HEAP &&
           event->size < run->plain_sizes && !(event->weight | event->value);
}

static __attribute__((noinline)) void speed_up(const block_run *run, mp_block_span *span)
{
    const mp_replay *replay = run->replay;
    size_t slots = 0;
    for (size_t i = 0; i < replay->process_count; i++)
        slots += replay->processes[i].heaps[MP_MEMORY_HEAP].young.slots;
    span->uses = 0;
    if (slots < (size_t)MOST_SLOTS_TO_SPARE >> replay->options.frugal)
        mp_block_span_make_direct(&run->process->heaps[MP_MEMORY_HEAP].young, span);
}

/* The step is in the heap's young set. */
INLINED mp_status replay_block(const block_run *run, const mp_event *event, const mp_step *step)
{
    mp_block_span *span = step->span;
    if (is_heap_free(event))
        return release(run, MP_MEMORY_HEAP, event, step);
    if (!span || !is_plain_alloc(run, event) || !mp_block_span_has_room(span, event->address))
        return replay_any_block(run, event);
    mp_status status = allocate(run, MP_MEMORY_HEAP, event, step, true);
    if (!span->is_direct && ++span->uses >= MP_USES_OF_BUSY_SPAN)
        speed_up(run, span);
    return status;
}

static block_run begin_run(mp_replay *replay, size_t stream)
{
    const mp_replay_options *options = &replay->options;
    mp_lineage *process = mp_lineage_of(replay, stream);
    const bool details = options->details || options->block_ended;
    process->heaps[MP_MEMORY_HEAP].young.is_crowded = replay->is_crowded;
    return (block_run){.replay = replay,
                       .stream = stream,
                       .process = process,
                       .shares = process->parent || process->epoch,
                       .details = details,
                       .tid_mask = options->by_thread ? UINT32_MAX : 0,
                       .site_tag = ((uint32_t)stream + 1) * 2 + replay->in_range,
                       .plain_sizes = details || options->by_call ? 0 : MP_HAS_DETAIL};
}

INLINED mp_status enter_thread(block_run *run, uint32_t tid)
{
    mp_status status = MP_OK;
    if ((!run->thread || run->thread->facts.tid != tid) &&
        !(run->thread = mp_known_thread(run->replay, run->process->index, tid)))
        run->thread = mp_thread_for(run->replay, run->stream, tid, &status);
    return status;
}

mp_status mp_blocks_replay(mp_replay *replay, size_t stream, const mp_event *events, size_t count,
                           size_t *done)
{
    block_run run = begin_run(replay, stream);
    mp_status status = MP_OK;
    const mp_block_store *heap = &run.process->heaps[MP_MEMORY_HEAP];
    const size_t changes = heap->young.changes;
    mp_step steps[MP_MOST_STEPS / 2];
    size_t ready = 0, i = 0;
    for (; ready < MP_LOWER(count, MP_MOST_STEPS / 2) && mp_is_block_event(&events[ready]);
         ready++) {
        const uint64_t address = events[ready].address;
        steps[ready] = mp_step_in(mp_block_set_span(&heap->young, address), address, 0);
        mp_block_set_fetch(&heap->shared, address);
    }
    for (; status == MP_OK && i < ready && heap->young.changes == changes; i++)
        if ((status = enter_thread(&run, events[i].tid)) == MP_OK)
            status = replay_block(&run, &events[i], &steps[i]);
    *done = i;
    return status;
}

/* Call it straight after the event. */
static void take_note(const block_run *run, const mp_event *event, uint64_t *note)
{
    /* After a plain block this is its site, or 0 before the range. */
    const uint32_t site = (uint32_t)(run->thread->latest[MP_MEMORY_HEAP] >> 32);
    if (is_heap_free(event))
        *note = MP_NOTE_OF_FREE;
    else if (site && is_plain_alloc(run, event) && run->replay->ledger.sites.items[site].counted)
        *note = mp_note_of_alloc(site, (uint32_t)event->size);
}

static bool has_block_next(mp_loan loan)
{
    return mp_events_left(loan.events) && loan.events->time < loan.before &&
           mp_is_block_event(mp_events_shape(loan.events, loan.events->next));
}

/* Replays up to `count` events, and at least one. */
static mp_status replay_steps(block_run *run, mp_loan loan, uint32_t count)
{
    mp_replay *replay = run->replay;
    mp_events *events = loan.events;
    const mp_block_set *young = &run->process->heaps[MP_MEMORY_HEAP].young;
    const size_t changes = young->changes;
    const uint32_t first = events->next, end = first + count;
    const bool takes_notes = run->plain_sizes && run->process->facts.counted;
    const bool skips_strays = !run->shares && !run->process->facts.blind && !replay->options.fault;
    mp_step steps[MP_MOST_STEPS];
    mp_steps_prepare(replay, run->process, events, count, steps);
    mp_status status;
    do {
        replay->latest = MP_HIGHER(replay->latest, events->time);
        status = enter_thread(run, events->tid);
        const uint32_t stop = MP_LOWER(mp_events_run_end(events), end);
        uint32_t at = events->next;
        if (run->tid_mask)
            mp_steps_keep_to_thread(&replay->ledger, events->tid, &steps[at - first],
                                    &steps[stop - first]);
        while (status == MP_OK && at < stop && young->changes == changes) {
            const mp_step *step = &steps[at - first];
            if (step->note)
                at += (uint32_t)(mp_steps_take(&replay->ledger, run->thread, events->time,
                                               skips_strays, step, &steps[stop - first]) -
                                 step);
            if (at == stop || !mp_is_block_event(mp_events_shape(events, at)))
                break;
            mp_event event;
            mp_events_build(events, at, &event);
            const bool is_sieved = replay->sieve && event.type != MP_EVENT_FREE;
            if (!is_sieved || replay->sieve(replay->options.context, run->stream, &event))
                status = replay_block(run, &event, &steps[at - first]);
            if (takes_notes && !is_sieved)
                take_note(run, &event, &events->notes.items[events->shape_of.items[at]]);
            at++;
        }
        mp_events_move_to(events, at);
    } while (status == MP_OK && events->next < end && young->changes == changes &&
             has_block_next(loan));
    return status;
}

mp_status mp_blocks_replay_loan(mp_replay *replay, size_t stream, mp_loan loan)
{
    mp_events *events = loan.events;
    if (events->notes_tag != replay->notes_tag)
        memset(events->notes.items, 0, events->shapes.count * sizeof *events->notes.items);
    events->notes_tag = replay->notes_tag;
    block_run run = begin_run(replay, stream);
    mp_status status = MP_OK;
    /* Steps are wasted when another event, another stream or a change of the set comes between. So
     * their number follows how many were taken. */
    for (uint32_t count = MP_MOST_STEPS / 8; status == MP_OK && has_block_next(loan);) {
        const uint32_t first = events->next;
        status = replay_steps(&run, loan, MP_LOWER(count, events->count - first));
        count = MP_LOWER(2 * (events->next - first), MP_MOST_STEPS);
    }
    return status;
}

void mp_blocks_forget_sites(mp_replay *replay)
{
    memset(replay->recent_sites, 0, sizeof replay->recent_sites);
    replay->notes_tag++;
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
