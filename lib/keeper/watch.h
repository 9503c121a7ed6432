/* One stream of one process, as the keeper looks after it from outside. */
#ifndef MP_KEEPER_WATCH_H
#define MP_KEEPER_WATCH_H

#include "lib/keeper/cgroups.h"
#include "lib/keeper/funnel.h"
#include "lib/keeper/outcome.h"
#include "lib/keeper/relief.h"
#include "lib/keeper/running/sampler.h"
#include "lib/keeper/untrusted.h"
#include "lib/session/files.h"
#include "lib/session/resident/scanner.h"
#include "libfmt/parity.h"

typedef struct {
    uint32_t pid;
    uint32_t living_tid; /* in /proc, which shows no memory under a main thread that has ended */
    int pid_fd;          /* readable once the process has ended; -1 if there is none to spare */
    mp_files files;      /* with no descriptor to spare, the capture is opened for each write */
    mp_drain drain;      /* its tail is NULL if the process keeps that to itself */
    size_t mapped;       /* of the tail: all of it, or only the first page */
    int tail_errno;      /* why the tail could not be used, if that is so */
    bool has_written;
    bool foreign; /* the process is another user's, so its paths may lead anywhere */
    mp_rights rights;
    bool dead;
    uint64_t alive_until; /* on CLOCK_MONOTONIC */
    bool over;            /* nothing more will be written */
    /* While either holds, the stream stays open past the end of its window. */
    bool is_being_searched, ends_with_search;
    pid_t last_searcher;

    mp_funnel *funnel;
    uint64_t before_exec;     /* the stream that the funnel is to link this one to, or 0 */
    bool has_no_tail_on_disk; /* and its last events matter most, so it is drained at each step */
    uint32_t block;
    uint64_t next_gauges, next_drain, seen_generation;
    uint64_t drained_at; /* when the keeper last wrote all that had been published */
    mp_relief relief;
    mp_protection protection;
    uint64_t next_parity; /* the length at which a group that failed is tried again */
    mp_gauges gauges;
    mp_cgroups *cgroups; /* the keeper's, or NULL */
    mp_cgroup_member cgroup;
    bool was_out_of_memory;
    mp_definer definer;
    mp_sampler *sampler; /* NULL until the first sample */

    mp_scanner *scanner; /* NULL until the first scan */
    uint64_t last_scan;  /* when it ended, or else when the watch began */
    uint32_t answering;  /* the process's latest request that the scan under way will satisfy */
    uint32_t sampled_request; /* the process's latest request for a scan that got a sample */
} mp_watch;

/* Takes over the capture's descriptor, and sets it to -1 in `files`. `funnel` is NULL unless the
 * capture is streamed. */
mp_watch *mp_watch_new(const mp_peer *process, mp_files *files, mp_drain_scratch *scratch,
                       mp_funnel *funnel);

/* Whether there is the address space for another. */
bool mp_watch_would_fit(void);

/* Frees memory. The next scan starts afresh. */
void mp_watch_drop_scanner(mp_watch *w);

/* Under a limit on address space only one tail is mapped whole, and of the others only the first
 * page. This maps all of this one, and may move it. The functions below do so themselves. */
bool mp_watch_map_whole_tail(mp_watch *w);

/* Frees it, and fills *result if that is not NULL. */
void mp_watch_free(mp_watch *w, mp_outcome *result);

/* Shows the process that its keeper is at work. */
void mp_watch_heartbeat(mp_watch *w, uint64_t now);

/* False if the thread that was being read has ended, and another has taken its place. */
bool mp_watch_read_gauges(mp_watch *w);

/* Does whatever is due. `urged`: the process has asked for it. */
void mp_watch_step(mp_watch *w, uint64_t now, uint64_t gauge_period, bool urged);

/* Whether the process has let the end of its window pass unnoticed. */
bool mp_watch_window_is_over(const mp_watch *w, uint64_t now);

/* Writes all that has been published. */
void mp_watch_drain(mp_watch *w);

/* Records an event that was measured from outside. False if there was no room. */
bool mp_watch_publish(mp_watch *w, mp_entry entry);

/* No less than the highest RSS of a process that has ended by itself. */
uint64_t mp_watch_peak_bound(const mp_watch *w);

/* Records a high-water mark of RSS that was learnt after the process died. */
void mp_watch_raise_peak(mp_watch *w, uint64_t rss);

/* The process has ended or begun another program. `ending` is what is known of that apart from the
 * process's own word. */
void mp_watch_finish(mp_watch *w, mp_ending ending);

#endif
