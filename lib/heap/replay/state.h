/* The inside of a replay, shared by the files of this directory. */
#ifndef MP_HEAP_REPLAY_STATE_H
#define MP_HEAP_REPLAY_STATE_H

#include "lib/base/id_map.h"
#include "lib/heap/replay/block_set.h"
#include "lib/heap/replay/replay.h"

enum { MP_HEAPS = MP_MEMORY_POOL + 1 };

/* A process's epoch counts its forks so far. Its child of epoch e inherits the blocks that were
 * allocated in an epoch up to e, and not freed in one. */
#define MP_NEVER_FREED UINT32_MAX

typedef struct {
    uint64_t size, weight, birth;
    uint32_t site; /* in an unused detail, the next unused one */
    uint32_t tid;
    uint32_t epoch;        /* in which it was allocated; set at the next fork */
    uint32_t users;        /* the blocks that have this detail */
    uint32_t unreached_in; /* the process whose search gave `unreached` */
    uint8_t unreached;     /* the kind of that event, or 0 */
    uint8_t kind;
    bool freed; /* by a process that inherited it */
} mp_detail;

/* See sharing.c. Links are indexes, and 0 is none. */
typedef struct {
    uint64_t address;
    mp_block_slot block;
    uint32_t owner, died;               /* the process that allocated it, and when that freed it */
    uint32_t older;                     /* an earlier block of that owner at this address */
    uint32_t custodian, previous, next; /* one process that holds it, and that one's list */
} mp_partly_freed;

typedef struct {
    mp_block_set young;        /* allocated since the last fork, so nobody else holds them */
    mp_block_set shared;       /* allocated before it */
    mp_block_set partly_freed; /* the value is the newest record of this owner at the address */
    mp_block_set released;     /* inherited blocks that it freed; the value is the epoch plus 1 */
    uint32_t in_custody;       /* the first record of its list */
} mp_block_store;

/* Where a shared block is stored. */
typedef struct {
    uint64_t address;
    mp_block_slot *slot;
    mp_memory memory;
    uint32_t owner;
    uint32_t record; /* or 0 if it is in the owner's `shared` set */
} mp_shared_place;

typedef struct mp_lineage mp_lineage;

/* Which of its holders have freed memory; the latter also if heirs have too. */
typedef enum { MP_FREED_BY_NONE, MP_FREED_BY_HEIRS, MP_FREED_BY_OWNER } mp_freers;

/* A mapping, or a part of one. See mappings.c. */
typedef struct mp_piece {
    uint64_t start, end;
    struct mp_piece *halves[2];       /* once any holder has split it */
    struct mp_piece *previous, *next; /* until then, in its owner's list */
    uint32_t users;                   /* nodes, and the piece that it is a half of */
    uint32_t site, born, serial;
    uint32_t text, text_stream;
    uint8_t flags, kind;
    uint8_t freers; /* an mp_freers */
} mp_piece;

typedef struct mp_piece_node {
    struct mp_piece_node *children[2];
    mp_piece *piece;
    uint32_t users; /* nodes and processes */
} mp_piece_node;

typedef struct {
    mp_program_rss peak;
    uint64_t waiting; /* the highest reading since the last scan */
} mp_rss_mark;

typedef struct {
    mp_amount amount;
    uint32_t site;
} mp_total_layer;

/* What a `total` of kind `live` has set. Each rise stays with the site of its generation, and a
 * fall takes from the newest. */
typedef struct {
    mp_amount sum;
    MP_VECTOR(mp_total_layer) layers;
} mp_live_total;

typedef struct {
    uint64_t address, referrer;
    uint8_t kind;
} mp_search_result;

typedef MP_VECTOR(mp_search_result) mp_search_results;

/* A search between its `begin` and its `end`. */
typedef struct {
    uint64_t time;
    mp_search_results results;
    bool is_open, is_last;
} mp_open_search;

/* A process, with its place in the tree of forks. */
struct mp_lineage {
    mp_process facts;
    uint32_t index, epoch, fork_epoch;
    uint32_t needed; /* 1 until it ends, plus 1 for each child that is needed */
    uint32_t sites;
    mp_lineage *parent, *root;
    MP_VECTOR(uint32_t) living;   /* in a root: its living descendants, the last to end first */
    uint32_t depth, far_ancestor; /* forks below its root, and a short cut towards that */
    uint32_t newest_child, older_sibling; /* an index plus 1, or 0 */
    mp_map depths; /* in a root: the least and the greatest depth whose sets have had an address */
    mp_block_store heaps[MP_HEAPS];
    mp_piece_node *mappings; /* that it holds */
    mp_piece *pieces;        /* that it mapped, and that anyone holds */
    mp_territory territory;  /* in a root */
    uint64_t page_size;
    mp_rss_mark rss_mark;
    MP_VECTOR(mp_live_total) live_totals;
    mp_map live_total_index;
    mp_open_search search;
    mp_search_results results; /* that count, for the next search to withdraw */
};

