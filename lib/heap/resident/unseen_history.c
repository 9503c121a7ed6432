/* In the part of a stream that was compacted, the scans and readings that unseen memory was worked
 * out from are gone. `claim` events give the result instead, as they do at the start of an excerpt.
 */
#include "lib/heap/resident/unseen.h"

static void restore(mp_unseen *unseen, mp_unseen_process *process, size_t stream,
                    const mp_event *event)
{
    mp_site_kind kind = (mp_site_kind)(MP_SITE_UNSEEN + event->kind - MP_CLAIM_UNSEEN);
    mp_running_line line = {(uint32_t)stream, event->stack, event->tid};
    uint32_t site = event->value & MP_CLAIM_IS_UNCHARGED
                        ? 0
                        : mp_charges_site(&unseen->charges, process->index, line, kind,
                                          event->value & MP_CLAIM_IS_BY_MAPPING);
    const mp_page_claims *claims = &process->claims;
    uint64_t end = event->address + event->size;
    mp_held_mapping mapping = {0};
    if (!event->size) {
        mp_unseen_add_guess(unseen, process, site, event->weight);
        process->guessed += event->weight;
    } else if (end > event->address &&
               (!claims->count || claims->items[claims->count - 1].end <= event->address)) {
        mp_replay_first_mapping(unseen->replay, process->index, event->address, end, &mapping);
        mp_unseen_keep_claim(unseen, process,
                             (mp_page_claim){.start = event->address,
                                             .end = end,
                                             .bytes = MP_LOWER(event->weight, event->size),
                                             .site = site,
                                             .mapping = mapping.site,
                                             .serial = mapping.serial,
                                             .kind = (uint8_t)kind,
                                             .shared = event->value & MP_CLAIM_IS_SHARED});
    }
}

void mp_unseen_take_claim(mp_unseen *unseen, mp_unseen_process *process, size_t stream,
                          const mp_event *event)
{
    if (event->kind >= MP_CLAIM_UNSEEN && event->kind <= MP_CLAIM_SHARED &&
        !MP_PUSH(NULL, process->listed, *event))
        unseen->charges.status = MP_NOMEM;
    if (event->kind != MP_CLAIM_END)
        return;
    mp_unseen_drop_claims(unseen, process);
    for (size_t i = 0; i < process->listed.count; i++)
        restore(unseen, process, stream, &process->listed.items[i]);
    process->listed.count = 0;
    process->counts_mapped = event->value & MP_CLAIMS_COUNT_MAPPED;
    process->counts_strays = event->value & MP_CLAIMS_COUNT_STRAYS;
}

mp_event mp_unseen_claim_event(const mp_unseen *unseen, mp_page_claim claim)
{
    mp_event event = {.address = claim.start,
                      .size = claim.end - claim.start,
                      .weight = claim.bytes,
                      .value = claim.shared ? MP_CLAIM_IS_SHARED : 0,
                      .type = MP_EVENT_CLAIM};
    if (claim.site) {
        const mp_site *site = &mp_replay_ledger(unseen->replay)->sites.items[claim.site];
        event.stack = site->stack;
        event.tid = site->tid;
        event.value |= site->by_mapping ? MP_CLAIM_IS_BY_MAPPING : 0;
        claim.kind = site->kind;
    } else {
        event.value |= MP_CLAIM_IS_UNCHARGED;
    }
    event.kind = (uint8_t)(MP_CLAIM_UNSEEN + claim.kind - MP_SITE_UNSEEN);
    return event;
}

mp_event mp_unseen_claims_end(const mp_unseen *unseen, size_t index)
{
    const mp_unseen_process *process = &unseen->processes.items[index];
    return (mp_event){.value = (process->counts_mapped ? MP_CLAIMS_COUNT_MAPPED : 0U) |
                               (process->counts_strays ? MP_CLAIMS_COUNT_STRAYS : 0U),
                      .type = MP_EVENT_CLAIM,
                      .kind = MP_CLAIM_END};
}

void mp_unseen_rebuild(const mp_unseen *unseen, size_t index, mp_scan_visitor *visit, void *context)
{
    if (index >= unseen->processes.count)
        return;
    const mp_unseen_process *process = &unseen->processes.items[index];
    const mp_site *sites = mp_replay_ledger(unseen->replay)->sites.items;
    const size_t stream = mp_replay_process(unseen->replay, index)->stream;
    const size_t count = process->claims.count + process->guesses.count;
    for (size_t i = 0; i < count; i++) {
        const mp_charge *guess =
            i < process->claims.count ? NULL : &process->guesses.items[i - process->claims.count];
        const mp_page_claim claim =
            guess ? (mp_page_claim){.bytes = guess->gained, .site = guess->site}
                  : process->claims.items[i];
        if (claim.site || !guess)
            visit(context, claim.site ? sites[claim.site].stream : stream,
                  mp_unseen_claim_event(unseen, claim));
    }
    if (count)
        visit(context, stream, mp_unseen_claims_end(unseen, index));
}
