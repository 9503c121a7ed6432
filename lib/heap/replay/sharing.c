/* Blocks that forked processes share.
 *
 * A fork copies nothing for the child. The parent's blocks move to its `shared` set, stamped with
 * the first of its forks that inherits them, and a child only lists the inherited blocks that it
 * frees. While a block is in that set, the tree of forks alone says who holds it, so the end of a
 * process costs nothing for the blocks that it passes on.
 *
 * A block becomes *partly freed* once its owner no longer holds it, and somebody has freed it. It
 * then gets a record, on the list of one holder, its custodian. When the custodian lets go, the
 * block passes to the holder that will end last, or dies. */
#include "lib/heap/replay/state.h"

/* From this many forks below its root, a process enters its addresses in the root's `depths`, so
 * that a search need not ask each ancestor. */
enum { DEEP = 8 };

static mp_lineage *process_at(const mp_replay *replay, uint32_t index)
{
    return &replay->processes[index];
}

static bool note_depth(mp_lineage *process, uint64_t address)
{
    if (process->depth < DEEP)
        return true;
    mp_map *depths = &process->root->depths;
    const mp_map_slot *known = mp_map_get(depths, address);
    return mp_map_put(
        depths,
        (mp_map_slot){address, known ? MP_LOWER(known->value, process->depth) : process->depth,
                      known ? MP_HIGHER(known->extra, process->depth) : process->depth});
}

static const mp_lineage *ancestor_at(const mp_replay *replay, const mp_lineage *process,
                                     uint32_t depth)
{
    while (process->depth > depth) {
        const mp_lineage *far = process_at(replay, process->far_ancestor);
        process = far->depth >= depth ? far : process->parent;
    }
    return process;
}

/* Myers's skew-binary jumps, which reach any ancestor in a logarithmic number of steps. */
static uint32_t far_ancestor_below(const mp_replay *replay, const mp_lineage *parent)
{
    const mp_lineage *far = parent->depth ? process_at(replay, parent->far_ancestor) : parent;
    const mp_lineage *farther = far->depth ? process_at(replay, far->far_ancestor) : far;
    bool even = parent->depth - far->depth == far->depth - farther->depth;
    return even ? farther->index : parent->index;
}

static bool share_span(mp_replay *replay, mp_lineage *owner, mp_block_store *heap,
                       mp_block_span *young)
{
    for (uint32_t i = 0; i < young->size; i++) {
        mp_block_slot block = young->slots[i];
        if (!block.value)
            continue;
        uint64_t address = young->start + block.offset;
        mp_detail detail = mp_detail_of(replay, block);
        detail.epoch = owner->epoch;
        if (!note_depth(owner, address) ||
            (detail.epoch && !mp_detail_replace(replay, &detail, &block)))
            return false;
        mp_block_span *span = mp_block_set_put(&heap->shared, address, block);
        if (!span)
            return false;
        span->newest_epoch = owner->epoch;
    }
    mp_block_span_discard(&heap->young, young);
    return true;
}

mp_status mp_sharing_fork(mp_replay *replay, mp_lineage *parent, mp_lineage *child)
{
    child->depth = parent->depth + 1;
    child->far_ancestor = far_ancestor_below(replay, parent);
    child->older_sibling = parent->newest_child;
    parent->newest_child = child->index + 1;
    for (unsigned memory = 0; memory < MP_HEAPS; memory++) {
        mp_block_store *heap = &parent->heaps[memory];
        if (!parent->epoch && parent->depth < DEEP) {
            heap->shared = heap->young;
            heap->young = (mp_block_set){0};
        }
        for (size_t i = 0; i < heap->young.spans.count; i++)
            if (!share_span(replay, parent, heap, &heap->young.spans.items[i]))
                return MP_NOMEM;
        mp_block_set_clear(&heap->young);
    }
    return MP_OK;
}

/* Some descendant that is alive inherited the owner's blocks of each epoch below this. */
static uint32_t inherited_epochs(const mp_replay *replay, mp_lineage *owner)
{
    while (owner->newest_child) {
        const mp_lineage *child = process_at(replay, owner->newest_child - 1);
        if (child->needed)
            return child->fork_epoch + 1;
        owner->newest_child = child->older_sibling;
    }
    return 0;
}

static bool find_in_owner(const mp_replay *replay, const mp_block_store *heap, uint32_t epoch,
                          mp_shared_place *place)
{
    place->record = 0;
    place->slot = mp_block_set_find(&heap->shared, place->address);
    if (place->slot && mp_detail_of(replay, *place->slot).epoch <= epoch)
        return true;
    const mp_block_slot *newest = mp_block_set_find(&heap->partly_freed, place->address);
    for (uint32_t id = newest ? newest->value : 0; id; id = replay->partly_freed.items[id].older) {
        mp_partly_freed *record = &replay->partly_freed.items[id];
        if (mp_detail_of(replay, record->block).epoch <= epoch) {
            place->record = id;
            place->slot = &record->block;
            return epoch < record->died;
        }
    }
    return false;
}

