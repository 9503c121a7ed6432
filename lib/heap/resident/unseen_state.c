#include "lib/heap/resident/unseen_state.h"

static void count_claim(mp_unseen *unseen, mp_unseen_process *process, const mp_page_claim *claim,
                        uint64_t gained, uint64_t lost)
{
    if (!claim->site)
        return;
    mp_backing backing = mp_backing_of(claim);
    uint64_t *of_all = backing == MP_BACKING_FILE
                           ? &unseen->file_backed
                           : &unseen->processes.items[process->family].family_anonymous;
    *of_all += gained - lost;
    process->claimed[backing] += gained - lost;
    mp_charges_add(&unseen->charges, claim->site, gained, lost);
}

void mp_unseen_keep_claim(mp_unseen *unseen, mp_unseen_process *process, mp_page_claim claim)
{
    claim.is_new = false;
    count_claim(unseen, process, &claim, claim.bytes, 0);
    mp_page_claims *claims = &process->claims;
    mp_page_claim *last = claims->count ? &claims->items[claims->count - 1] : &claim;
    if (last != &claim && last->end == claim.start && last->site == claim.site &&
        last->serial == claim.serial && last->shared == claim.shared && last->kind == claim.kind) {
        last->end = claim.end;
        last->bytes += claim.bytes;
    } else if (!MP_PUSH(NULL, *claims, claim)) {
        unseen->charges.status = MP_NOMEM;
    }
}

uint64_t mp_unseen_cut_claim(mp_unseen *unseen, mp_unseen_process *process, mp_page_claim *claim,
                             uint64_t bytes, uint32_t site)
{
    mp_page_claim part = *claim;
    part.bytes = MP_LOWER(bytes, claim->bytes);
    claim->start = part.end = part.start + part.bytes;
    claim->bytes -= part.bytes;
    part.site = site;
    if (site)
        mp_unseen_keep_claim(unseen, process, part);
    return part.bytes;
}

void mp_unseen_lower_claim(mp_unseen *unseen, mp_unseen_process *process, mp_page_claim *claim,
                           uint64_t bytes)
{
    bytes = MP_LOWER(bytes, claim->bytes);
    claim->bytes -= bytes;
    count_claim(unseen, process, claim, 0, bytes);
}

bool mp_unseen_knows_heap(const mp_unseen *unseen, const mp_unseen_process *process)
{
    const mp_process *about = mp_replay_process(unseen->replay, process->index);
    return !about->lost_events && !about->culled;
}

uint32_t mp_unseen_mapper(mp_unseen *unseen, const mp_unseen_process *process, uint32_t mapping,
                          mp_site_kind kind)
{
    mp_running_line line = {
        .stream = (uint32_t)mp_replay_process(unseen->replay, process->index)->stream};
    if (mapping) {
        const mp_site *site = &mp_replay_ledger(unseen->replay)->sites.items[mapping];
        if (!site->counted && site->process == process->index)
            return 0;
        line = (mp_running_line){site->stream, site->stack, site->tid};
    }
    return mp_charges_site(&unseen->charges, process->index, line, kind, true);
}
