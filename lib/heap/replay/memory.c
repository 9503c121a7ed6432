/* What a replay takes, worked out from its tables so that it is the same on every machine. */
#include "lib/heap/replay/state.h"

uint64_t mp_replay_block_memory(const mp_replay *replay)
{
    uint64_t slots = 0;
    for (size_t i = 0; i < replay->process_count; i++) {
        const mp_lineage *process = &replay->processes[i];
        for (size_t memory = 0; process->needed && memory < MP_HEAPS; memory++) {
            const mp_block_store *heap = &process->heaps[memory];
            slots += (uint64_t)heap->young.slots + heap->shared.slots + heap->partly_freed.slots +
                     heap->released.slots;
        }
    }
    return slots * sizeof(mp_block_slot) + (uint64_t)replay->details.count * sizeof(mp_detail) +
           (uint64_t)replay->partly_freed.count * sizeof(mp_partly_freed);
}

void mp_replay_set_crowded(mp_replay *replay, bool is_crowded)
{
    replay->is_crowded = is_crowded;
}

uint64_t mp_replay_site_memory(const mp_replay *replay)
{
    /* Each site is also in the list of active ones, and in its stream's index. */
    return (uint64_t)replay->ledger.sites.count * (sizeof(mp_site) + 2 * sizeof(uint32_t)) +
           (uint64_t)replay->ledger.overflows.count * sizeof(mp_site_overflow);
}

/* An allocation that has a note would go past the sieve. */
void mp_replay_set_sieve(mp_replay *replay, mp_block_sieve *keeps)
{
    replay->notes_tag += keeps != replay->sieve;
    replay->sieve = keeps;
}
