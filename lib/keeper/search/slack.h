/* A block's slack is what the allocator gave beyond the size that was asked for. A program that
 * calls malloc_usable_size may keep pointers there. In any other it has only stale ones. */
#ifndef MP_KEEPER_SEARCH_SLACK_H
#define MP_KEEPER_SEARCH_SLACK_H

#include "lib/keeper/search/space.h"

/* Whether any module imports a function that tells of slack. */
bool mp_may_use_slack(const mp_address_space *space);

/* A block's size with its slack: exact for glibc, and otherwise an estimate that errs high. */
uint64_t mp_usable_size(void *space, uint64_t start, uint64_t size);

#endif
