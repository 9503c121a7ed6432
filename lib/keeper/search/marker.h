/* Follows pointers from roots through a set of blocks, and classes each block as valgrind does.
 *
 * A pointer is any aligned word whose value lies in a block. A block is reachable if a chain of
 * pointers to blocks' starts leads to it from a root, and possibly lost if every such chain has an
 * interior pointer. The rest fall into groups, each with one lost block that leads to the others.
 *
 * Add the blocks, call mp_marker_begin, give the roots, and call mp_marker_finish. It makes no
 * system call: all memory comes through mp_marked_memory. */
#ifndef MP_KEEPER_SEARCH_MARKER_H
#define MP_KEEPER_SEARCH_MARKER_H

#include "lib/base/vector.h"
#include "lib/keeper/search/sweep.h"

typedef struct {
    /* Gives the words from an aligned address on, and lowers *count to how many there are, at least
     * one. NULL stands for that many zeros. They last until the next call. */
    const uint64_t *(*read)(void *context, uint64_t address, uint64_t *count);
    /* Whether a word could point to a C++ class's table of virtual functions. */
    bool (*is_vtable)(void *context, uint64_t word);
    void *context;
} mp_marked_memory;

typedef enum {
    MP_BLOCK_LOST,
    MP_BLOCK_INDIRECT,
    MP_BLOCK_POSSIBLE,
    MP_BLOCK_REACHABLE
} mp_block_class;

enum {
    MP_TRAIT_HEADED = 1, /* its users point past a header, so any pointer into it will do */
    MP_TRAIT_ROOT = 2    /* it is reachable whatever points to it */
};

typedef struct {
    uint64_t start;
    uint64_t size : 56;
    unsigned traits : 2;
    unsigned class : 2;
} mp_marked_block;

/* A pointer from one lost block to another, by their indexes. */
typedef struct {
    uint32_t from, to;
} mp_lost_link;

/* Zero at first, but for the members down to `python_integers`. */
typedef struct {
    mp_marked_memory memory;
    /* How much of a block its owner may have used, or NULL if only what it asked for. */
    uint64_t (*usable_size)(void *memory_context, uint64_t start, uint64_t size);
    bool python_integers; /* ctypes keeps addresses in them */

    MP_VECTOR(mp_marked_block) blocks; /* ascending */
    uint32_t *signposts; /* for a stride of addresses, a block just before it; many share one */
    size_t signpost_mask;
    unsigned stride_bits;
    uint64_t lowest, extent;
    uint64_t *occupied; /* a bit for each cell of addresses that may hold a block; many share one */
    size_t reached;     /* how many blocks are reachable; once all are, nothing more is read */
    mp_sweep pending;   /* the blocks that are yet to be read */
    mp_block_class giving; /* the class that pointers now pass on */
    size_t leader;         /* of the group that is being gathered */
    size_t scanned;        /* the block that is being read */
    /* In the end by `to`. Each indirect block has one at least; a dense web has not all. */
    MP_VECTOR(mp_lost_link) links;
    size_t spare_links; /* how many more may be kept beyond those */
    bool in_malloc_state;
    bool failed; /* memory ran out */
} mp_marker;

/* In ascending order. A block that starts inside the previous one is left out. */
void mp_marker_add_block(mp_marker *marker, uint64_t start, uint64_t size, unsigned traits);

/* For a list of blocks that broke off. */
void mp_marker_forget_blocks(mp_marker *marker);

void mp_marker_begin(mp_marker *marker);

/* The blocks that lie in the range are not part of the root. With `malloc_state` it holds glibc's
 * lists of free chunks. A chunk's address is 16 bytes before its block, and so may be inside the
 * previous block. */
void mp_marker_add_root(mp_marker *marker, uint64_t start, uint64_t end, bool malloc_state);

/* For code that was generated at run time, which has pointers at any offset. */
void mp_marker_add_code(mp_marker *marker, uint64_t start, uint64_t end);

void mp_marker_add_registers(mp_marker *marker, const uint64_t *words, size_t count);

/* Makes the block that holds an address reachable, if there is one. */
void mp_marker_pin(mp_marker *marker, uint64_t address);

/* Follows the pointers found so far, which may spare reading the roots that come next. */
void mp_marker_spread(mp_marker *marker);

/* Gives each block its class. False if memory ran out at any step. */
bool mp_marker_finish(mp_marker *marker);

void mp_marker_free(mp_marker *marker);

#endif
