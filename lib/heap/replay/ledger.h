/* What a replay adds up: bytes and blocks for each call site, and their sums.
 *
 * No copy is made at a peak. Each new peak only raises a serial number, and a site that is about
 * to change under a new number first saves what it holds: that is what it held at the peak.
 *
 * Most sites see a few small blocks, so a site has 32 bits for each sum. What does not fit, such as
 * a large sum or a sample's fraction and variance, goes to an overflow record that few sites have.
 */
#ifndef MP_HEAP_REPLAY_LEDGER_H
#define MP_HEAP_REPLAY_LEDGER_H

#include "lib/base/map.h"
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

/* The sums that a site keeps. */
typedef enum {
    MP_SUM_LIVE,
    MP_SUM_ALLOCATED,
    MP_SUM_TEMPORARY,
    MP_SUM_SAVED,  /* what was live when the site first changed after a peak */
    MP_SUM_LEAKED, /* what ended processes left, or what was live when it was settled */
    MP_SUM_KINDS
} mp_sum_kind;

typedef struct {
    int32_t bytes, blocks; /* whole blocks */
} mp_small_sum;

/* Each amount adds to the site's small sum, modulo 2^64. */
typedef struct {
    mp_amount sums[MP_SUM_KINDS];
    uint64_t doubtful; /* bytes that were live when events were lost */
} mp_site_overflow;

/* What a site of the heap holds. From MP_SITE_UNSEEN on it is resident pages that no hook saw, with
 * bytes and no blocks: anonymous ones, those of mapped files, and shared memory. */
typedef enum {
    MP_SITE_BLOCKS,
    MP_SITE_OBJECTS, /* Python's */
    MP_SITE_UNSEEN,
    MP_SITE_FILE,
    MP_SITE_SHARED
} mp_site_kind;

/* The allocations of one stream, stack, thread and kind of memory. */
typedef struct {
    uint64_t serial : 48;
    unsigned kind : 3;
    bool by_mapping : 1; /* its unseen pages have the stack of their mapping, not a running one */
    unsigned memory : 2;
    bool counted : 1; /* it passed the filters; if not, its amounts stay 0 */
    bool active : 1;  /* it is in the ledger's list of that name */
    bool early : 1;   /* its blocks were allocated before the range */
    bool closed : 1;  /* its blocks are of an earlier generation, and it takes no more */
    bool settled : 1; /* its leaks were taken when its process began to shut down */
    bool startup : 1; /* the caller's own: it is of Python's start-up, or of a library's import */
    unsigned kept_by : 2; /* the caller's own: an mp_kept_by */
    bool sealed : 1;      /* its blocks were live when a search began, and it takes no more */
    bool searched : 1;    /* such a search has ended */
    mp_small_sum sums[MP_SUM_KINDS]; /* read them with mp_site_sum */
    uint32_t overflow;               /* the index of its record plus 1, or 0 */
    uint32_t process, stream, stack, tid;
    uint32_t tag, suppression; /* the caller's own */
    uint32_t next;             /* the next site of its process, or 0 */
} mp_site;

static inline bool mp_site_is_unseen(const mp_site *site)
{
    return site->kind >= MP_SITE_UNSEEN;
}

/* Bytes. Only the peak includes what is `unseen`. */
typedef struct {
    uint64_t live, unseen, peak;
    uint64_t high;   /* the most that was live since mp_replay_restart_heap_high */
    uint64_t recent; /* likewise, or since `unseen` changed */
} mp_share;

/* What the range shows of the memory that a process had before its capture began. All 0 for one
 * that was recorded from its start. */
typedef struct {
    uint64_t older_frees[MP_MEMORY_KINDS]; /* their sizes are not known */
    /* Without files and shared memory, where the capture tells those apart. */
    uint64_t first_rss, highest_rss;
    bool rss_is_anonymous;
} mp_late_start;

enum { MP_SIZE_CLASSES = 65 };

typedef struct {
    uint64_t live, peak, peak_time;
    uint64_t high; /* the most that was live since the interval began */
    uint64_t serial;
    /* The part of `live` that no hook saw, and the most that was live since that changed or the
     * interval began. For `hooked_peak`, see mp_level_hooked_peak. */
    uint64_t unseen, recent, hooked_peak;
    /* Class n holds the sizes above 2^(n-1), up to 2^n. */
    uint64_t class_blocks[MP_SIZE_CLASSES], class_bytes[MP_SIZE_CLASSES];
} mp_level;

/* The peak that there would be without unseen memory. */
static inline uint64_t mp_level_hooked_peak(const mp_level *level)
{
    return MP_HIGHER(level->hooked_peak, level->recent - level->unseen);
}

/* Follows the kinds of `unreached` events: lost, but a suppressed lost block leads to it. */
enum { MP_UNREACHED_EXCUSED = 4 };

