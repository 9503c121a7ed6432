/* What a block's slot has no room for. Blocks that are alike share one record, so samples, large
 * blocks and those of one fork cost little more than the others. */
#include "lib/heap/replay/state.h"

static bool are_alike(const mp_detail *a, const mp_detail *b)
{
    return a->size == b->size && a->weight == b->weight && a->birth == b->birth &&
           a->site == b->site && a->tid == b->tid && a->epoch == b->epoch && a->kind == b->kind &&
           a->freed == b->freed && a->unreached == b->unreached &&
           a->unreached_in == b->unreached_in;
}

bool mp_detail_attach(mp_replay *replay, const mp_detail *detail, mp_block_slot *block)
{
    uint32_t mixed = (detail->site * 0x9e3779b1 + (uint32_t)detail->size) * 0x85ebca6b;
    uint32_t *recent =
        &replay->recent_details[(mixed >> 16 ^ detail->freed ^ (uint32_t)detail->unreached << 1) %
                                MP_RECENT_DETAILS];
    const mp_detail *known = *recent ? &replay->details.items[*recent] : NULL;
    if (!known || !known->users || known->users == UINT32_MAX || !are_alike(known, detail)) {
        uint32_t index = replay->unused_detail;
        if (index) {
            replay->unused_detail = replay->details.items[index].site;
        } else {
            index = (uint32_t)MP_HIGHER(replay->details.count, 1);
            if (!MP_EXTEND(replay->details, index + 1))
                return false;
        }
        replay->details.items[index] = *detail;
        replay->details.items[index].users = 0;
        *recent = index;
    }
    replay->details.items[*recent].users++;
    block->size = MP_HAS_DETAIL;
    block->value = *recent;
    return true;
}

static void detach(mp_replay *replay, mp_block_slot block)
{
    if (block.size != MP_HAS_DETAIL || --replay->details.items[block.value].users)
        return;
    replay->details.items[block.value].site = replay->unused_detail;
    replay->unused_detail = block.value;
}

bool mp_detail_replace(mp_replay *replay, const mp_detail *detail, mp_block_slot *block)
{
    const mp_block_slot before = *block;
    if (!mp_detail_attach(replay, detail, block))
        return false;
    detach(replay, before);
    return true;
}

void mp_block_drop(mp_replay *replay, uint64_t address, mp_block_slot block, bool freed,
                   bool leaked)
{
    const mp_detail detail = mp_detail_of(replay, block);
    const mp_amount amount = mp_amount_of(detail.size, detail.weight, 1);
    mp_ledger_drop(&replay->ledger, detail.site, amount, leaked);
    /* What an exec discards is no leak, but it was lost at a time before that. */
    if (detail.unreached && !leaked && (freed || !replay->options.search_near))
        mp_amount_subtract(&mp_ledger_unreached(&replay->ledger, detail.site)[detail.unreached - 1],
                           amount);
    detach(replay, block);
    if (replay->options.block_ended)
        replay->options.block_ended(replay->options.context,
                                    &(mp_lifetime){address, detail.size, detail.weight,
                                                   detail.birth, replay->now, detail.site,
                                                   detail.tid, freed});
}
