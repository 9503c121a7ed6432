/* Replays a reader's events in one pass, and keeps what is live (spec/events.md, section 3).
 *
 * A caller runs the replay up to a time, looks at it, and may run it further. Memory follows live
 * blocks, distinct stacks, threads and streams. A process here is one program image: a stream, or
 * several joined by rotation. Memory is put down to the process and thread that allocated it. */
#ifndef MP_HEAP_REPLAY_REPLAY_H
#define MP_HEAP_REPLAY_REPLAY_H

#include "lib/heap/replay/ledger.h"
#include "lib/heap/replay/territory.h"
#include "libfmt/read/loan.h"

#include <mp/reader.h>

typedef struct mp_replay mp_replay;

typedef enum {
    MP_HEAP_LIVE_TWICE,
    MP_HEAP_FREE_OF_NOTHING,
    MP_HEAP_UNDEFINED_STACK, /* found only by heap_check.h, once for each stack of a stream */
    MP_HEAP_FAULT_KINDS
} mp_heap_fault_kind;

/* A block of the heap or of a pool that no process holds any more. */
typedef struct {
    uint64_t address, size, weight;
    uint64_t allocated, ended; /* times */
    uint32_t site, tid;        /* the thread that allocated it */
    bool freed;                /* by any holder; a new block at its address implies that too */
} mp_lifetime;

/* Zero means the defaults. The arrays have a member for each stream, and outlive the replay. A
 * callback that gives another status than MP_OK ends the run with it. */
typedef struct {
    uint64_t from;       /* counts and peaks start here, with whatever is live by then */
    const bool *read;    /* other streams are taken not to exist */
    const bool *counted; /* other streams still hold what they inherit, but add nothing */
    bool ignore_stacks;  /* take every stack for 0, which leaves very few sites */
    bool by_thread;      /* keep threads' sites apart */
    bool by_call;        /* likewise, those of malloc, calloc and so on from one stack; slower */
    bool details;        /* keep each block's function, thread and time, at 48 bytes a block */
    bool frugal;         /* spend less memory on speed */
    bool territory;      /* keep what mp_replay_territory gives */
    bool excuses; /* lost blocks excuse those they lead to, if their site has a `suppression` */
    /* If not 0, a process's results are those of its search that began nearest to this time, and
     * it has none unless it ran then. Otherwise they are its latest. */
    uint64_t search_near;
    size_t spare_streams; /* room for so many more, beyond the usual, for mp_replay_refresh */
    void *context;
    /* Asked before a stack gets a site. If it refuses, the stack is taken for 0. */
    bool (*keeps_stack)(void *context, uint32_t stack);
    /* Called once for each site of a counted stream, and may set the caller's own members and clear
     * `counted`. */
    mp_status (*new_site)(void *context, mp_site *site, const mp_event *first);
    /* Called after each event other than an `alloc`, a `held` or a `free`. */
    mp_status (*observe)(void *context, size_t stream, const mp_event *event);
    /* Called for an address live twice, and for a free of nothing. */
    void (*fault)(void *context, mp_heap_fault_kind kind, size_t stream, const mp_event *event);
    /* Called once for each block, counted or not, when its last holder frees it or ends. Setting it
     * implies `details`. It must not look at the replay's blocks. */
    void (*block_ended)(void *context, const mp_lifetime *lifetime);
} mp_replay_options;

typedef enum {
    MP_PROCESS_FUTURE,
    MP_PROCESS_FORKED, /* it holds its inheritance, but its stream has not begun */
    MP_PROCESS_RUNNING,
    MP_PROCESS_ROTATING, /* between two of its streams */
    MP_PROCESS_ENDED
} mp_process_state;

enum { MP_GAUGES = MP_GAUGE_OOM_KILLS + 1 };

/* A process's searches for lost blocks. */
typedef struct {
    uint64_t time;              /* at which the one whose results count began */
    uint64_t skipped;           /* why a later one was not made: an MP_SKIPPED_*, or 0 */
    uint32_t count;             /* of those that have ended */
    bool is_last, was_cautious; /* the one that counts */
    bool follows_gap;           /* so an address may have been taken for an older block's */
    bool was_cut;               /* a later one never ended */
} mp_search_history;