bool mp_sharing_find(const mp_replay *replay, const mp_lineage *process, uint32_t epoch,
                     mp_memory memory, uint64_t address, mp_shared_place *place)
{
    const mp_map_slot *depths =
        process->depth >= DEEP ? mp_map_get(&process->root->depths, address) : NULL;
    for (; process; epoch = process->fork_epoch, process = process->parent) {
        uint32_t depth = depths && process->depth >= depths->value ? depths->extra : DEEP - 1;
        if (process->depth > depth) {
            process = ancestor_at(replay, process, depth + 1);
            continue;
        }
        const mp_block_store *heap = &process->heaps[memory];
        *place = (mp_shared_place){.address = address, .memory = memory, .owner = process->index};
        if (find_in_owner(replay, heap, epoch, place))
            return true;
        const mp_block_slot *released = mp_block_set_find(&heap->released, address);
        if (released && released->value - 1 <= epoch)
            return false;
    }
    return false;
}

static mp_lineage *find_holder(const mp_replay *replay, mp_memory memory, uint32_t id)
{
    const mp_partly_freed *record = &replay->partly_freed.items[id];
    const mp_lineage *owner = process_at(replay, record->owner), *root = owner->root;
    const uint32_t born = mp_detail_of(replay, record->block).epoch;
    for (size_t i = 0; i < root->living.count; i++) {
        mp_lineage *process = process_at(replay, root->living.items[i]);
        mp_shared_place place;
        if (process->parent == owner &&
            (process->fork_epoch < born || process->fork_epoch >= record->died))
            continue;
        if (mp_sharing_find(replay, process, process->epoch, memory, record->address, &place) &&
            place.record == id)
            return process;
    }
    return NULL;
}

static void remove_address(mp_block_set *set, uint64_t address)
{
    mp_block_span *span = mp_block_set_span(set, address);
    mp_block_span_remove(span, mp_block_span_probe(span, address));
}

static void destroy_record(mp_replay *replay, mp_memory memory, uint32_t id, bool leaked)
{
    mp_partly_freed *records = replay->partly_freed.items, *record = &records[id];
    mp_block_set *set = &process_at(replay, record->owner)->heaps[memory].partly_freed;
    mp_block_slot *newest = mp_block_set_find(set, record->address);
    uint32_t *link = &newest->value;
    while (*link != id)
        link = &records[*link].older;
    if (link == &newest->value && !record->older)
        remove_address(set, record->address);
    else
        *link = record->older;
    mp_block_drop(replay, record->address, record->block, true, leaked);
    record->next = replay->unused_record;
    replay->unused_record = id;
}

/* Gives a record that has no custodian to a holder. With none, the block ends, leaked if so told.
 */
static void pass_on(mp_replay *replay, mp_memory memory, uint32_t id, bool leaked)
{
    mp_lineage *holder = find_holder(replay, memory, id);
    if (!holder) {
        destroy_record(replay, memory, id, leaked);
        return;
    }
    mp_partly_freed *records = replay->partly_freed.items;
    uint32_t *first = &holder->heaps[memory].in_custody;
    records[id].custodian = holder->index;
    records[id].previous = 0;
    records[id].next = *first;
    records[*first].previous = id;
    *first = id;
}

static void end_custody(mp_replay *replay, mp_memory memory, uint32_t id, bool leaked)
{
    mp_partly_freed *records = replay->partly_freed.items, *record = &records[id];
    records[record->next].previous = record->previous;
    if (record->previous)
        records[record->previous].next = record->next;
    else
        process_at(replay, record->custodian)->heaps[memory].in_custody = record->next;
    pass_on(replay, memory, id, leaked);
}

/* Moves a block out of the `shared` set of an owner that has freed it or ended. */
static mp_status add_record(mp_replay *replay, const mp_shared_place *place, bool leaked)
{
    uint32_t id = replay->unused_record;
    if (id) {
        replay->unused_record = replay->partly_freed.items[id].next;
    } else {
        id = (uint32_t)MP_HIGHER(replay->partly_freed.count, 1);
        if (!MP_EXTEND(replay->partly_freed, id + 1))
            return MP_NOMEM;
    }
    mp_lineage *owner = process_at(replay, place->owner);
    mp_block_store *heap = &owner->heaps[place->memory];
    const mp_block_slot *older = mp_block_set_find(&heap->partly_freed, place->address);
    replay->partly_freed.items[id] = (mp_partly_freed){
        .address = place->address,
        .block = *place->slot,
        .died = owner->facts.state == MP_PROCESS_ENDED ? MP_NEVER_FREED : owner->epoch,
        .owner = owner->index,
        .older = older ? older->value : 0};
    if (!mp_block_set_put(&heap->partly_freed, place->address, (mp_block_slot){.value = id}))
        return MP_NOMEM;
    remove_address(&heap->shared, place->address);
    pass_on(replay, place->memory, id, leaked);
    return MP_OK;
}

