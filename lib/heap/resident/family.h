/* Adds up the pages of the processes that forks connect, at a logarithmic cost for each change. */
#ifndef MP_HEAP_RESIDENT_FAMILY_H
#define MP_HEAP_RESIDENT_FAMILY_H

#include "lib/base/vector.h"

/* Bytes. The last three are of single members. */
typedef struct {
    uint64_t unshared, largest, most_shared, next_most_shared;
} mp_family_sums;

/* Zeroed at first. Free `tree.items`. */
typedef struct {
    MP_VECTOR(mp_family_sums) tree; /* node n sums 2n and 2n + 1; the upper half are the members */
    size_t members;
} mp_family_pages;

/* Sets what a process has. `member` is 0 until this gives it a number. False if there is no memory.
 */
bool mp_family_set(mp_family_pages *family, size_t *member, uint64_t unshared, uint64_t shared);

static inline mp_family_sums mp_family_total(const mp_family_pages *family)
{
    return family->members ? family->tree.items[1] : (mp_family_sums){0};
}

#endif
