/* Which resident pages of a process no hook saw, and the site that each is charged to. A page keeps
 * its site for as long as it stays in RAM. */
#ifndef MP_HEAP_RESIDENT_CLAIMS_H
#define MP_HEAP_RESIDENT_CLAIMS_H

#include "lib/heap/replay/replay.h"
#include "lib/heap/resident/picture.h"

typedef struct {
    uint64_t start, end;
    uint64_t bytes;           /* less than the range, if some has gone since the scan */
    uint32_t site;            /* or 0 if it is not charged */
    uint32_t mapping, serial; /* the site and number of its mapping, or 0 for stray pages */
    uint8_t kind;             /* an mp_site_kind */
    bool shared, is_new;
} mp_page_claim;

/* They ascend, and do not overlap. */
typedef MP_VECTOR(mp_page_claim) mp_page_claims;

/* The bytes of a picture that are neither unseen nor the allocator's. */
typedef struct {
    uint64_t code, data, stacks;
} mp_fixed_pages;

typedef struct {
    const mp_replay *replay;
    size_t process;
    const mp_territory *heap, *modules; /* joined */
    const mp_page_claims *before;
    /* The results. */
    mp_page_claims claims;
    mp_fixed_pages fixed;
    uint64_t heap_bytes;
    size_t next; /* of `before` */
    bool failed;
} mp_claim_search;

/* Lists the resident pages in the program's own mappings, and the *stray* ones: anonymous or shared
 * pages where there never was a block or a module. Those that were claimed before keep their site,
 * and the others are new. */
void mp_claims_find(mp_claim_search *search, const mp_picture *picture);

/* The first claim that ends after an address. */
size_t mp_claims_after(const mp_page_claims *claims, uint64_t address);

#endif