mp_status mp_sharing_release(mp_replay *replay, mp_lineage *process, const mp_shared_place *place)
{
    mp_lineage *owner = process_at(replay, place->owner);
    mp_block_store *heap = &process->heaps[place->memory];
    mp_detail detail = mp_detail_of(replay, *place->slot);
    if (owner == process) {
        if (detail.epoch < inherited_epochs(replay, owner))
            return add_record(replay, place, false);
        mp_block_drop(replay, place->address, *place->slot, true, false);
        remove_address(&heap->shared, place->address);
        return MP_OK;
    }
    if (!note_depth(process, place->address) ||
        !mp_block_set_put(&heap->released, place->address,
                          (mp_block_slot){.value = process->epoch + 1}))
        return MP_NOMEM;
    if (place->record) {
        if (replay->partly_freed.items[place->record].custodian == process->index)
            end_custody(replay, place->memory, place->record, false);
        return MP_OK;
    }
    if (owner->facts.state == MP_PROCESS_ENDED)
        return add_record(replay, place, false);
    detail.freed = true;
    return mp_detail_replace(replay, &detail, place->slot) ? MP_OK : MP_NOMEM;
}

/* Ends the blocks of an ended owner that nobody has inherited any more, now that `last` is gone. */
static mp_status sweep_shared(mp_replay *replay, const mp_lineage *last, mp_lineage *owner,
                              mp_memory memory)
{
    const mp_block_set *set = &owner->heaps[memory].shared;
    const uint32_t inherited = inherited_epochs(replay, owner);
    const bool leaks = mp_process_leaks(last, owner, MP_FREED_BY_NONE);
    for (size_t i = 0; i < set->spans.count; i++) {
        mp_block_span *span = &set->spans.items[i];
        if (last != owner && span->newest_epoch < inherited)
            continue;
        for (uint32_t at = 0; span->count && at < span->size;) {
            mp_block_slot *slot = &span->slots[at];
            const mp_shared_place place = {span->start + slot->offset, slot, memory, owner->index,
                                           0};
            const mp_detail detail = slot->value ? mp_detail_of(replay, *slot) : (mp_detail){0};
            if (slot->value && detail.epoch >= inherited) {
                mp_block_drop(replay, place.address, *slot, detail.freed, leaks);
                mp_block_span_remove(span, slot);
            } else if (!detail.freed) {
                at++;
            } else if (add_record(replay, &place, leaks) != MP_OK) {
                return MP_NOMEM;
            }
        }
        if (inherited)
            span->newest_epoch = MP_LOWER(span->newest_epoch, inherited - 1);
    }
    return MP_OK;
}

static void drop_young(mp_replay *replay, mp_block_set *young, bool leaked)
{
    enum { AHEAD = 16 };
    for (size_t i = 0; i < young->spans.count; i++) {
        const mp_block_span *span = &young->spans.items[i];
        /* Packing the blocks first lets their sites be fetched ahead. */
        mp_block_slot *blocks = span->slots;
        for (uint32_t at = 0, kept = 0; kept < span->count; at++) {
            blocks[kept] = blocks[at];
            kept += blocks[at].value != 0;
        }
        for (uint32_t at = 0; at < span->count; at++) {
            if (at + AHEAD < span->count && blocks[at + AHEAD].size != MP_HAS_DETAIL) {
                const mp_site *site = &replay->ledger.sites.items[blocks[at + AHEAD].value];
                __builtin_prefetch(site);
                __builtin_prefetch(&site->process);
            }
            mp_block_drop(replay, span->start + blocks[at].offset, blocks[at], false, leaked);
        }
    }
    mp_block_set_clear(young);
}

mp_status mp_sharing_end(mp_replay *replay, mp_lineage *process)
{
    replay->now = process->facts.ending.time;
    for (unsigned memory = 0; memory < MP_HEAPS; memory++) {
        mp_block_store *heap = &process->heaps[memory];
        drop_young(replay, &heap->young, mp_process_leaks(process, process, MP_FREED_BY_NONE));
        while (heap->in_custody) {
            const mp_partly_freed *record = &replay->partly_freed.items[heap->in_custody];
            const mp_freers freers =
                record->died == MP_NEVER_FREED ? MP_FREED_BY_HEIRS : MP_FREED_BY_OWNER;
            end_custody(replay, memory, heap->in_custody,
                        mp_process_leaks(process, process_at(replay, record->owner), freers));
        }
    }
    /* Descendants look through the sets of a process for as long as they live. */
    for (mp_lineage *owner = process; owner; owner = owner->parent) {
        owner->needed--;
        for (unsigned memory = 0; memory < MP_HEAPS; memory++)
            if (owner->facts.state == MP_PROCESS_ENDED &&
                sweep_shared(replay, process, owner, memory) != MP_OK)
                return MP_NOMEM;
        if (owner->needed)
            break;
        mp_sharing_free(owner);
    }
    return MP_OK;
}

void mp_sharing_free(mp_lineage *process)
{
    for (mp_block_store *heap = process->heaps; heap < process->heaps + MP_HEAPS; heap++) {
        mp_block_set_clear(&heap->young);
        mp_block_set_clear(&heap->shared);
        mp_block_set_clear(&heap->partly_freed);
        mp_block_set_clear(&heap->released);
    }
    mp_map_clear(NULL, &process->depths);
}
