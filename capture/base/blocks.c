#include "capture/base/blocks.h"

#include "capture/base/lock.h"
#include "lib/tail/space.h"

#include <errno.h>

enum { WORDS = MP_BLOCKS / 64 };

static _Atomic uint64_t empty_blocks[WORDS], full_blocks[WORDS];

/* Raised after a block is listed, or others would wait for one whose thread has been suspended. So
 * it can be negative for a moment. */
static _Atomic int32_t full_count;

/* As of when each block was last full. The block itself may have been trimmed since. */
static _Atomic uint64_t heads[MP_BLOCKS];

void mp_blocks_reset(void)
{
    for (size_t word = 0; word < WORDS; word++) {
        empty_blocks[word] = word ? UINT64_MAX : UINT64_MAX << MP_OUTSIDE_BLOCKS;
        full_blocks[word] = 0;
    }
    for (size_t index = 0; index < MP_BLOCKS; index++)
        atomic_store_explicit(&heads[index], 0, memory_order_relaxed);
    full_count = 0;
}

/* The lowest, so that the tail stays small. */
mp_block *mp_blocks_take(mp_tail *tail, bool *no_space)
{
    for (uint32_t word = 0; word < WORDS; word++) {
        for (uint64_t left = empty_blocks[word]; left; left &= left - 1) {
            uint64_t bit = left & -left;
            uint32_t index = word * 64 + (uint32_t)__builtin_ctzll(left);
            mp_block *block = &tail->blocks[index];
            if ((*no_space && !mp_tail_is_reserved(tail, block, sizeof *block)) ||
                !(atomic_fetch_and(&empty_blocks[word], ~bit) & bit))
                continue;
            int error = mp_tail_borrow_block(tail, block, heads[index]);
            if (!error) {
                mp_atomic_raise_to(&tail->blocks_used, index + 1);
                return block;
            }
            atomic_fetch_or(&empty_blocks[word], bit);
            *no_space |= error == ENOSPC;
        }
    }
    return NULL;
}

void mp_blocks_put_full(const mp_tail *tail, mp_block *block)
{
    size_t index = (size_t)(block - tail->blocks);
    atomic_store_explicit(&heads[index], block->head, memory_order_release);
    mp_tail_return_block(block);
    atomic_fetch_or(&full_blocks[index / 64], (uint64_t)1 << index % 64);
    atomic_fetch_add(&full_count, 1);
}

/* This thread may stall at any point, while another recycles the block and it fills again. */
static void recycle_if_drained(const mp_drain_state *state, size_t index)
{
    uint64_t bit = (uint64_t)1 << index % 64, cursor = state->cursors[index];
    if (cursor != heads[index] || !(atomic_fetch_and(&full_blocks[index / 64], ~bit) & bit))
        return;
    bool is_empty = cursor == heads[index];
    atomic_fetch_or(&(is_empty ? empty_blocks : full_blocks)[index / 64], bit);
    atomic_fetch_sub(&full_count, is_empty);
}

void mp_blocks_recycle(const mp_drain_state *state)
{
    for (size_t word = 0; word < WORDS; word++)
        for (uint64_t left = full_blocks[word]; left; left &= left - 1)
            recycle_if_drained(state, word * 64 + (size_t)__builtin_ctzll(left));
}

uint32_t mp_blocks_full(void)
{
    int32_t count = full_count;
    return count > 0 ? (uint32_t)count : 0;
}
