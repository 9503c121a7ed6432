/* The second pass of a compaction, which reduces the events to what changes from each moment to the
 * next. Nothing in a draft has been given up for space yet, unless there were far too many blocks.
 *
 * Moments are named by their index. What happens between two takes effect at the later. A block
 * that lives through no moment only adds to its site's totals. One that lives through a moment at
 * which its stream keeps blocks stays a block. Any other adds to its site's live total. */
#ifndef MP_EDIT_COMPACT_DRAFT_H
#define MP_EDIT_COMPACT_DRAFT_H

#include "lib/edit/compact/plan.h"

#define MP_NEVER UINT32_MAX

/* The order of a stream's events at one moment. Its blocks end before MP_PHASE_CLAIMS, and begin
 * after it, so that memory never rises above where it ends. */
typedef enum {
    MP_PHASE_CONTEXT, /* at their own times */
    MP_PHASE_FALLS,   /* of gauges, before any other stream's rise */
    MP_PHASE_MAPPINGS,
    MP_PHASE_CLAIMS,
    MP_PHASE_LAST, /* at the moment's own time */
    MP_PHASES
} mp_phase;

typedef struct {
    mp_event event;
    uint32_t moment;
    mp_phase phase; /* MP_PHASES if it was taken back */
} mp_draft_step;

/* A release, of a block that the stream had inherited, has only the address and `died`. */
typedef struct {
    uint64_t address, size, weight, birth;
    uint32_t site, born, died;
    unsigned input : 31; /* the reader's stream */
    bool is_release : 1;
} mp_draft_block;

typedef MP_VECTOR(mp_draft_block) mp_draft_blocks;

typedef struct {
    mp_recorded *source;
    size_t input; /* the reader's stream, or SIZE_MAX for the sum of ended processes */
    uint64_t start;
    mp_ending ending; /* its time is 0 if it goes on */
    uint64_t events;  /* that it stands for */
    uint64_t *times;  /* at which its memory changes, for each moment */
    MP_VECTOR(mp_draft_step) steps;
    mp_draft_blocks blocks;
    bool names_blocks; /* by address: in a release, or in the result of a search */
} mp_draft_stream;

enum { MP_ANY_SIZE = 255 };

typedef struct {
    uint32_t stream, stack, tid;
    uint16_t function;  /* as a total's address */
    uint8_t size_class; /* MP_ANY_SIZE in a site of live totals */
} mp_draft_site;

/* What a total of one kind gains at a moment, modulo 2^64. */
typedef struct {
    mp_amount amount;
    uint32_t site, moment;
    uint8_t kind;
} mp_draft_change;

typedef struct {
    const mp_plan *plan;
    MP_VECTOR(mp_draft_stream) streams; /* in the order of their rank, but that the sum is last */
    MP_VECTOR(mp_draft_site) sites;
    MP_VECTOR(mp_draft_change) changes; /* by kind, site and moment */
    uint64_t interval;                  /* at which blocks were thinned for want of memory, or 0 */
    bool has_ended_streams;             /* of their own */
    size_t newly_summed;                /* processes */
} mp_draft;

/* Whatever it gives, call mp_draft_free. A stream gets about `most_steps` that are only history.
 * Beyond `most_blocks` live ones, they are thinned, since each takes some 100 bytes of memory. */
mp_status mp_draft_read(mp_draft *draft, const mp_plan *plan, size_t most_steps,
                        size_t most_blocks);
void mp_draft_free(mp_draft *draft);

#endif