typedef struct {
    mp_process_state state;
    size_t first_stream, stream; /* the latter is the latest so far */
    mp_ending ending;            /* of its last stream; an exec if a stream links to it so */
    size_t first_image; /* the earliest that execs and windows join it to, or its own index */
    bool counted;
    bool in_range;    /* it has run since `from` */
    bool lost_events; /* so far, it or its parent before the fork */
    bool shut_down;   /* its Python has begun to, and its leaks are what was live then */
    bool is_ending;   /* its last search has begun, and it only waits for that */
    bool culled;      /* its short-lived blocks have no events */
    bool blind;       /* it began with blocks that the capture does not show */
    uint32_t title, title_stream; /* its latest: a string id or 0, and the stream that defines it */
    uint64_t gauges[MP_GAUGES];
    uint64_t peak_rss;        /* in the range */
    uint64_t compacted_until; /* before this time, its stream has only a history */
    uint64_t prelude_until;   /* in an excerpt: up to this time, its events tell of the past */
    mp_search_history searches;
} mp_process;

/* A gap, note, mark or failed allocation. */
typedef struct {
    size_t stream;
    mp_event event;
} mp_incident;

enum { MP_INCIDENTS_LISTED = 1000 };

typedef struct {
    MP_VECTOR(mp_incident) first; /* up to MP_INCIDENTS_LISTED */
    uint64_t count;
} mp_incidents;

/* What a replay has seen in counted streams, beside the ledger. */
typedef struct {
    /* These are from before the range too, whose numbers they affect. */
    mp_incidents gaps;
    mp_incidents remarks, missed_blocks, missed_processes; /* the notes, by kind */
    uint64_t live_twice; /* allocations at a live address, which no pool or loss explains */
    mp_incidents marks;
    bool lacks_events; /* in a gap other than a missing end */
    uint64_t lost_events, failures;
    mp_incident largest_failure;
    /* The sum over running processes, in which shared pages count once for each. */
    uint64_t rss, rss_high, rss_peak;
} mp_journal;

/* Selects the reader's events anew. Fails with MP_NOMEM, or as the reader does. */
mp_status mp_replay_new(mp_reader *reader, const mp_replay_options *options, mp_replay **replay);
void mp_replay_free(mp_replay *replay);

/* Replays the events before `until`. After a failure, the replay can only be freed. */
mp_status mp_replay_run(mp_replay *replay, uint64_t until);

/* For a caller that takes the events from the reader itself, after a run up to time 0. */
mp_status mp_replay_apply(mp_replay *replay, size_t stream, const mp_event *events, size_t count);

/* The same for all the events of a loan, in half the time. */
mp_status mp_replay_apply_loan(mp_replay *replay, size_t stream, mp_loan loan);

/* Makes what is live the peak so far, of each kind of memory. */
void mp_replay_restart_peaks(mp_replay *replay);

/* What a `total` event gives. */
mp_amount mp_total_amount(const mp_event *total);

/* After mp_reader_refresh: takes in the new streams and endings, so that the replay can run on.
 * `counted` replaces the option; `read` must be NULL.
 *
 * This or a later run gives MP_END if the news changes what has been replayed: a child whose fork
 * has passed, a fork whose child has begun, or a stream that continues an ended process. So it does
 * when the streams have more than doubled. Then start again with a new reader. Staying a second
 * behind the writers makes that rare. */
mp_status mp_replay_refresh(mp_replay *replay, const bool *counted);

/* Whether an event has come after later ones of other processes. What is live, leaked or allocated
 * is the same for that, but a peak of several processes may not be. */
bool mp_replay_took_late_events(const mp_replay *replay);

/* Restarts the levels' and the journal's `high`, and empties the list of active sites. */
void mp_replay_begin_interval(mp_replay *replay);

/* Restarts the levels' peaks at `time`, and closes each site that holds blocks. Later blocks of
 * that stack go to a new site, so a site tells in which generation its blocks were allocated. */
void mp_replay_begin_generation(mp_replay *replay, uint64_t time);

const mp_ledger *mp_replay_ledger(const mp_replay *replay);
const mp_journal *mp_replay_journal(const mp_replay *replay);

/* The bytes that a replay takes for its live blocks, and for its sites, roughly. */
uint64_t mp_replay_block_memory(const mp_replay *replay);
uint64_t mp_replay_site_memory(const mp_replay *replay);

/* While set, even a process with few blocks has them packed as closely as one with many. */
void mp_replay_set_crowded(mp_replay *replay, bool is_crowded);

/* While it is set, each new block of a loan is left out unless this keeps it, perhaps with another
 * weight. It gets the options' context. */
typedef bool mp_block_sieve(void *context, size_t stream, mp_event *block);
void mp_replay_set_sieve(mp_replay *replay, mp_block_sieve *keeps);

