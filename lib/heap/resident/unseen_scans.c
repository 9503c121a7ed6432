/* Charges the pages that a scan has found. */
#include "lib/heap/replay/holdings.h"
#include "lib/heap/resident/unseen_state.h"

/* A shared page counts once. Scans do not say who else has it, so the shared pages of a process
 * count only beyond what others that could have them have claimed. */
static void drop_shared(const mp_unseen *unseen, const mp_unseen_process *process,
                        mp_page_claims *fresh)
{
    size_t parent = mp_holdings_parent(unseen->replay, process->index);
    uint64_t others[MP_BACKINGS] = {unseen->processes.items[process->family].family_anonymous,
                                    unseen->file_backed};
    for (int backing = 0; backing < MP_BACKINGS; backing++)
        others[backing] -= process->claimed[backing];
    if (parent != SIZE_MAX && mp_replay_process(unseen->replay, parent)->state != MP_PROCESS_ENDED)
        others[MP_BACKING_NONE] = UINT64_MAX;
    const mp_site *sites = mp_replay_ledger(unseen->replay)->sites.items;
    for (size_t i = 0; i < fresh->count; i++) {
        mp_page_claim *claim = &fresh->items[i];
        mp_backing backing = mp_backing_of(claim);
        bool inherited =
            claim->mapping ? sites[claim->mapping].process != process->index : parent != SIZE_MAX;
        if (!claim->shared || (backing == MP_BACKING_NONE && !inherited))
            continue;
        uint64_t dropped = MP_LOWER(others[backing], claim->bytes);
        others[backing] -= dropped;
        claim->start += dropped;
        claim->bytes -= dropped;
    }
}

static void drop_slight(const mp_unseen *unseen, mp_unseen_process *process, mp_page_claims *fresh,
                        uint64_t heap_pages)
{
    uint64_t mapped = 0, stray = 0;
    for (size_t i = 0; i < fresh->count; i++)
        *(fresh->items[i].mapping ? &mapped : &stray) += fresh->items[i].bytes;
    process->counts_mapped |= mapped >= MP_LEAST_MAPPED;
    process->counts_strays = mp_unseen_knows_heap(unseen, process) &&
                             (process->counts_strays || stray >= mp_least_inferred(heap_pages));
    size_t kept = 0;
    for (size_t i = 0; i < fresh->count; i++) {
        const mp_page_claim *claim = &fresh->items[i];
        if (claim->bytes && (claim->mapping ? process->counts_mapped : process->counts_strays))
            fresh->items[kept++] = *claim;
    }
    fresh->count = kept;
}

/* A line's rise cannot be of pages in a mapping that was made after it. `fresh` is sorted by age.
 */
static void limit_rises(mp_rises *rises, const mp_page_claims *fresh, mp_backing backing)
{
    for (size_t i = 0; i < rises->lines.count; i++) {
        mp_rise *rise = &rises->lines.items[i];
        uint64_t most = 0, whole = rise->beyond_heap + rise->within_heap;
        const mp_page_claim *claim = fresh->items, *end = claim + fresh->count;
        for (; claim < end && claim->serial <= rise->mappings && most < whole; claim++)
            most += mp_backing_of(claim) == backing ? claim->bytes : 0;
        if (claim == end || most >= whole)
            continue;
        rise->beyond_heap = MP_LOWER(rise->beyond_heap, most);
        rise->within_heap = most - rise->beyond_heap;
    }
}

static void deal(mp_unseen *unseen, mp_unseen_process *process, mp_page_claims *fresh,
                 mp_backing backing)
{
    mp_rises *rises = &process->rises[backing];
    uint64_t total = 0;
    for (size_t i = 0; i < fresh->count; i++)
        total += mp_backing_of(&fresh->items[i]) == backing ? fresh->items[i].bytes : 0;
    if (total)
        limit_rises(rises, fresh, backing);
    mp_rises_deal(rises, total);
    size_t next = 0;
    uint64_t given = 0; /* to that line */
    for (size_t i = 0; i < fresh->count; i++) {
        mp_page_claim *claim = &fresh->items[i];
        while (claim->bytes && mp_backing_of(claim) == backing) {
            const mp_rise *rise = next < rises->lines.count ? &rises->lines.items[next] : NULL;
            if (!rise) {
                mp_unseen_cut_claim(unseen, process, claim, claim->bytes,
                                    mp_unseen_mapper(unseen, process, claim->mapping, claim->kind));
            } else if (given < rise->share) {
                given += mp_unseen_cut_claim(unseen, process, claim, rise->share - given,
                                             mp_charges_site(&unseen->charges, process->index,
                                                             rise->line, claim->kind, false));
            } else {
                next++;
                given = 0;
            }
        }
    }
    mp_rises_settle(rises);
}

