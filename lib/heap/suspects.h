/* Excuses frames from blame for what a replay shows them to do: wrappers, which only pass their
 * callers' sizes on, and gateways, which hide a whole library's work in one row. */
#ifndef MP_HEAP_SUSPECTS_H
#define MP_HEAP_SUSPECTS_H

#include "lib/heap/replay/ledger.h"
#include "lib/symbols/names.h"

/* Adds to the excuses that the names have, and updates their headlines. `stacks` has each site's
 * named stack; if it is NULL, the sites' tags are those. False if there is no memory. */
bool mp_excuse_suspects(mp_names *names, const mp_ledger *ledger, const uint32_t *stacks);

#endif