typedef struct {
    mp_thread facts;
    /* For each heap: if its latest call was an allocation, that block's class; else 0. */
    uint64_t latest[MP_HEAPS];
    bool named;          /* by the program, which outranks the name that a `start` has */
    uint8_t remap_flags; /* of the mapping that its mremap is moving */
    uint32_t remap_text, remap_stream;
} mp_thread_state;

typedef struct {
    size_t process;
    uint64_t tokens_passed;              /* above the token of each of its replayed forks */
    bool rotates;                        /* another stream continues it */
    mp_id_map sites[MP_MEMORY_KINDS][2]; /* by thread and stack; the second index is `early` */
} mp_stream_state;

typedef struct {
    uint64_t stream_id, token;
    size_t child;
} mp_fork_link;

enum { MP_RECENT_SITES = 1 << 14, MP_RECENT_DETAILS = 1 << 16 };

struct mp_replay {
    mp_reader *reader;
    mp_replay_options options;
    mp_ledger ledger;
    mp_journal journal;
    mp_rss_mark rss_mark;
    uint64_t profiler_rss; /* of the counted processes that are running */
    uint64_t reached;      /* all events before it that the reader has are replayed */
    uint64_t latest, latest_before_refresh; /* times of replayed events */
    uint64_t until;
    uint64_t now; /* the time of the event that is ending blocks */
    bool in_range, took_late_events, is_crowded;
    mp_block_sieve *sieve;
    size_t stream_count, stream_room, process_count;
    mp_map stream_of_id; /* `extra` is the index */
    mp_stream_state *streams;
    mp_lineage *processes;
    MP_VECTOR(mp_fork_link) forks; /* sorted */
    MP_VECTOR(mp_thread_state) threads;
    mp_map thread_index;
    MP_VECTOR(mp_detail) details;
    MP_VECTOR(mp_partly_freed) partly_freed;
    uint32_t mappings_made;
    uint32_t heir; /* the site that has the sums of reclaimed ones, or 0 */
    uint32_t unused_detail, unused_record;
    uint64_t notes_tag; /* changes whenever what is noted of a record's shapes may be stale */
    uint32_t recent_details[MP_RECENT_DETAILS];
    /* Of the heap. `extra` tells the stream and `early`. */
    mp_map_slot recent_sites[MP_RECENT_SITES];
};

static inline mp_lineage *mp_lineage_of(const mp_replay *replay, size_t stream)
{
    return &replay->processes[replay->streams[stream].process];
}

/* Whether memory is leaked when `last`, its last holder, ends without freeing it. Processes that
 * are killed or stopped together end in any order, which must not hide what the owner held. */
static inline bool mp_process_leaks(const mp_lineage *last, const mp_lineage *owner,
                                    mp_freers freers)
{
    bool owner_execs = owner->facts.ending.reason == MP_END_EXEC;
    if (last == owner)
        return !owner_execs;
    if (freers == MP_FREED_BY_HEIRS)
        return mp_process_interrupted(&owner->facts);
    return freers == MP_FREED_BY_NONE && !(owner_execs && last->facts.ending.reason == MP_END_EXEC);
}

/* processes.c */
/* Takes in the streams from `first` on. MP_END as for mp_replay_refresh. */
mp_status mp_processes_link(mp_replay *replay, size_t first);
void mp_process_start(mp_replay *replay, size_t stream);
mp_status mp_process_fork(mp_replay *replay, size_t stream, const mp_event *fork);
mp_status mp_process_end(mp_replay *replay, size_t stream);

/* journal.c */
mp_status mp_journal_event(mp_replay *replay, size_t stream, const mp_event *event);
void mp_journal_begin_range(mp_replay *replay);
/* Marks what a process holds as doubtful, since its frees may be among lost events. */
void mp_journal_doubt(mp_replay *replay, mp_lineage *process);

/* history.c */
mp_status mp_history_total(mp_replay *replay, size_t stream, const mp_event *event);
mp_status mp_history_territory(mp_replay *replay, size_t stream, const mp_event *event);
void mp_history_end(mp_replay *replay, mp_lineage *process);

/* results.c */
mp_status mp_results_take(mp_replay *replay, size_t stream, const mp_event *event);
void mp_results_abandon(mp_lineage *process); /* the open one, if there is any */
void mp_results_forget(mp_lineage *process);  /* once it can have no more */

/* rss.c */
void mp_rss_take_gauge(mp_replay *replay, mp_lineage *process, const mp_event *event);
void mp_rss_end_scan(mp_replay *replay, mp_lineage *process);
void mp_rss_end_process(mp_replay *replay, mp_lineage *process);
void mp_rss_begin_range(mp_replay *replay);

