/* The host's part in scans of resident pages: it asks the keeper for one where the moment matters,
 * and scans itself where there is no keeper, or one that may not read its pages. */
#ifndef MP_CAPTURE_RESIDENT_H
#define MP_CAPTURE_RESIDENT_H

#include "capture/record/lanes.h"

/* For a new stream. The caller holds all lanes. */
void mp_resident_reset(void);

/* The lane is NULL unless a stream is open. */
void mp_resident_note_fork(mp_lane *lane);

/* The rest need a lane. */

/* Does at most one slice. */
void mp_resident_scan_if_due(mp_lane *lane, uint64_t now);

/* Has a whole scan done, and waits for it for a bounded time. `rss` has just been read, or is 0. */
void mp_resident_scan_now(mp_lane *lane, bool is_last, uint64_t rss);

/* A peak often ends with the release of one large block, between two periodic scans. So that is a
 * moment to scan, if RSS is higher than at any scan since the last mark, and else to read it. */
enum { MP_LARGE_BLOCK_BITS = 24, MP_LARGE_BLOCKS = 64 };

typedef struct {
    _Atomic uintptr_t address;
    _Atomic size_t size;
} mp_large_block;

extern MP_HIDDEN mp_large_block mp_large_blocks[MP_LARGE_BLOCKS];

void mp_resident_before_release(mp_lane *lane, size_t size);

/* A peak may also end in many small purges, by which an allocator gives pages back. This scans once
 * they begin to lower RSS. It needs no lane, and may be called from inside the real allocator. */
void mp_resident_before_purge(size_t size);

static inline mp_large_block *mp_large_block_at(uintptr_t address)
{
    return &mp_large_blocks[(address >> MP_LARGE_BLOCK_BITS) % MP_LARGE_BLOCKS];
}

static inline void mp_resident_note_block(uintptr_t address, size_t size)
{
    if (MP_UNLIKELY(size >> MP_LARGE_BLOCK_BITS)) {
        mp_large_block_at(address)->address = address;
        mp_large_block_at(address)->size = size;
    }
}

static inline void mp_resident_before_free(mp_lane *lane, uintptr_t address)
{
    mp_large_block *large = mp_large_block_at(address);
    if (MP_UNLIKELY(atomic_load_explicit(&large->address, memory_order_relaxed) == address)) {
        large->address = 0;
        mp_resident_before_release(lane, large->size);
    }
}

#endif
