/* Says what the allocator's memory between live blocks is, and which blocks keep it in RAM.
 *
 * The blocks of one process pass by in the order of their addresses, and the resident parts of the
 * gap before each are offered. Free space that a block pins is put down to the block on either side
 * of the gap, or half to each if both pin it. */
#ifndef MP_HEAP_RESIDENT_SPARE_H
#define MP_HEAP_RESIDENT_SPARE_H

#include "lib/heap/resident/pieces.h"
#include "lib/heap/resident/zones.h"

#define MP_SPARE_PARTS(X)                                                                 \
    X(MP_SPARE_ROUNDING, "rounding", "rounding and headers of live blocks")               \
    X(MP_SPARE_RETURNABLE, "returnable", "whole free pages, which a trim would return")   \
    X(MP_SPARE_PINNED, "pinned", "free space on pages that live blocks pin")              \
    X(MP_SPARE_TOPS, "arena_tops", "the free tops of thread arenas, which a trim leaves") \
    X(MP_SPARE_CACHED, "cached",                                                          \
      "pages with freed blocks that threads cache, which a trim leaves")                  \
    X(MP_SPARE_UNKNOWN, "unknown", "not known")                                           \
    X(MP_SPARE_OTHER, "other", "where no block was recorded, as in the allocator's tables")

#define MP_ENUMERATOR(name, key, words) name,
typedef enum { MP_SPARE_PARTS(MP_ENUMERATOR) MP_SPARE_PART_COUNT } mp_spare_part;
#undef MP_ENUMERATOR

/* Why a part is MP_SPARE_UNKNOWN. */
typedef enum {
    MP_UNKNOWN_LAYOUT,  /* of its allocator */
    MP_UNKNOWN_BLOCKS,  /* the capture does not have them all */
    MP_UNKNOWN_OBJECTS, /* Python's are sampled, and lie among other blocks */
    MP_UNKNOWN_REASONS
} mp_unknown_reason;

/* Around the blocks of one site. */
typedef struct {
    double pinned, variance;
    double rounding;
    double beneath;      /* returnable pages just below them, in one of glibc's heaps */
    uint64_t size, slot; /* of its block with the most rounding */
    /* Around samples, less the blocks that those stand for. It is moved to `pinned` for each
     * process, unless it is within the `noise`, a variance. */
    struct {
        double pinned, variance, noise;
        uint32_t next; /* site that has samples in this process, or 0 */
    } sampled;
} mp_site_spare;

/* Sums over processes. Zeroed at first; free `sites.items`. */
typedef struct {
    double bytes[MP_ALLOCATOR_COUNT][MP_SPARE_PART_COUNT];
    double unknown[MP_UNKNOWN_REASONS]; /* before the blocks that samples stand for are taken off */
    double in_thread_arenas;            /* the free space in those of glibc */
    size_t large_arenas;                /* the most in one process that have much of that */
    MP_VECTOR(mp_site_spare) sites;     /* as in the ledger, but there may be fewer */
} mp_spare;

typedef struct {
    mp_placement place;
    uint64_t size;
    uint32_t site; /* 0 if there is no block on this side */
    mp_allocator_kind allocator;
    double pinned, unsampled; /* so far; and the bytes of the other blocks that it stands for */
} mp_neighbour;

typedef struct {
    /* The caller sets these, and zeroes the rest. */
    mp_spare *sums; /* with a member for each site */
    mp_zones *zones;
    size_t process, family;
    mp_platform platform; /* with only its page size */
    bool is_complete; /* a gap can hide no block, other than a Python object that was not sampled */

    mp_allocator_kind usual;
    mp_neighbour before, after;
    double bytes[MP_ALLOCATOR_COUNT][MP_SPARE_PART_COUNT];
    /* What samples stand for beyond themselves, which looks like free space until the end. */
    double unsampled[MP_ALLOCATOR_COUNT], unsampled_rounding[MP_ALLOCATOR_COUNT];
    double exactly_pinned;  /* by objects that are no samples */
    uint32_t first_sampled; /* site, or 0 */
    const mp_zone *heap;    /* the latest of a thread arena */
    double free_in_heap;
    size_t large_arenas;
} mp_splitter;

/* Takes the process's pieces, with their cutter's names, and may correct their regions. */
void mp_splitter_begin(mp_splitter *splitter, mp_page_pieces *pieces, char *const *names);

/* Goes on to the gap before this block, or to the last gap if `site` is 0. */
void mp_splitter_next_block(mp_splitter *splitter, uint32_t site, uint64_t address, uint64_t size);
void mp_splitter_take_gap(mp_splitter *splitter, const mp_page_piece *part);

/* For the block after the gap: `resident` bytes of it are in RAM, and it stands for `weight`. */
void mp_splitter_weigh_block(mp_splitter *splitter, double resident, uint64_t weight);

/* What the gaps turned out to be. */
typedef struct {
    double unsampled_blocks, rounding, freed, unknown;
} mp_split;

mp_split mp_splitter_end(mp_splitter *splitter);

double mp_spare_total(const mp_spare *spare, mp_spare_part part);

/* These leave out MP_SPARE_OTHER, which may not be the allocator's at all. */
double mp_spare_held(const mp_spare *spare);
mp_spare_part mp_spare_largest(const mp_spare *spare);

mp_unknown_reason mp_spare_why_unknown(const mp_spare *spare);

/* The allocator that has most of a part. */
mp_allocator_kind mp_spare_holder(const mp_spare *spare, mp_spare_part part);

#endif