/* What searches did not reach of a site's blocks, by that kind less 1. */
typedef struct {
    mp_amount kinds[MP_UNREACHED_EXCUSED];
} mp_unreached_sums;

typedef struct {
    MP_VECTOR(mp_site) sites; /* from index 1 */
    /* These two have room for every site, so counting cannot fail. Unused room is never touched. */
    MP_VECTOR(uint32_t) active; /* the sites that allocated since the interval began */
    MP_VECTOR(mp_site_overflow) overflows;
    MP_VECTOR(mp_unreached_sums) unreached; /* few sites have any */
    mp_map unreached_index;
    uint32_t first_unused, unused; /* removed sites, linked by `next`, and their number */
    bool has_sites[MP_MEMORY_KINDS];
    mp_level levels[MP_MEMORY_KINDS];
    mp_share (*shares)[MP_MEMORY_KINDS]; /* for each process, of the blocks that it allocated */
    mp_late_start *late_starts;          /* for each process */
} mp_ledger;

/* `count` blocks of `size` bytes in all, that stand for `weight` bytes (0: for themselves). */
mp_amount mp_amount_of(uint64_t size, uint64_t weight, uint64_t count);

/* Whole blocks, to the nearest. */
uint64_t mp_amount_blocks(mp_amount amount);

/* Of its blocks, or 0. */
uint64_t mp_amount_mean_size(mp_amount amount);

/* Half the width of the bytes' 95% confidence interval. */
uint64_t mp_amount_error(mp_amount amount);

/* Whether an error is worth showing beside so many bytes: it is at least 1% of them. */
static inline bool mp_error_matters(uint64_t error, uint64_t bytes)
{
    return error && error >= bytes / 100;
}

static inline bool mp_amount_is_rough(mp_amount amount)
{
    return mp_error_matters(mp_amount_error(amount), amount.bytes);
}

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

static inline mp_amount mp_site_sum(const mp_ledger *ledger, const mp_site *site, mp_sum_kind kind)
{
    mp_small_sum small = site->sums[kind];
    mp_amount sum = {(uint64_t)small.bytes, (uint64_t)small.blocks * MP_ONE_BLOCK, 0};
    if (site->overflow)
        mp_amount_add(&sum, ledger->overflows.items[site->overflow - 1].sums[kind]);
    return sum;
}

static inline mp_amount mp_site_at_peak(const mp_ledger *ledger, const mp_site *site)
{
    bool changed = site->serial == ledger->levels[site->memory].serial;
    return mp_site_sum(ledger, site, changed ? MP_SUM_SAVED : MP_SUM_LIVE);
}

/* What ended processes left of the blocks allocated in the range, and what is still live. At a
 * settled site, what that was then. */
static inline mp_amount mp_site_unfreed(const mp_ledger *ledger, const mp_site *site)
{
    if (site->early)
        return (mp_amount){0};
    mp_amount sum = mp_site_sum(ledger, site, MP_SUM_LEAKED);
    if (!site->settled)
        mp_amount_add(&sum, mp_site_sum(ledger, site, MP_SUM_LIVE));
    return sum;
}

/* The most bytes that were live at a time when events were lost. */
static inline uint64_t mp_site_doubtful(const mp_ledger *ledger, const mp_site *site)
{
    return site->overflow ? ledger->overflows.items[site->overflow - 1].doubtful : 0;
}

/* Moves a small sum to the site's overflow record, and gives it there. */
mp_amount *mp_site_widen(mp_ledger *ledger, mp_site *site, mp_sum_kind kind);

/* Adds whole blocks to one sum, or takes them away. */
static inline void mp_site_add_exact(mp_ledger *ledger, mp_site *site, mp_sum_kind kind,
                                     int32_t bytes, int32_t blocks)
{
    mp_small_sum *sum = &site->sums[kind], next;
    if (__builtin_add_overflow(sum->bytes, bytes, &next.bytes) ||
        __builtin_add_overflow(sum->blocks, blocks, &next.blocks)) {
        mp_site_widen(ledger, site, kind);
        next = (mp_small_sum){bytes, blocks};
    }
    *sum = next;
}

static inline bool mp_amount_is_small(mp_amount amount)
{
    return amount.bytes <= INT32_MAX && !(amount.blocks & ~((uint64_t)INT32_MAX * MP_ONE_BLOCK)) &&
           amount.variance == 0;
}

static inline void mp_site_add(mp_ledger *ledger, mp_site *site, mp_sum_kind kind, mp_amount amount)
{
    if (mp_amount_is_small(amount))
        mp_site_add_exact(ledger, site, kind, (int32_t)amount.bytes,
                          (int32_t)(amount.blocks / MP_ONE_BLOCK));
    else
        mp_amount_add(mp_site_widen(ledger, site, kind), amount);
}

