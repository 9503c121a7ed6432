#include "lib/heap/resident/claims.h"

size_t mp_claims_after(const mp_page_claims *claims, uint64_t address)
{
    size_t low = 0;
    for (size_t high = claims->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (claims->items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_part(mp_claim_search *search, mp_page_claim claim, uint64_t start, uint64_t end)
{
    claim.start = start;
    claim.end = end;
    claim.bytes = end - start;
    search->failed |= start < end && !MP_PUSH(NULL, search->claims, claim);
}

static void add_claim(mp_claim_search *search, mp_page_claim claim)
{
    const mp_page_claims *before = search->before;
    uint64_t at = claim.start;
    for (; search->next < before->count; search->next++) {
        const mp_page_claim *old = &before->items[search->next];
        if (old->start >= claim.end)
            break;
        uint64_t start = MP_HIGHER(old->start, at), end = MP_LOWER(old->end, claim.end);
        if (start < end && old->serial == claim.serial) {
            mp_page_claim kept = claim;
            kept.site = old->site;
            kept.is_new = false;
            add_part(search, claim, at, start);
            add_part(search, kept, start, end);
            at = end;
        }
        if (old->end > claim.end)
            break;
    }
    add_part(search, claim, at, claim.end);
}

/* Takes the part of `pages` up to the end of its first overlap with a territory. Gives the gap
 * before that overlap, and adds the overlap to a sum. */
static mp_address_range cut_gap(const mp_territory *territory, mp_address_range *pages,
                                uint64_t *sum)
{
    mp_address_range inside = mp_territory_first(territory, *pages);
    mp_address_range gap = {pages->start, inside.start};
    *sum += inside.end - inside.start;
    pages->start = inside.end;
    return gap;
}

static void add_unmapped(mp_claim_search *search, mp_page_claim claim, mp_address_range pages,
                         uint8_t region)
{
    if (region == MP_REGION_FILE)
        search->fixed.code += pages.end - pages.start;
    else if (region == MP_REGION_STACK)
        search->fixed.stacks += pages.end - pages.start;
    else if (region == MP_REGION_HEAP)
        search->heap_bytes += pages.end - pages.start;
    if (region != MP_REGION_ANONYMOUS && region != MP_REGION_SHARED)
        return;
    while (pages.start < pages.end) {
        mp_address_range outside = cut_gap(search->modules, &pages, &search->fixed.data);
        while (outside.start < outside.end) {
            mp_address_range stray = cut_gap(search->heap, &outside, &search->heap_bytes);
            claim.start = stray.start;
            claim.end = stray.end;
            add_claim(search, claim);
        }
    }
}

static void add_pages(void *context, mp_extent pages, uint8_t region)
{
    mp_claim_search *search = context;
    mp_page_claim claim = {.kind = region == MP_REGION_FILE     ? MP_SITE_FILE
                                   : region == MP_REGION_SHARED ? MP_SITE_SHARED
                                                                : MP_SITE_UNSEEN,
                           .shared = pages.kind == MP_PAGES_SHARED,
                           .is_new = true};
    for (uint64_t at = pages.start; at < pages.end && region != MP_REGION_PROFILER;) {
        mp_held_mapping mapping = {.start = pages.end, .end = pages.end};
        mp_replay_first_mapping(search->replay, search->process, at, pages.end, &mapping);
        mp_page_claim mapped = claim;
        mapped.start = MP_HIGHER(mapping.start, at);
        mapped.end = MP_LOWER(mapping.end, pages.end);
        mapped.mapping = mapping.site;
        mapped.serial = mapping.serial;
        add_unmapped(search, claim, (mp_address_range){at, mapped.start}, region);
        add_claim(search, mapped);
        at = mapped.end;
    }
}

void mp_claims_find(mp_claim_search *search, const mp_picture *picture)
{
    mp_picture_each_resident(picture, add_pages, search);
}