/* Frees the heap's sites that hold nothing and have leaked nothing. One site with no stack takes
 * over what they allocated and held at the peak. Only for a replay that counts all streams, and
 * keeps neither threads nor calls apart. Fails with MP_NOMEM. */
mp_status mp_replay_reclaim_sites(mp_replay *replay);

/* Frees the records of threads, with their names and what tells whether their next free is of a
 * temporary block. It keeps and counts those that a later mapping depends on. Fails with MP_NOMEM.
 */
mp_status mp_replay_forget_threads(mp_replay *replay, size_t *kept);

/* For setting the members that are the caller's own. */
mp_site *mp_replay_site(mp_replay *replay, size_t index);

typedef struct {
    uint64_t bytes;
    uint64_t profiler; /* what was left out of that; 0 if no scan measured it */
} mp_program_rss;

/* The highest RSS in the range so far, of all counted processes, less the profiler's own memory. */
mp_program_rss mp_replay_program_rss(const mp_replay *replay);

/* Processes are in the order of their first streams. An unread stream gives SIZE_MAX. */
size_t mp_replay_process_count(const mp_replay *replay);
size_t mp_replay_process_of(const mp_replay *replay, size_t stream);
const mp_process *mp_replay_process(const mp_replay *replay, size_t index);

/* Whether it was killed, cut or stopped, so that its "leaks" are just what was live then. */
static inline bool mp_process_interrupted(const mp_process *process)
{
    return process->ending.reason != MP_END_EXIT && process->ending.reason != MP_END_EXEC;
}

typedef struct {
    uint32_t process, tid;
    uint32_t name, name_stream; /* a string id or 0, and the stream that defines it */
    bool ended;
} mp_thread;

/* Every thread that had an event, by index until NULL; or one of them, if it had. */
const mp_thread *mp_replay_thread(const mp_replay *replay, size_t index);
const mp_thread *mp_replay_find_thread(const mp_replay *replay, size_t process, uint32_t tid);

typedef struct {
    uint64_t start, end;
    uint32_t site;
    uint32_t serial; /* of the call that made it, from 1 */
    uint8_t flags;   /* as in a `map` event's value */
} mp_held_mapping;

/* Gives the lowest piece of a mapping that a process holds in a range, if there is one. */
bool mp_replay_first_mapping(const mp_replay *replay, size_t process, uint64_t start, uint64_t end,
                             mp_held_mapping *mapping);

/* The serial number of the latest mapping. */
uint32_t mp_replay_mappings_made(const mp_replay *replay);

/* The rest of this group serves lib/heap/resident/unseen.h.
 *
 * Where a process, or any that forks connect it to, has ever had a block. It is rounded outwards.
 */
mp_territory *mp_replay_territory(mp_replay *replay, size_t process);

/* The most bytes of its own blocks that a process has held since the last call. */
uint64_t mp_replay_restart_heap_high(mp_replay *replay, size_t process);

/* Adds a site of unseen memory to a process. The event has its time, its thread, and a stack of
 * `stream`, which may be another process's. */
mp_status mp_replay_add_unseen_site(mp_replay *replay, size_t process, size_t stream,
                                    const mp_event *event, mp_site_kind kind, bool by_mapping,
                                    uint32_t *index);

/* As mp_ledger_change_unseen. */
void mp_replay_change_unseen(mp_replay *replay, uint32_t site, uint64_t gained, uint64_t lost,
                             uint64_t time, bool left);

/* Calls `visit` for each block and piece of a mapping that a process holds, inherited ones too, as
 * a `held` or `held-map` event whose ids belong to the site's stream. Without the option `details`,
 * a block's function, thread and age are 0. */
typedef mp_status mp_held_visitor(void *context, uint32_t site, const mp_event *held);
mp_status mp_replay_each_held(mp_replay *replay, size_t process, mp_held_visitor *visit,
                              void *context);

/* Its two parts, each in the order of addresses, and for what has at least `least_size` bytes. */
mp_status mp_replay_each_block(mp_replay *replay, size_t process, mp_memory memory,
                               uint64_t least_size, mp_held_visitor *visit, void *context);
mp_status mp_replay_each_mapping(mp_replay *replay, size_t process, uint64_t least_size,
                                 mp_held_visitor *visit, void *context);

/* The heap's live blocks that no listing has, since a history holds only their totals. */
mp_amount mp_replay_unlisted(const mp_replay *replay, size_t process);

#endif
