/* Makes a process hold still, so that its memory and its capture are of one moment.
 *
 * Its threads are stopped by ptrace, or else by the one that waits for the search. A process that
 * is to run on is then forked, and released while the copy is read. Where that cannot be, it is
 * read in place, and the searcher is killed when the pause has lasted as long as it may.
 *
 * Once a process has run its exit handlers, what its other threads use may be destroyed. They would
 * have ended within microseconds, so they are stopped at once, and not let go if that can be. */
#ifndef MP_KEEPER_SEARCH_FREEZE_H
#define MP_KEEPER_SEARCH_FREEZE_H

#include "lib/keeper/search/job.h"
#include "lib/keeper/search/space.h"
#include "lib/keeper/search/threads.h"

/* Zero at first, but for `job`. */
typedef struct {
    const mp_search_job *job;
    mp_search_facts facts;
    mp_address_space space;
    mp_search_ranges own; /* the profiler's memory */
    mp_thread_list threads;
    uint32_t copy;    /* the process whose memory is read, in /proc */
    uint32_t asker;   /* the thread that waits and does what it is asked, in /proc; or 0 */
    bool is_resizing; /* a thread has moved a block to where the capture knows of none yet */
    bool released;
    mp_tracees tracees;
    uint64_t start, deadline; /* of the pause */
} mp_frozen_process;

/* Stops the threads and lists the mappings. Returns 0 or an MP_SKIPPED_*, as the next does. */
unsigned mp_freeze_stop(mp_frozen_process *p);

/* Releases a process that is to run on, if a copy can be read in its place. */
unsigned mp_freeze_swap_for_copy(mp_frozen_process *p);

/* False if the asker had gone on already, so that memory may have changed under the search. */
bool mp_freeze_release(mp_frozen_process *p);

/* Reads a flag of the preload library's. */
bool mp_freeze_flag_at(const mp_frozen_process *p, uint64_t address);

/* Keeps the threads of a process that is ending stopped until it has, or needs them. Its asker must
 * be free to go on. Safe in a signal handler. */
void mp_freeze_await_exit(const mp_frozen_process *p);

/* Releases the process too, with all its threads. */
void mp_freeze_end(mp_frozen_process *p);

#endif