/* Call it before a site's live sum changes, with the serial number of its memory's peak. */
static inline void mp_site_save(mp_ledger *ledger, mp_site *site, uint64_t serial)
{
    if (__builtin_expect(site->serial == serial, 1))
        return;
    site->serial = serial & UINT64_MAX >> 16;
    site->sums[MP_SUM_SAVED] = site->sums[MP_SUM_LIVE];
    if (site->overflow) {
        mp_amount *sums = ledger->overflows.items[site->overflow - 1].sums;
        sums[MP_SUM_SAVED] = sums[MP_SUM_LIVE];
    }
}

static inline void mp_share_note_rise(mp_share *share)
{
    if (share->live <= share->recent)
        return;
    share->recent = share->live;
    share->peak = MP_HIGHER(share->peak, share->live + share->unseen);
}

static inline void mp_level_note_rise(mp_level *level, uint64_t time)
{
    if (level->live <= level->recent)
        return;
    level->recent = level->live;
    level->high = MP_HIGHER(level->high, level->live);
    if (level->live > level->peak) {
        level->peak = level->live;
        level->peak_time = time;
        level->serial++;
    }
}

/* In these, `memory` is the site's. */
static inline void mp_ledger_raise(mp_ledger *ledger, mp_site *site, mp_memory memory,
                                   mp_amount amount, uint64_t time)
{
    if (!site->counted)
        return;
    mp_level *level = &ledger->levels[memory];
    mp_site_save(ledger, site, level->serial);
    mp_site_add(ledger, site, MP_SUM_LIVE, amount);
    mp_share *share = &ledger->shares[site->process][memory];
    share->live += amount.bytes;
    mp_share_note_rise(share);
    level->live += amount.bytes;
    mp_level_note_rise(level, time);
}

static inline void mp_ledger_lower(mp_ledger *ledger, mp_site *site, mp_memory memory,
                                   mp_amount amount)
{
    if (!site->counted)
        return;
    mp_site_save(ledger, site, ledger->levels[memory].serial);
    ledger->levels[memory].live -= amount.bytes;
    ledger->shares[site->process][memory].live -= amount.bytes;
    if (mp_amount_is_small(amount))
        mp_site_add_exact(ledger, site, MP_SUM_LIVE, -(int32_t)amount.bytes,
                          -(int32_t)(amount.blocks / MP_ONE_BLOCK));
    else
        mp_amount_subtract(mp_site_widen(ledger, site, MP_SUM_LIVE), amount);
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

/* Counts an allocation whose blocks have `size` bytes each. */
static inline void mp_ledger_count(mp_ledger *ledger, mp_site *site, mp_memory memory,
                                   mp_amount amount, uint64_t size)
{
    if (!site->counted)
        return;
    mp_site_add(ledger, site, MP_SUM_ALLOCATED, amount);
    mp_level *level = &ledger->levels[memory];
    level->class_blocks[mp_size_class(size)] += amount.blocks;
    level->class_bytes[mp_size_class(size)] += amount.bytes;
    mp_ledger_activate(ledger, site);
}

/* Gives the new site's index, or 0 if there is no memory. */
uint32_t mp_ledger_add_site(mp_ledger *ledger, const mp_site *site);

/* Leaves it empty and uncounted, until it is used again. */
void mp_ledger_remove_site(mp_ledger *ledger, uint32_t index);

void mp_ledger_free(mp_ledger *ledger);

/* A site's mp_unreached_sums. The first gives NULL if it has none, the second if there is no
 * memory. */
mp_amount *mp_ledger_unreached(const mp_ledger *ledger, uint32_t site);
mp_amount *mp_ledger_add_unreached(mp_ledger *ledger, uint32_t site);

/* Marks what is live at a site as doubtful, since its frees may be among lost events. */
void mp_ledger_doubt(mp_ledger *ledger, mp_site *site);

/* Takes what is live at a site for its leaks, whatever becomes of it later. */
void mp_ledger_settle(mp_ledger *ledger, mp_site *site);

/* Lowers a site by what nobody holds any more. */
void mp_ledger_drop(mp_ledger *ledger, uint32_t site, mp_amount amount, bool leaked);

/* Changes a counted site of unseen memory. Its rises count as allocated. With `left`, what it loses
 * is what its process had at its end. */
void mp_ledger_change_unseen(mp_ledger *ledger, mp_site *site, uint64_t gained, uint64_t lost,
                             uint64_t time, bool left);

/* Forgets all but what is live, which becomes the peak so far. */
void mp_ledger_begin_range(mp_ledger *ledger, size_t processes, uint64_t time);
void mp_ledger_begin_interval(mp_ledger *ledger);
void mp_ledger_begin_generation(mp_ledger *ledger, uint64_t time);

typedef struct {
    mp_amount peak, allocated; /* only the first includes unseen memory */
    mp_amount leaked;          /* as from mp_site_unfreed, but for the sites of start-up */
} mp_sums;

mp_sums mp_ledger_sums(const mp_ledger *ledger, mp_memory memory);

#endif
