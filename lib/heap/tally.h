/* The replay that mprun's closing line comes from. It can follow files that are being written.
 *
 * Its memory is bounded. It keeps sites only for stacks that hold blocks. Past the bound for blocks
 * it thins them, and past that for sites it takes new stacks for unknown. The totals say if either
 * has happened. */
#ifndef MP_HEAP_TALLY_H
#define MP_HEAP_TALLY_H

#include "lib/heap/thinner.h"
#include "lib/heap/totals.h"

typedef struct {
    bool unbounded;
    bool follows; /* mp_tally_refresh will be called */
    /* As a replay's, or NULL. */
    mp_status (*observe)(void *context, size_t stream, const mp_event *event);
    void *context;
} mp_tally_options;

/* It must not move. */
typedef struct {
    mp_tally_options options;
    mp_reader *reader;
    mp_replay *replay;
    struct mp_unseen *unseen;
    mp_thinner thinner;
    uint64_t events;                   /* that have been replayed */
    uint64_t next_check, next_reclaim; /* in events */
    size_t sites_kept, threads_kept;   /* by the latest reclaiming */
    size_t loaded;                     /* the stream whose definitions are loaded as they come */
    uint32_t loaded_limit;             /* the highest stack that is, or 0 if no stream's are */
    bool loads_late;
    uint32_t highest_stack; /* that has a site */
    bool has_dropped_stacks, has_seen_lost;
    uint64_t latest; /* the time of the latest event, and its stream */
    size_t latest_stream;
    bool is_fresh;        /* no event has come since a refresh */
    bool is_out_of_order; /* one came too late, so the peak may be wrong */
} mp_tally;

/* The calls fail with MP_NOMEM, or as the reader does. After a refresh they may give MP_END, as
 * mp_replay_refresh does. Then it can only be freed.
 *
 * The reader must be started. mp_tally_free must follow, whatever the result. */
mp_status mp_tally_begin(mp_tally *tally, mp_reader *reader, const mp_tally_options *options);

/* Takes in what has been added to the reader's files. */
mp_status mp_tally_refresh(mp_tally *tally);

/* Replays the events before `until`, but stops soon after `most`. Sets *is_done if none is left. */
mp_status mp_tally_run(mp_tally *tally, uint64_t until, uint64_t most, bool *is_done);

/* The bytes that it takes, roughly. */
uint64_t mp_tally_memory(const mp_tally *tally);

/* Frees what it holds only so as to finish sooner. */
void mp_tally_unload(mp_tally *tally);

/* Replays the rest, and adds up. Whatever it gives, free the totals' coverage. */
mp_status mp_tally_finish(mp_tally *tally, mp_totals *totals);

void mp_tally_free(mp_tally *tally);

/* All of that at once, for files that are finished. */
mp_status mp_tally_all(mp_reader *reader, bool unbounded, mp_totals *totals);

#endif
