#include "lib/heap/replay/holdings.h"
#include "lib/heap/replay/state.h"

#include <stdlib.h>

/* The order of steps within an epoch. */
typedef enum { STEP_FREE, STEP_HOLD, STEP_HOLD_MAP, STEP_FORK } step_type;

typedef struct {
    uint32_t epoch;
    unsigned type, memory;
    uint64_t key; /* an address, or a fork's child */
    mp_block_slot block;
    const mp_piece *piece;
} step;

typedef struct {
    mp_replay *replay;
    const mp_lineage *process;
    uint64_t time;
    mp_held_visitor *visit;
    void *context;
    MP_VECTOR(step) steps;
    mp_status status; /* after a failure, nothing more is done */
} listing;

static void give(listing *list, uint32_t site, mp_event event)
{
    event.time = list->time;
    if (list->status == MP_OK)
        list->status = list->visit(list->context, site, &event);
}

static void give_block(listing *list, uint64_t address, mp_block_slot block)
{
    const mp_detail detail = mp_detail_of(list->replay, block);
    give(list, detail.site, mp_block_as_held(list->replay, address, &detail, list->time));
}

bool mp_holdings_needed(const mp_replay *replay, size_t process)
{
    const mp_lineage *lineage = &replay->processes[process];
    return lineage->facts.state != MP_PROCESS_FUTURE && lineage->needed;
}

size_t mp_holdings_parent(const mp_replay *replay, size_t process)
{
    const mp_lineage *parent = replay->processes[process].parent;
    return parent ? parent->index : SIZE_MAX;
}

static void plan(listing *list, step next)
{
    step *added = MP_APPEND(list->steps);
    if (added)
        *added = next;
    else
        list->status = MP_NOMEM;
}

typedef void slot_user(listing *list, mp_memory memory, uint64_t address, mp_block_slot slot);

static void each_slot(listing *list, mp_memory memory, const mp_block_set *set, slot_user *use)
{
    for (size_t i = 0; i < set->spans.count; i++) {
        const mp_block_span *span = &set->spans.items[i];
        for (uint32_t at = 0; at < span->size; at++)
            if (span->slots[at].value)
                use(list, memory, span->start + span->slots[at].offset, span->slots[at]);
    }
}

static void plan_shared(listing *list, mp_memory memory, uint64_t address, mp_block_slot block)
{
    plan(list,
         (step){mp_detail_of(list->replay, block).epoch, STEP_HOLD, memory, address, block, NULL});
}

static void plan_partly_freed(listing *list, mp_memory memory, uint64_t address,
                              mp_block_slot newest)
{
    for (uint32_t id = newest.value; id;) {
        const mp_partly_freed *record = &list->replay->partly_freed.items[id];
        plan_shared(list, memory, address, record->block);
        if (record->died != MP_NEVER_FREED)
            plan(list, (step){record->died, STEP_FREE, memory, .key = address});
        id = record->older;
    }
}

/* Only if the inherited block is still live somewhere. */
static void plan_released(listing *list, mp_memory memory, uint64_t address, mp_block_slot released)
{
    const mp_lineage *process = list->process;
    mp_shared_place place;
    if (mp_sharing_find(list->replay, process->parent, process->fork_epoch, memory, address,
                        &place))
        plan(list, (step){released.value - 1, STEP_FREE, memory, .key = address});
}

static void give_young(listing *list, mp_memory memory, uint64_t address, mp_block_slot block)
{
    (void)memory;
    give_block(list, address, block);
}

static void trim_mapping(listing *list, const mp_piece *piece)
{
    for (uint64_t start = piece->start; start < piece->end;) {
        const mp_piece *held = mp_mappings_first(list->process, start, piece->end);
        uint64_t end = held ? held->start : piece->end;
        if (start < end)
            give(list, 0,
                 (mp_event){.address = start,
                            .size = end - start,
                            .type = MP_EVENT_UNMAP,
                            .kind = MP_CALL_MUNMAP});
        if (!held)
            break;
        /* The rest of its last page went when it was mapped. */
        start = held->end + ((0 - held->end) & (list->process->page_size - 1));
        if (start < held->end)
            break;
    }
}

/* A rebuilt process has every live mapping of its line. This unmaps what it had given up. */
static void trim_mappings(listing *list)
{
    uint32_t epoch = list->process->epoch;
    for (const mp_lineage *owner = list->process; owner; owner = owner->parent) {
        for (const mp_piece *piece = owner->pieces; piece; piece = piece->next)
            if (piece->born <= epoch)
                trim_mapping(list, piece);
        epoch = owner->fork_epoch;
    }
}

static int compare_steps(const void *left, const void *right)
{
    const step *a = left, *b = right;
    if (a->epoch != b->epoch)
        return MP_ORDER(a->epoch, b->epoch);
    if (a->type != b->type)
        return MP_ORDER(a->type, b->type);
    return a->memory != b->memory ? MP_ORDER(a->memory, b->memory) : MP_ORDER(a->key, b->key);
}

static void give_fork(listing *list, const mp_lineage *child)
{
    /* A child that has not begun cannot trim its own mappings, but its parent had just the same. */
    if (child->facts.state == MP_PROCESS_FORKED) {
        list->process = child;
        trim_mappings(list);
        list->process = child->parent;
    }
    give(list, 0, (mp_event){.value = child->index, .type = MP_EVENT_FORK});
}

static void take_step(listing *list, const step *next)
{
    uint8_t call = next->memory == MP_MEMORY_POOL ? MP_CALL_POOL_FREE : MP_CALL_FREE;
    if (next->type == STEP_FREE)
        give(list, 0, (mp_event){.address = next->key, .type = MP_EVENT_FREE, .kind = call});
    else if (next->type == STEP_HOLD)
        give_block(list, next->key, next->block);
    else if (next->type == STEP_HOLD_MAP)
        give(list, next->piece->site, mp_piece_as_held(list->replay, next->piece, list->time));
    else
        give_fork(list, &list->replay->processes[next->key]);
}

mp_status mp_holdings_rebuild(mp_replay *replay, size_t process, uint64_t time,
                              mp_held_visitor *visit, void *context)
{
    const mp_lineage *lineage = &replay->processes[process];
    listing list = {replay, lineage, time, visit, context, {0}, MP_OK};
    for (unsigned memory = 0; memory < MP_HEAPS; memory++) {
        const mp_block_store *heap = &lineage->heaps[memory];
        each_slot(&list, memory, &heap->shared, plan_shared);
        each_slot(&list, memory, &heap->partly_freed, plan_partly_freed);
        each_slot(&list, memory, &heap->released, plan_released);
    }
    for (const mp_piece *piece = lineage->pieces; piece; piece = piece->next)
        plan(&list, (step){piece->born, STEP_HOLD_MAP, .key = piece->start, .piece = piece});
    for (size_t i = 0; lineage->epoch && i < replay->process_count; i++) {
        const mp_lineage *child = &replay->processes[i];
        if (child->parent == lineage && child->needed)
            plan(&list, (step){child->fork_epoch, STEP_FORK, .key = i});
    }
    MP_SORT(list.steps, compare_steps);
    for (size_t i = 0; i < list.steps.count; i++)
        take_step(&list, &list.steps.items[i]);
    free(list.steps.items);
    for (unsigned memory = 0; memory < MP_HEAPS; memory++)
        each_slot(&list, memory, &lineage->heaps[memory].young, give_young);
    if (lineage->facts.state != MP_PROCESS_ENDED)
        trim_mappings(&list);
    return list.status;
}
