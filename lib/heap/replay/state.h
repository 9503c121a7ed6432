/* The inside of a replay, shared by the files of this directory. */
#ifndef MP_HEAP_REPLAY_STATE_H
#define MP_HEAP_REPLAY_STATE_H

#include "lib/base/map.h"
#include "lib/heap/replay/replay.h"

enum { MP_HEAPS = MP_MEMORY_POOL + 1 };

/* A block is a slot: its address, its site, and its size or else this bit and a detail's index. */
#define MP_HAS_DETAIL UINT32_C(0x80000000)

typedef struct {
    uint64_t size, weight, birth;
    uint32_t tid; /* in an unused detail, the next unused one */
    uint8_t kind;
} mp_detail;

/* A process's epoch counts its forks so far. Its child of epoch e inherits the blocks with
 * born <= e < died. */
#define MP_STILL_HELD UINT32_MAX

/* A block that was live at a fork. Links are indexes, and 0 is none. */
typedef struct {
    mp_map_slot block;
    uint32_t born, died;             /* epochs of its owner */
    uint32_t owner;                  /* the process that allocated it */
    uint32_t older;                  /* an earlier block of that owner at this address */
    uint32_t keeper, previous, next; /* one process that holds it, and that one's list */
    bool freed;                      /* by any holder */
} mp_shared_block;

typedef struct {
    mp_map young;    /* blocks allocated since the last fork, which nobody else holds */
    mp_map shared;   /* address to its newest mp_shared_block of this owner */
    mp_map released; /* addresses of inherited blocks that it freed; `extra` is the epoch */
    uint32_t kept;
} mp_heap;

typedef struct mp_lineage mp_lineage;

/* A part of a mapping in one process. The pieces in a ring are the same part in all its holders. */
typedef struct mp_piece {
    uint64_t start, end;
    mp_lineage *holder;
    struct mp_piece *previous, *next, *ring_previous, *ring_next;
    uint32_t site, born;
    uint32_t text, text_stream;
    uint8_t flags, kind;
    bool freed;
} mp_piece;

typedef struct {
    mp_program_rss peak;
    uint64_t waiting; /* the highest reading since the last scan */
} mp_rss_mark;

/* A process, with its place in the tree of forks. */
struct mp_lineage {
    mp_process facts;
    uint32_t index, epoch, fork_epoch;
    uint32_t needed; /* 1 until it ends, plus 1 for each child that is needed */
    uint32_t sites;
    mp_lineage *parent, *root;
    MP_VECTOR(uint32_t) living; /* in a root: its living descendants, the last to end first */
    mp_heap heaps[MP_HEAPS];
    mp_piece *pieces;
    void *piece_tree;
    uint64_t page_size;
    mp_rss_mark rss_mark;
};

typedef struct {
    mp_thread facts;
    /* For each heap: if its latest call was an allocation, that block's mp_block_class; else 0. */
    uint64_t latest[MP_HEAPS];
    uint8_t remap_flags; /* of the mapping that its mremap is moving */
    uint32_t remap_text, remap_stream;
} mp_thread_state;

typedef struct {
    size_t process;
    bool rotates;                     /* another stream continues it */
    mp_map sites[MP_MEMORY_KINDS][2]; /* by thread and stack; the second index is `early` */
} mp_stream_state;

typedef struct {
    uint64_t stream_id, token;
    size_t child;
} mp_fork_link;

enum { MP_RECENT_SITES = 1 << 14 };

struct mp_replay {
    mp_reader *reader;
    mp_replay_options options;
    mp_ledger ledger;
    mp_journal journal;
    mp_rss_mark rss_mark;
    uint64_t profiler_rss; /* of the counted processes that are running */
    mp_batch batch;        /* what is left of it */
    uint64_t until;
    bool in_range, at_end;
    size_t stream_count, process_count;
    mp_stream_state *streams;
    mp_lineage *processes;
    MP_VECTOR(mp_fork_link) forks; /* sorted */
    MP_VECTOR(mp_thread_state) threads;
    mp_map thread_index;
    MP_VECTOR(mp_detail) details;
    MP_VECTOR(mp_shared_block) shared;
    uint32_t unused_detail, unused_shared;
    mp_map_slot
        recent_sites[MP_RECENT_SITES]; /* of the heap; `extra` tells the stream and `early` */
};

static inline mp_lineage *mp_lineage_of(const mp_replay *replay, size_t stream)
{
    return &replay->processes[replay->streams[stream].process];
}

/* processes.c */
mp_status mp_processes_link(mp_replay *replay);
void mp_process_start(mp_replay *replay, size_t stream);
mp_status mp_process_fork(mp_replay *replay, size_t stream, uint64_t token);
void mp_process_end(mp_replay *replay, size_t stream);
/* Whether memory is leaked when `last`, its last holder, ends without freeing it. */
bool mp_process_leaks(const mp_lineage *last, const mp_lineage *owner, bool freed_by_another);

/* journal.c */
mp_status mp_journal_event(mp_replay *replay, size_t stream, const mp_event *event);
void mp_journal_begin_range(mp_replay *replay);
/* Marks what a process holds as doubtful, since its frees may be among lost events. */
void mp_journal_doubt(mp_replay *replay, mp_lineage *process);

/* rss.c */
void mp_rss_take_gauge(mp_replay *replay, mp_lineage *process, const mp_event *event);
void mp_rss_end_scan(mp_replay *replay, mp_lineage *process);
void mp_rss_end_process(mp_replay *replay, mp_lineage *process);
void mp_rss_begin_range(mp_replay *replay);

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

/* Replays block events from the first on, at least one, and counts them. */
mp_status mp_blocks_replay(mp_replay *replay, size_t stream, const mp_event *events, size_t count,
                           size_t *done);
mp_status mp_blocks_cull(mp_replay *replay, size_t stream, const mp_event *event);
void mp_block_drop(mp_replay *replay, mp_map_slot block, bool leaked);
mp_event mp_block_as_held(const mp_replay *replay, mp_map_slot block, uint64_t time);

/* sharing.c */
mp_status mp_sharing_fork(mp_replay *replay, mp_lineage *parent);
/* The shared block that a living process holds at an address, or 0. */
uint32_t mp_sharing_find(const mp_replay *replay, const mp_lineage *process, mp_memory memory,
                         uint64_t address);
mp_status mp_sharing_release(mp_replay *replay, mp_lineage *process, mp_memory memory, uint32_t id);
void mp_sharing_end(mp_replay *replay, mp_lineage *process);

/* mappings.c */
mp_status mp_mappings_map(mp_replay *replay, size_t stream, const mp_event *event);
mp_status mp_mappings_unmap(mp_replay *replay, size_t stream, const mp_event *event);
mp_status mp_mappings_fork(mp_lineage *parent, mp_lineage *child);
void mp_mappings_end(mp_replay *replay, mp_lineage *process);
void mp_mappings_free(mp_lineage *process);
/* The lowest piece that overlaps a range, or NULL. */
mp_piece *mp_mappings_first(const mp_lineage *process, uint64_t start, uint64_t end);
mp_event mp_piece_as_held(const mp_replay *replay, const mp_piece *piece, uint64_t time);

#endif