static int by_address(const void *left, const void *right)
{
    return MP_ORDER(((const mp_page_claim *)left)->start, ((const mp_page_claim *)right)->start);
}

/* The likely order of their first touch, which is the order of the lines too. */
static int by_age(const void *left, const void *right)
{
    const mp_page_claim *a = left, *b = right;
    return a->serial != b->serial ? MP_ORDER(a->serial, b->serial) : by_address(a, b);
}

/* A scan can find pages before the sample of their fault has arrived. */
static bool may_find_line(const mp_unseen *unseen, const mp_unseen_process *process,
                          const mp_page_claim *claim)
{
    return process->faults.count && !process->has_run && claim->site && !claim->shared &&
           mp_replay_ledger(unseen->replay)->sites.items[claim->site].by_mapping;
}

void mp_unseen_drop_claims(mp_unseen *unseen, mp_unseen_process *process)
{
    mp_unseen_set_guess(unseen, process, 0);
    for (size_t i = 0; i < process->claims.count; i++)
        mp_unseen_lower_claim(unseen, process, &process->claims.items[i], UINT64_MAX);
    process->claims.count = 0;
}

void mp_unseen_take_scan(mp_unseen *unseen, mp_unseen_process *process)
{
    mp_territory *modules = &unseen->processes.items[process->family].modules;
    mp_territory *heap = mp_replay_territory(unseen->replay, process->index);
    mp_territory_join(modules);
    mp_territory_join(heap);
    mp_claim_search search = {.replay = unseen->replay,
                              .process = process->index,
                              .heap = heap,
                              .modules = modules,
                              .before = &process->claims};
    mp_claims_find(&search, &process->picture);
    if (search.failed)
        unseen->charges.status = MP_NOMEM;
    process->fixed = search.fixed;
    if (mp_unseen_is_history(unseen, process)) {
        free(search.claims.items);
        for (mp_backing backing = 0; backing < MP_BACKINGS; backing++)
            process->rises[backing].lines.count = 0;
        mp_unseen_rebase(unseen, process, search.heap_bytes);
        return;
    }

    mp_unseen_drop_claims(unseen, process);
    /* A process that began with unknown blocks may have them anywhere. */
    bool hides_blocks =
        process->picture.number == 1 && mp_replay_process(unseen->replay, process->index)->blind;
    mp_page_claims *fresh = &search.claims;
    size_t count = 0;
    for (size_t i = 0; i < fresh->count; i++) {
        const mp_page_claim *claim = &fresh->items[i];
        if ((claim->is_new && (claim->mapping || !hides_blocks)) ||
            may_find_line(unseen, process, claim))
            fresh->items[count++] = fresh->items[i];
        else
            mp_unseen_keep_claim(unseen, process, fresh->items[i]);
    }
    fresh->count = count;
    drop_shared(unseen, process, fresh);
    drop_slight(unseen, process, fresh, search.heap_bytes);
    if (process->has_run) {
        MP_SORT(*fresh, by_age);
        for (mp_backing backing = 0; backing < MP_BACKINGS; backing++)
            deal(unseen, process, fresh, backing);
    } else {
        mp_unseen_deal_by_faults(unseen, process, fresh);
        for (mp_backing backing = 0; backing < MP_BACKINGS; backing++)
            process->rises[backing].lines.count = 0;
    }
    MP_SORT(process->claims, by_address);
    free(fresh->items);
    mp_unseen_rebase(unseen, process, search.heap_bytes);
}
