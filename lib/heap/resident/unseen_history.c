/* In the part of a stream that was compacted, the scans and readings that unseen memory was worked
 * out from are gone. `claim` events give the result instead. */
#include "lib/heap/resident/unseen_state.h"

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
