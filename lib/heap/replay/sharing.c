/* Blocks that forked processes share.
 *
 * A fork copies nothing for the child. The parent's blocks are stamped with the range of its forks
 * that inherit them, and a child only lists the inherited blocks that it frees. Each shared block
 * is on the list of one holder, its keeper. When the keeper lets go, the block passes to the holder
 * that will end last, or dies. So a process's end costs only as much as the blocks that it keeps.
 */
#include "lib/heap/replay/state.h"

static void keep(mp_replay *replay, mp_lineage *keeper, mp_memory memory, uint32_t id)
{
    mp_shared_block *blocks = replay->shared.items;
    uint32_t *first = &keeper->heaps[memory].kept;
    blocks[id].keeper = keeper->index;
    blocks[id].previous = 0;
    blocks[id].next = *first;
    blocks[*first].previous = id;
    *first = id;
}

static void stop_keeping(mp_replay *replay, mp_memory memory, uint32_t id)
{
    mp_shared_block *blocks = replay->shared.items, *block = &blocks[id];
    blocks[block->next].previous = block->previous;
    if (block->previous)
        blocks[block->previous].next = block->next;
    else
        replay->processes[block->keeper].heaps[memory].kept = block->next;
}

static bool share(mp_replay *replay, mp_lineage *owner, mp_memory memory, mp_map_slot block)
{
    uint32_t id = replay->unused_shared;
    if (id) {
        replay->unused_shared = replay->shared.items[id].next;
    } else {
        id = replay->shared.count ? (uint32_t)replay->shared.count : 1;
        if (!MP_EXTEND(replay->shared, id + 1))
            return false;
    }
    mp_map *table = &owner->heaps[memory].shared;
    const mp_map_slot *older = mp_map_get(table, block.key);
    replay->shared.items[id] = (mp_shared_block){.block = block,
                                                 .born = owner->epoch,
                                                 .died = MP_STILL_HELD,
                                                 .owner = owner->index,
                                                 .older = older ? older->value : 0};
    keep(replay, owner, memory, id);
    return mp_map_put(table, (mp_map_slot){block.key, id, 0});
}

mp_status mp_sharing_fork(mp_replay *replay, mp_lineage *parent)
{
    for (unsigned memory = 0; memory < MP_HEAPS; memory++) {
        mp_heap *heap = &parent->heaps[memory];
        /* Filling a growing table in another's order would take quadratic time. */
        if (!mp_map_reserve(&heap->shared, heap->shared.count + heap->young.count))
            return MP_NOMEM;
        for (size_t i = 0; i < heap->young.size; i++)
            if (heap->young.slots[i].value && !share(replay, parent, memory, heap->young.slots[i]))
                return MP_NOMEM;
        mp_map_clear(NULL, &heap->young);
    }
    return MP_OK;
}

uint32_t mp_sharing_find(const mp_replay *replay, const mp_lineage *process, mp_memory memory,
                         uint64_t address)
{
    const mp_shared_block *blocks = replay->shared.items;
    for (uint32_t epoch = process->epoch; process; process = process->parent) {
        const mp_heap *heap = &process->heaps[memory];
        const mp_map_slot *slot = mp_map_get(&heap->shared, address);
        uint32_t id = slot ? slot->value : 0;
        while (id && blocks[id].born > epoch)
            id = blocks[id].older;
        if (id && epoch < blocks[id].died)
            return id;
        slot = mp_map_get(&heap->released, address);
        if (slot && slot->extra <= epoch)
            return 0;
        epoch = process->fork_epoch;
    }
    return 0;
}

static mp_lineage *find_holder(const mp_replay *replay, mp_memory memory, uint32_t id)
{
    const mp_shared_block *block = &replay->shared.items[id];
    const mp_lineage *owner = &replay->processes[block->owner], *root = owner->root;
    for (size_t i = 0; i < root->living.count; i++) {
        mp_lineage *process = &replay->processes[root->living.items[i]];
        if (process->parent == owner &&
            (process->fork_epoch < block->born || process->fork_epoch >= block->died))
            continue;
        if (mp_sharing_find(replay, process, memory, block->block.key) == id)
            return process;
    }
    return NULL;
}

static void destroy(mp_replay *replay, mp_memory memory, uint32_t id, bool leaked)
{
    mp_shared_block *blocks = replay->shared.items, *block = &blocks[id];
    mp_map *table = &replay->processes[block->owner].heaps[memory].shared;
    mp_map_slot *slot = mp_map_probe(table, block->block.key);
    if (slot->value == id && !block->older) {
        mp_map_remove(table, slot);
    } else {
        uint32_t *link = &slot->value;
        while (*link != id)
            link = &blocks[*link].older;
        *link = block->older;
    }
    mp_block_drop(replay, block->block, leaked);
    block->next = replay->unused_shared;
    replay->unused_shared = id;
}

/* The keeper no longer holds the block. It is leaked, if so told, unless someone else does. */
static void pass_on(mp_replay *replay, mp_memory memory, uint32_t id, bool leaked)
{
    stop_keeping(replay, memory, id);
    mp_lineage *holder = find_holder(replay, memory, id);
    if (holder)
        keep(replay, holder, memory, id);
    else
        destroy(replay, memory, id, leaked);
}

mp_status mp_sharing_release(mp_replay *replay, mp_lineage *process, mp_memory memory, uint32_t id)
{
    mp_shared_block *block = &replay->shared.items[id];
    block->freed = true;
    if (block->owner == process->index)
        block->died = process->epoch;
    else if (!mp_map_put(&process->heaps[memory].released,
                         (mp_map_slot){block->block.key, 1, process->epoch}))
        return MP_NOMEM;
    if (block->keeper == process->index)
        pass_on(replay, memory, id, false);
    return MP_OK;
}

void mp_sharing_end(mp_replay *replay, mp_lineage *process)
{
    for (unsigned memory = 0; memory < MP_HEAPS; memory++) {
        mp_heap *heap = &process->heaps[memory];
        bool leaks = mp_process_leaks(process, process, false);
        for (size_t i = 0; i < heap->young.size; i++)
            if (heap->young.slots[i].value)
                mp_block_drop(replay, heap->young.slots[i], leaks);
        mp_map_clear(NULL, &heap->young);
        while (heap->kept) {
            const mp_shared_block *block = &replay->shared.items[heap->kept];
            pass_on(replay, memory, heap->kept,
                    mp_process_leaks(process, &replay->processes[block->owner], block->freed));
        }
    }
}
