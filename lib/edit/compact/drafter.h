/* The inside of draft.h, shared by its files. */
#ifndef MP_EDIT_COMPACT_DRAFTER_H
#define MP_EDIT_COMPACT_DRAFTER_H

#include "lib/edit/compact/draft.h"
#include "lib/edit/compact/feed.h"

typedef struct {
    mp_event held;
    uint32_t serial, site; /* the replay's */
} mp_listed_mapping;

typedef MP_VECTOR(mp_listed_mapping) mp_listed_mappings;

/* One of the reader's streams. */
typedef struct {
    const mp_planned_stream *planned;
    uint32_t output; /* its stream in the draft */
    bool is_running, has_forked;
    uint32_t blocks_kept_before; /* those that were born before this moment stay blocks */
    mp_map blocks[2];            /* of the heap and of pools: by address, the place in `live` */
    mp_map sites;
    mp_map threads; /* the site and size of each one's latest call, if that allocated */
    mp_map totals;  /* by site, the place in `totals` of the live total that it has had */

    mp_listed_mappings mappings; /* at the latest moment */
    bool mappings_changed;
    mp_scans scans;
    mp_picture picture;
    mp_map context; /* by what an event is about, its latest step */
} mp_drafted_input;

/* How one of the draft's streams stands. */
typedef struct {
    uint64_t live, live_before; /* bytes, now and at the latest moment; only their change counts */
    uint64_t unseen, claims_hash;
    uint64_t gauges[MP_GAUGES];
    bool has_changed;
} mp_drafted_output;

typedef struct {
    mp_amount sums[MP_TOTAL_OLDER + 1]; /* by kind, since the last interval ended */
    uint32_t of_any_size;
    bool is_listed;
} mp_site_tally;

typedef struct {
    mp_draft *draft;
    const mp_plan *plan;
    mp_feed feed; /* its status is the drafter's */
    size_t most_steps, most_blocks;
    uint32_t moment;   /* the next */
    mp_replay *replay; /* it follows blocks only for the sake of `unseen` */
    mp_unseen *unseen;
    mp_drafted_input *inputs;
    mp_drafted_output *outputs;

    mp_draft_blocks live; /* from index 1; an unused one has the next in `site`, and no bytes */
    uint32_t unused;
    mp_map left_to_children; /* the addresses of kept blocks that a parent no longer has */
    MP_VECTOR(mp_amount) totals;
    MP_VECTOR(mp_site_tally) tallies; /* for each site */
    MP_VECTOR(uint32_t) listed;       /* the sites whose tallies are not 0 */
    mp_map site_index, change_index;
} mp_drafter;

static inline bool mp_drafter_check(mp_drafter *d, bool has_memory)
{
    if (!has_memory && d->feed.status == MP_OK)
        d->feed.status = MP_NOMEM;
    return d->feed.status == MP_OK;
}

static inline mp_draft_stream *mp_drafter_stream(const mp_drafter *d, const mp_drafted_input *in)
{
    return &d->draft->streams.items[in->output];
}

void mp_drafter_add_step(mp_drafter *d, uint32_t output, mp_phase phase, mp_event event);
/* The id in an output of what one of the reader's streams has defined. */
uint32_t mp_drafter_import(mp_drafter *d, uint32_t output, size_t stream, uint8_t table,
                           uint32_t id);

/* draft_blocks.c */
void mp_drafter_take_blocks(mp_drafter *d, mp_batch run);
void mp_drafter_take_total(mp_drafter *d, size_t stream, const mp_event *event);
/* Adds to a total of the event's stack and thread. */
void mp_drafter_count(mp_drafter *d, size_t stream, const mp_event *event, uint16_t function,
                      uint8_t kind, mp_amount amount);
void mp_drafter_close_tallies(mp_drafter *d);
/* At the stream's end. */
void mp_drafter_close_blocks(mp_drafter *d, size_t stream);
/* At the last moment. */
void mp_drafter_keep_the_rest(mp_drafter *d);

/* draft_context.c */
void mp_drafter_take_context(mp_drafter *d, size_t stream, const mp_event *event,
                             uint64_t position);
void mp_drafter_read_gauges(mp_drafter *d);

/* draft_pages.c */
void mp_drafter_add_territories(mp_drafter *d);
void mp_drafter_take_scan(mp_drafter *d, size_t stream, const mp_event *event, uint64_t position,
                          bool is_pinned);
void mp_drafter_read_mappings(mp_drafter *d, size_t stream);
/* With places for the output `placed`, or for all if `all_placed`. */
void mp_drafter_read_claims(mp_drafter *d, uint32_t placed, bool all_placed);

#endif
