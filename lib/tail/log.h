/* A tail's logs of definitions: byte rings with one writer each. An entry stays until the drain
 * has written it twice. A writer may be interrupted at any point, even for good, by a signal
 * handler that writes too. */
#ifndef MP_TAIL_LOG_H
#define MP_TAIL_LOG_H

#include "lib/tail/layout.h"

/* What mp_log_encode can be asked to take at once; it never writes more than it takes. */
enum { MP_LOG_BATCH = 54 << 10, MP_LOG_SMALL_BATCH = 12 << 10, MP_LOG_ENTRY_OVERHEAD = 12 };

/* `body` is one definition as a DEFINITIONS payload holds it, or several stacks whose ids count up
 * from `id`: at most MP_MAX_DEFINITION bytes. `repeated` is the drain's progress as the caller last
 * saw it. False if there is no room. */
bool mp_log_append(mp_tail *tail, mp_party party, uint64_t repeated, uint8_t table, uint32_t id,
                   const uint8_t *body, size_t size);

typedef struct {
    uint8_t entries[MP_LOG_BATCH];
    uint8_t run[MP_LOG_BATCH];
} mp_log_scratch;

/* Encodes entries from *position towards `end` as a DEFINITIONS payload, moves *position on and
 * returns the payload's size. Damaged entries are left out: they cost names, never totals. The
 * caller has pinned the tail. */
size_t mp_log_encode(const mp_tail *tail, mp_party party, uint64_t *position, uint64_t end,
                     size_t most, mp_log_scratch *scratch, uint8_t out[MP_LOG_BATCH]);

#endif
