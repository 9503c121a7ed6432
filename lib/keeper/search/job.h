/* What the keeper tells a searcher as it forks it, and the words in which that answers. */
#ifndef MP_KEEPER_SEARCH_JOB_H
#define MP_KEEPER_SEARCH_JOB_H

#include "lib/tail/layout.h"

/* The process's stream, then the one that it was forked or rotated from, and so on. */
typedef struct {
    uint64_t stream_id;
    int fd;
} mp_ancestor;

typedef struct {
    mp_tail *tail;
    mp_tail_constants constants; /* as the keeper has checked them */
    int socket;
    int requests;    /* to the follower, if that has less to replay than the searcher; else -1 */
    bool may_replay; /* should the follower not answer */
    uint32_t pid, proc_id; /* the latter is that of a living thread */
    bool shares_ids;       /* the process is in the keeper's pid namespace */
    bool can_trace;        /* so is /proc */
    bool has_asker;        /* a thread of the process is waiting; else the keeper began it */
    bool forced;
    mp_search_occasion occasion;
    uint64_t start;     /* when the keeper took it up */
    uint64_t max_pause; /* unless the process is exiting */
    uint64_t peak_rss;
    const char *kept_path; /* under --keep, the file to read in place of the lineage's; else NULL */
    const mp_ancestor *lineage;
    size_t generations;
    uint32_t earlier_searches; /* that began in this stream */
} mp_search_job;

/* The searcher sends packets of words. Each is an event's type and kind, and its address or value.
 * An `unreached` of kind 0 is no event: it has the size of the next one, in the same packet.
 * The keeper answers a `begin` with one byte once it has published it, and with another once the
 * captures of the lineage hold all that came before, and it is the searcher's turn. */
enum { MP_REPORT_WORDS = 2048 };

static inline uint64_t mp_report_word(unsigned type, unsigned kind, uint64_t number)
{
    return (uint64_t)(type == MP_EVENT_UNREACHED) << 63 | (uint64_t)kind << 56 | number;
}

static inline mp_event mp_reported_event(uint64_t word)
{
    uint64_t number = word << 8 >> 8;
    uint8_t kind = word >> 56 & 0x7f;
    return word >> 63 ? (mp_event){.type = MP_EVENT_UNREACHED, .kind = kind, .address = number}
                      : (mp_event){.type = MP_EVENT_SEARCH, .kind = kind, .value = number};
}

#endif