/* One stack can make both Python's objects and other blocks, and those get a site each. */
static inline uint8_t mp_call_family(uint8_t call)
{
    return call >= MP_CALL_PY_MALLOC && call <= MP_CALL_PY_REALLOC ? MP_CALL_PY_MALLOC : 0;
}

/* Linux's thread ids leave the top byte free. */
static inline uint64_t mp_site_key(uint8_t call, uint32_t tid, uint32_t stack)
{
    return mp_map_key(tid ^ (uint32_t)call << 24, stack);
}

/* sites.c. Each gives 0 or NULL after a failure, which it puts in `status`. */
uint32_t mp_site_for(mp_replay *replay, size_t stream, mp_memory memory, const mp_event *event,
                     uint64_t age, mp_status *status);
mp_thread_state *mp_thread_for(mp_replay *replay, size_t stream, uint32_t tid, mp_status *status);

static inline mp_thread_state *mp_known_thread(const mp_replay *replay, size_t process,
                                               uint32_t tid)
{
    const mp_map_slot *known = mp_map_get(&replay->thread_index, mp_map_key(process, tid));
    return known ? &replay->threads.items[known->value - 1] : NULL;
}
void mp_sites_forget(mp_stream_state *stream);

/* blocks.c */
static inline bool mp_is_block_event(const mp_event *event)
{
    return event->type == MP_EVENT_ALLOC || event->type == MP_EVENT_FREE ||
           event->type == MP_EVENT_HELD;
}

/* A free is that of a temporary block if its thread's previous call allocated one of the same
 * class: the same site and size. That is heaptrack's rule, and its files hold no addresses by which
 * to apply a stricter one. Never 0. */
static inline uint64_t mp_block_class(uint32_t site, uint64_t size)
{
    return (uint64_t)site << 32 | (uint32_t)size;
}

/* Threads, generations and searches split a stack's blocks among sites, which must not change what
 * is temporary. */
static inline bool mp_sites_are_alike(const mp_site *site, const mp_site *other)
{
    return site->stack == other->stack && site->stream == other->stream &&
           site->early == other->early;
}

/* A span's table is made direct after so many blocks, if there is memory to spare. */
enum { MP_USES_OF_BUSY_SPAN = 1 << 13 };

/* Replays block events from the first on, at least one, and counts them. */
mp_status mp_blocks_replay(mp_replay *replay, size_t stream, const mp_event *events, size_t count,
                           size_t *done);
/* Likewise those of a loan, up to its end or its first other event. */
mp_status mp_blocks_replay_loan(mp_replay *replay, size_t stream, mp_loan loan);
/* Call it when sites stop taking blocks. */
void mp_blocks_forget_sites(mp_replay *replay);
mp_status mp_blocks_cull(mp_replay *replay, size_t stream, const mp_event *event);

/* details.c. The first two give false if there is no memory. */
bool mp_detail_attach(mp_replay *replay, const mp_detail *detail, mp_block_slot *block);
bool mp_detail_replace(mp_replay *replay, const mp_detail *detail, mp_block_slot *block);
/* Ends a block that nobody holds any more. The caller empties its slot. */
void mp_block_drop(mp_replay *replay, uint64_t address, mp_block_slot block, bool freed,
                   bool leaked);

static inline mp_detail mp_detail_of(const mp_replay *replay, mp_block_slot block)
{
    return block.size == MP_HAS_DETAIL ? replay->details.items[block.value]
                                       : (mp_detail){.size = block.size, .site = block.value};
}

/* sharing.c */
mp_status mp_sharing_fork(mp_replay *replay, mp_lineage *parent, mp_lineage *child);
/* Finds the shared block that a process held at an address in an epoch, if it is still live. */
bool mp_sharing_find(const mp_replay *replay, const mp_lineage *process, uint32_t epoch,
                     mp_memory memory, uint64_t address, mp_shared_place *place);
mp_status mp_sharing_release(mp_replay *replay, mp_lineage *process, const mp_shared_place *place);
mp_status mp_sharing_end(mp_replay *replay, mp_lineage *process);
void mp_sharing_free(mp_lineage *process);

/* listing.c */
mp_event mp_block_as_held(const mp_replay *replay, uint64_t address, const mp_detail *detail,
                          uint64_t time);

/* mappings.c */
mp_status mp_mappings_map(mp_replay *replay, size_t stream, const mp_event *event);
mp_status mp_mappings_unmap(mp_replay *replay, size_t stream, const mp_event *event);
void mp_mappings_fork(const mp_lineage *parent, mp_lineage *child);
void mp_mappings_end(mp_replay *replay, mp_lineage *process);
/* The lowest piece that overlaps a range, or NULL. It may have halves. */
const mp_piece *mp_mappings_first(const mp_lineage *process, uint64_t start, uint64_t end);
mp_event mp_piece_as_held(const mp_replay *replay, const mp_piece *piece, uint64_t time);

#endif
