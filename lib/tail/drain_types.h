/* A drain's own state, and what is asked of it. drain.h explains how it works. */
#ifndef MP_TAIL_DRAIN_TYPES_H
#define MP_TAIL_DRAIN_TYPES_H

#include "lib/tail/gather.h"
#include "lib/tail/log.h"

/* Room for an END and a SEAL, which an output should keep free. */
enum { MP_ENDING_SIZE = 256 };

typedef struct {
    /* Returns 0 or an errno. EAGAIN leaves the chunk to the other party, or to a later step. */
    int (*write)(void *context, const uint8_t *data, size_t size, uint64_t offset);
    /* Takes back a write that failed. */
    void (*truncate)(void *context, uint64_t size);
    void *context;
    uint64_t size_limit; /* that the system sets, or 0 */
} mp_drain_output;

/* Working memory, about 7 MiB, of which little is touched. Any content will do, so one can serve
 * many tails in turn. */
typedef struct {
    mp_gather gather;
    LZ4_stream_t lz4;
    mp_zstd_quick_state zstd;
    mp_log_scratch log;
    uint8_t buffer[MP_CHUNK_SIZE];
    uint8_t chunk[MP_CHUNK_SIZE]; /* until its size is known, and its slot has that space */
    mp_event_encoder encoder;
} mp_drain_scratch;

typedef struct {
    mp_tail *tail;
    mp_party party;
    mp_drain_output output;
    mp_drain_scratch *scratch;
    bool recovering; /* for a dead writer: flag records as MP_RECORD_FOLDED, and write no INDEX or
                        SEAL */

    mp_tail_constants constants;
    uint64_t commit;
    mp_drain_state state;            /* as of the latest call */
    uint64_t paced_at, paced_events; /* when mp_drain_trim_if_quiet last looked, and what it saw */
} mp_drain;

typedef struct {
    mp_instant now;
    bool only_staged; /* write the chunk that is committed, and build no other */
    bool everything;  /* the host is gone, so take entries with any stamp */
    bool free_logs;   /* write second copies now, to make room */
    bool free_chunk;  /* commit even an empty chunk, so that the latest is no longer kept */
    bool end;         /* end the stream once nothing is left */
    bool seal;        /* and seal the file */
    mp_ending ending; /* its time is on CLOCK_MONOTONIC, and may be 0 */
} mp_drain_goal;

#endif
