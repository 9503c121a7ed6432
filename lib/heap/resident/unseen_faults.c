/* Charges a native process's new pages by its sampled page faults: each page goes to the nearest
 * sample. That needs no weights, which mislead for threads that were sampled late or ended soon. */
#include "lib/heap/resident/unseen_state.h"

#include <string.h>

enum {
    /* Pages that the kernel fills cause no sample, so a sample speaks only for its surroundings. */
    REACH_PER_BYTE = 4,
    LEAST_REACH = 1 << 20,
    /* Without scans the list is never emptied. */
    MOST_FAULTS = 1 << 16
};

bool mp_unseen_note_fault(mp_unseen_process *process, mp_running_line line, const mp_event *event)
{
    mp_faults *faults = &process->faults;
    if (faults->count == MOST_FAULTS) {
        faults->count /= 2;
        for (size_t i = 0; i < faults->count; i++)
            faults->items[i] = faults->items[2 * i];
    }
    uint64_t reach = MP_HIGHER(MP_LOWER(event->size, UINT32_MAX) * REACH_PER_BYTE, LEAST_REACH);
    return MP_PUSH(NULL, *faults,
                   ((mp_fault){.address = event->address, .reach = reach, .line = line}));
}

static int by_address(const void *left, const void *right)
{
    return MP_ORDER(((const mp_fault *)left)->address, ((const mp_fault *)right)->address);
}

/* Moves the samples that lie in the claims to `hits`. The others are of the heap, or came behind
 * the scan, so they wait for one more. */
static bool take_hits(mp_faults *faults, const mp_page_claims *claims, mp_faults *hits)
{
    size_t kept = 0;
    bool ok = true;
    for (size_t i = 0; i < faults->count; i++) {
        mp_fault fault = faults->items[i];
        size_t at = mp_claims_after(claims, fault.address);
        if (at < claims->count && claims->items[at].start <= fault.address) {
            fault.serial = claims->items[at].serial;
            ok = MP_PUSH(NULL, *hits, fault) && ok;
        } else if (!fault.has_waited) {
            fault.has_waited = true;
            faults->items[kept++] = fault;
        }
    }
    faults->count = kept;
    MP_SORT(*hits, by_address);
    return ok;
}

/* Samples are lost while the keeper lags, so two of one line also speak for all between them. */
static bool have_one_line(const mp_faults *hits, size_t first)
{
    return first < hits->count && first + 1 < hits->count &&
           !memcmp(&hits->items[first].line, &hits->items[first + 1].line, sizeof(mp_running_line));
}

/* Where the pages that are nearest to a sample end. */
static uint64_t border_after(const mp_faults *hits, size_t index)
{
    if (index + 1 >= hits->count)
        return UINT64_MAX;
    uint64_t here = hits->items[index].address;
    return here + (hits->items[index + 1].address - here) / 2;
}

void mp_unseen_deal_by_faults(mp_unseen *unseen, mp_unseen_process *process, mp_page_claims *fresh)
{
    mp_faults hits = {0};
    if (!take_hits(&process->faults, fresh, &hits))
        unseen->charges.status = MP_NOMEM;
    for (size_t i = 0, nearest = 0; i < fresh->count;) {
        mp_page_claim *claim = &fresh->items[i];
        while (border_after(&hits, nearest) <= claim->start)
            nearest++;
        const mp_fault hit = hits.count ? hits.items[nearest] : (mp_fault){0};
        uint64_t low = have_one_line(&hits, nearest - 1) ? 0 : mp_beyond(hit.address, hit.reach);
        uint64_t high = have_one_line(&hits, nearest)
                            ? UINT64_MAX
                            : hit.address + MP_LOWER(hit.reach, UINT64_MAX - hit.address);
        bool is_reached = claim->start >= low && claim->start < high;
        uint64_t end = claim->start < low ? low : is_reached ? high : UINT64_MAX;
        /* An earlier scan had no sample for it. One in a neighbouring mapping is of newer pages. */
        uint32_t site = claim->site;
        if (is_reached && (claim->is_new || hit.serial == claim->serial))
            site = mp_charges_site(&unseen->charges, process->index, hit.line, claim->kind, false);
        else if (claim->is_new)
            site = mp_unseen_mapper(unseen, process, claim->mapping, claim->kind);
        end = MP_LOWER(end, border_after(&hits, nearest));
        mp_unseen_cut_claim(unseen, process, claim, end - claim->start, site);
        i += !claim->bytes;
    }
    free(hits.items);
}
