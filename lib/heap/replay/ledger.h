/* What a replay adds up: bytes and blocks for each call site, and their sums.
 *
 * No copy is made at a peak. Each new peak only raises a serial number, and a site that is about
 * to change under a new number first saves what it holds: that is what it held at the peak. */
#ifndef MP_HEAP_REPLAY_LEDGER_H
#define MP_HEAP_REPLAY_LEDGER_H

#include "lib/base/vector.h"

#include <stdint.h>

/* The kinds of memory, which are never added together. */
typedef enum {
    MP_MEMORY_HEAP,
    MP_MEMORY_POOL,
    MP_MEMORY_ANONYMOUS,
    MP_MEMORY_FILE,
    MP_MEMORY_KINDS
} mp_memory;

/* A sample stands for a fraction of blocks. Fixed point lets a free undo its allocation exactly. */
enum { MP_ONE_BLOCK = 1 << 16 };

typedef struct {
    uint64_t bytes;
    uint64_t blocks; /* in units of 1 / MP_ONE_BLOCK */
    double variance; /* of the bytes, from sampling */
} mp_amount;

/* The allocations of one stream, stack, thread and kind of memory. */
typedef struct {
    mp_amount live, allocated;
    uint64_t serial;
    uint32_t process;
    uint8_t memory;
    bool counted; /* it passed the filters; if not, its amounts stay 0 */
    bool active;  /* it is in the ledger's list of that name */
    bool early;   /* its blocks were allocated before the range */
    mp_amount temporary, saved, leaked;
    uint64_t doubtful; /* bytes that were live when events were lost */
    uint32_t stream, stack, tid;
    uint32_t tag, suppression; /* the caller's own */
    uint32_t next;             /* the next site of its process, or 0 */
    bool closed;               /* its blocks are of an earlier generation, and it takes no more */
} mp_site;

typedef struct {
    uint64_t live, peak; /* bytes */
} mp_share;

enum { MP_SIZE_CLASSES = 65 };

typedef struct {
    uint64_t live, peak, peak_time;
    uint64_t high; /* the most that was live since the interval began */
    uint64_t serial;
    /* Class n holds the sizes above 2^(n-1), up to 2^n. */
    uint64_t class_blocks[MP_SIZE_CLASSES], class_bytes[MP_SIZE_CLASSES];
} mp_level;

typedef struct {
    MP_VECTOR(mp_site) sites;   /* from index 1 */
    MP_VECTOR(uint32_t) active; /* the sites that allocated since the interval began */
    mp_level levels[MP_MEMORY_KINDS];
    mp_share (*shares)[MP_MEMORY_KINDS]; /* for each process, of the blocks that it allocated */
} mp_ledger;

/* `count` blocks of `size` bytes in all, that stand for `weight` bytes (0: for themselves). */
mp_amount mp_amount_of(uint64_t size, uint64_t weight, uint64_t count);

/* Whole blocks, to the nearest. */
uint64_t mp_amount_blocks(mp_amount amount);

/* Half the width of the bytes' 95% confidence interval. */
uint64_t mp_amount_error(mp_amount amount);

static inline void mp_amount_add(mp_amount *sum, mp_amount amount)
{
    sum->bytes += amount.bytes;
    sum->blocks += amount.blocks;
    sum->variance += amount.variance;
}

static inline void mp_amount_subtract(mp_amount *sum, mp_amount amount)
{
    sum->bytes -= amount.bytes;
    sum->blocks -= amount.blocks;
    sum->variance -= amount.variance;
}

static inline mp_amount mp_site_at_peak(const mp_ledger *ledger, const mp_site *site)
{
    return site->serial == ledger->levels[site->memory].serial ? site->saved : site->live;
}

/* In these, `memory` is the site's. */
static inline mp_level *mp_ledger_touch(mp_ledger *ledger, mp_site *site, mp_memory memory)
{
    mp_level *level = &ledger->levels[memory];
    if (site->serial != level->serial) {
        site->serial = level->serial;
        site->saved = site->live;
    }
    return level;
}

static inline void mp_ledger_raise(mp_ledger *ledger, mp_site *site, mp_memory memory,
                                   mp_amount amount, uint64_t time)
{
    if (!site->counted)
        return;
    mp_level *level = mp_ledger_touch(ledger, site, memory);
    mp_amount_add(&site->live, amount);
    mp_share *share = &ledger->shares[site->process][memory];
    share->live += amount.bytes;
    if (share->live > share->peak)
        share->peak = share->live;
    level->live += amount.bytes;
    if (level->live <= level->high)
        return;
    level->high = level->live;
    if (level->live > level->peak) {
        level->peak = level->live;
        level->peak_time = time;
        level->serial++;
    }
}

static inline void mp_ledger_lower(mp_ledger *ledger, mp_site *site, mp_memory memory,
                                   mp_amount amount)
{
    if (!site->counted)
        return;
    mp_ledger_touch(ledger, site, memory)->live -= amount.bytes;
    ledger->shares[site->process][memory].live -= amount.bytes;
    mp_amount_subtract(&site->live, amount);
}

static inline unsigned mp_size_class(uint64_t size)
{
    return size > 1 ? 64 - (unsigned)__builtin_clzll(size - 1) : 0;
}

static inline void mp_ledger_activate(mp_ledger *ledger, mp_site *site)
{
    if (!site->active) {
        site->active = true;
        ledger->active.items[ledger->active.count++] = (uint32_t)(site - ledger->sites.items);
    }
}

/* Counts an allocation whose blocks have `size` bytes each. `active` has room for every site. */
static inline void mp_ledger_count(mp_ledger *ledger, mp_site *site, mp_memory memory,
                                   mp_amount amount, uint64_t size)
{
    if (!site->counted)
        return;
    mp_amount_add(&site->allocated, amount);
    mp_level *level = &ledger->levels[memory];
    level->class_blocks[mp_size_class(size)] += amount.blocks;
    level->class_bytes[mp_size_class(size)] += amount.bytes;
    mp_ledger_activate(ledger, site);
}

/* Gives the new site's index, or 0 if there is no memory. */
uint32_t mp_ledger_add_site(mp_ledger *ledger, const mp_site *site);

/* Lowers a site by what nobody holds any more. */
void mp_ledger_drop(mp_ledger *ledger, uint32_t site, mp_amount amount, bool leaked);

/* Forgets all but what is live, which becomes the peak so far. */
void mp_ledger_begin_range(mp_ledger *ledger, size_t processes, uint64_t time);
void mp_ledger_begin_interval(mp_ledger *ledger);
void mp_ledger_begin_generation(mp_ledger *ledger, uint64_t time);

typedef struct {
    mp_amount live, peak, allocated, temporary;
    mp_amount leaked; /* allocated in the range, and left by an ended process or still live */
    uint64_t doubtful;
} mp_sums;

/* Adds a site to `sums`. */
void mp_ledger_add_up(const mp_ledger *ledger, const mp_site *site, mp_sums *sums);
mp_sums mp_ledger_sums(const mp_ledger *ledger, mp_memory memory);

#endif
