/* Lists what processes hold. */
#include "lib/heap/replay/holdings.h"
#include "lib/heap/replay/state.h"

#include <stdlib.h>

/* The order of steps within an epoch. */
typedef enum { STEP_FREE, STEP_HOLD, STEP_HOLD_MAP, STEP_FORK } step_type;

typedef struct {
    uint32_t epoch;
    uint8_t type, memory;
    mp_map_slot block; /* a fork's child is the key */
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

static void give_block(listing *list, mp_map_slot block)
{
    give(list, block.value, mp_block_as_held(list->replay, block, list->time));
}

static void give_young_blocks(listing *list)
{
    for (unsigned memory = 0; memory < MP_HEAPS; memory++) {
        const mp_map *young = &list->process->heaps[memory].young;
        for (size_t i = 0; i < young->size; i++)
            if (young->slots[i].value)
                give_block(list, young->slots[i]);
    }
}

mp_status mp_replay_each_held(mp_replay *replay, size_t process, mp_held_visitor *visit,
                              void *context)
{
    const mp_lineage *holder = &replay->processes[process];
    listing list = {replay, holder, replay->until, visit, context, {0}, MP_OK};
    if (holder->facts.state == MP_PROCESS_ENDED)
        return MP_OK;
    give_young_blocks(&list);
    for (const mp_lineage *owner = holder; owner; owner = owner->parent) {
        for (unsigned memory = 0; memory < MP_HEAPS; memory++) {
            const mp_map *shared = &owner->heaps[memory].shared;
            for (const mp_map_slot *slot = shared->slots;
                 slot && slot < shared->slots + shared->size; slot++) {
                uint32_t id = slot->value ? mp_sharing_find(replay, holder, memory, slot->key) : 0;
                if (id && replay->shared.items[id].owner == owner->index)
                    give_block(&list, replay->shared.items[id].block);
            }
        }
    }
    for (const mp_piece *piece = holder->pieces; piece; piece = piece->next)
        give(&list, piece->site, mp_piece_as_held(replay, piece, list.time));
    return list.status;
}

bool mp_replay_first_mapping(const mp_replay *replay, size_t process, uint64_t start, uint64_t end,
                             mp_held_mapping *mapping)
{
    const mp_piece *piece = mp_mappings_first(&replay->processes[process], start, end);
    if (piece)
        *mapping = (mp_held_mapping){piece->start, piece->end, piece->site};
    return piece;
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

/* Whether the block that a process inherited at an address is still live somewhere. */
static bool inherited_block_lives(const listing *list, mp_memory memory, uint64_t address)
{
    mp_lineage newborn = {.parent = list->process->parent, .fork_epoch = list->process->fork_epoch};
    return mp_sharing_find(list->replay, &newborn, memory, address) != 0;
}

static void plan_blocks(listing *list, uint8_t memory)
{
    const mp_heap *heap = &list->process->heaps[memory];
    for (size_t i = 0; i < heap->shared.size; i++) {
        for (uint32_t id = heap->shared.slots[i].value; id;) {
            const mp_shared_block *shared = &list->replay->shared.items[id];
            plan(list, (step){shared->born, STEP_HOLD, memory, shared->block, NULL});
            if (shared->died != MP_STILL_HELD)
                plan(list, (step){shared->died, STEP_FREE, memory, shared->block, NULL});
            id = shared->older;
        }
    }
    for (size_t i = 0; i < heap->released.size; i++) {
        mp_map_slot slot = heap->released.slots[i];
        if (slot.value && inherited_block_lives(list, memory, slot.key))
            plan(list, (step){slot.extra, STEP_FREE, memory, slot, NULL});
    }
}

/* The epoch of `ancestor` in which the line to `process` left it, or its latest for itself. */
static bool descends(const mp_lineage *process, const mp_lineage *ancestor, uint32_t *epoch)
{
    for (*epoch = process->epoch; process && process != ancestor; process = process->parent)
        *epoch = process->fork_epoch;
    return process != NULL;
}

/* Calls `use` with each ring of the family, by the piece of its last holder, and its owner. */
static void each_ring(listing *list, void (*use)(listing *, const mp_piece *, const mp_lineage *))
{
    const mp_replay *replay = list->replay;
    const mp_lineage *root = list->process->root;
    for (size_t i = 0; i <= root->living.count; i++) {
        const mp_lineage *holder = i ? &replay->processes[root->living.items[i - 1]] : root;
        for (const mp_piece *piece = holder->pieces; piece; piece = piece->next) {
            const mp_piece *other = piece->ring_next;
            while (other->holder->index < holder->index)
                other = other->ring_next;
            if (other == piece)
                use(list, piece,
                    &replay->processes[replay->ledger.sites.items[piece->site].process]);
        }
    }
}

static void plan_mapping(listing *list, const mp_piece *piece, const mp_lineage *owner)
{
    if (owner == list->process)
        plan(list, (step){piece->born, STEP_HOLD_MAP, 0, {.key = piece->start}, piece});
}

/* A rebuilt process has every live mapping of its line. This unmaps what it had given up. */
static void trim_mapping(listing *list, const mp_piece *piece, const mp_lineage *owner)
{
    uint32_t epoch;
    if (!descends(list->process, owner, &epoch) || piece->born > epoch)
        return;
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

static int compare_steps(const void *left, const void *right)
{
    const step *a = left, *b = right;
    if (a->epoch != b->epoch)
        return MP_ORDER(a->epoch, b->epoch);
    if (a->type != b->type)
        return MP_ORDER(a->type, b->type);
    return a->memory != b->memory ? MP_ORDER(a->memory, b->memory)
                                  : MP_ORDER(a->block.key, b->block.key);
}

static void give_fork(listing *list, const mp_lineage *child)
{
    /* A child that has not begun cannot trim its own mappings, but its parent had just the same. */
    if (child->facts.state == MP_PROCESS_FORKED) {
        list->process = child;
        each_ring(list, trim_mapping);
        list->process = child->parent;
    }
    give(list, 0, (mp_event){.value = child->index, .type = MP_EVENT_FORK});
}

static void take_step(listing *list, const step *next)
{
    uint8_t call = next->memory == MP_MEMORY_POOL ? MP_CALL_POOL_FREE : MP_CALL_FREE;
    if (next->type == STEP_FREE)
        give(list, 0, (mp_event){.address = next->block.key, .type = MP_EVENT_FREE, .kind = call});
    else if (next->type == STEP_HOLD)
        give_block(list, next->block);
    else if (next->type == STEP_HOLD_MAP)
        give(list, next->piece->site, mp_piece_as_held(list->replay, next->piece, list->time));
    else
        give_fork(list, &list->replay->processes[next->block.key]);
}

mp_status mp_holdings_rebuild(mp_replay *replay, size_t process, uint64_t time,
                              mp_held_visitor *visit, void *context)
{
    const mp_lineage *lineage = &replay->processes[process];
    listing list = {replay, lineage, time, visit, context, {0}, MP_OK};
    plan_blocks(&list, MP_MEMORY_HEAP);
    plan_blocks(&list, MP_MEMORY_POOL);
    each_ring(&list, plan_mapping);
    for (size_t i = 0; lineage->epoch && i < replay->process_count; i++) {
        const mp_lineage *child = &replay->processes[i];
        if (child->parent == lineage && child->needed)
            plan(&list, (step){child->fork_epoch, STEP_FORK, 0, {.key = i}, NULL});
    }
    MP_SORT(list.steps, compare_steps);
    for (size_t i = 0; i < list.steps.count; i++)
        take_step(&list, &list.steps.items[i]);
    free(list.steps.items);
    give_young_blocks(&list);
    if (lineage->facts.state != MP_PROCESS_ENDED)
        each_ring(&list, trim_mapping);
    return list.status;
}
