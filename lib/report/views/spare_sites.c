/* Ranks sites by the spare memory around their blocks. */
#include "lib/heap/suspects.h"
#include "lib/report/views/fragmentation.h"
#include "lib/report/views/residence.h"
#include "lib/report/views/rows.h"

static double kept_by(const mp_site_spare *site, mp_kept kept)
{
    return kept == MP_KEPT_PINNED     ? site->pinned
           : kept == MP_KEPT_ROUNDING ? site->rounding
                                      : site->beneath;
}

/* An amount that is smaller than its own margin would only blame a bystander. */
static void drop_uncertain(mp_groups *groups)
{
    size_t count = 0;
    for (size_t i = 0; i < groups->entries.count; i++) {
        mp_amount amount = groups->entries.items[i].amount;
        if (amount.bytes > mp_amount_error(amount))
            groups->entries.items[count++] = groups->entries.items[i];
    }
    groups->entries.count = count;
}

void mp_spare_rank(mp_groups *groups, mp_pass *pass, mp_kept kept, bool profile)
{
    const mp_spare *spare = &pass->residence->account.spare;
    groups->blame_is_settled = true;
    pass->report->failed |= !mp_excuse_suspects(pass->query->names, pass->ledger, NULL);
    for (size_t i = 1; i < spare->sites.count && !pass->report->failed; i++) {
        const mp_site_spare *site = &spare->sites.items[i];
        mp_amount live = mp_residence_of(pass, i).requested;
        uint64_t bytes = mp_whole_bytes(kept_by(site, kept));
        if (!bytes || !live.blocks)
            continue;
        double scale = live.bytes ? (double)bytes / (double)live.bytes : 0;
        mp_group entry = mp_groups_entry(groups, pass, i);
        entry.amount =
            (mp_amount){bytes, live.blocks,
                        kept == MP_KEPT_PINNED ? site->variance : live.variance * scale * scale};
        entry.requested = live.bytes;
        MP_REPORT_ADD(pass->report, groups->entries, entry);
    }
    if (profile)
        mp_groups_add_profile(groups, pass);
    mp_groups_rank(groups, pass);
    drop_uncertain(groups);
}

mp_spare_leader mp_spare_find_leader(mp_pass *pass, mp_kept kept)
{
    const mp_query *query = pass->query;
    if (query->ignore_stacks)
        return (mp_spare_leader){0};
    mp_query by_line = *query;
    by_line.by = MP_BY_LINE;
    by_line.by_count = false;
    pass->query = &by_line;
    mp_groups groups = {0};
    mp_spare_rank(&groups, pass, kept, false);
    mp_spare_leader leader = {0};
    if (groups.entries.count && groups.entries.items[0].stack) {
        const mp_group *first = &groups.entries.items[0];
        const mp_spare *spare = &pass->residence->account.spare;
        leader =
            (mp_spare_leader){mp_rows_site_text(pass, first->stack), first->amount.bytes, 0, 0, 0};
        for (size_t i = 0; i < groups.entries.count; i++)
            leader.all += groups.entries.items[i].amount.bytes;
        for (size_t i = 1; i < spare->sites.count; i++) {
            const mp_site_spare *site = &spare->sites.items[i];
            if (pass->ledger->sites.items[i].tag == first->stack &&
                site->slot - site->size > leader.slot - leader.size) {
                leader.size = site->size;
                leader.slot = site->slot;
            }
        }
    }
    mp_groups_free(&groups);
    pass->query = query;
    return leader;
}
