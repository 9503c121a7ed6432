/* The keeper does, from outside, what would otherwise take a thread in each profiled process: it
 * drains tails, reads RSS, and finishes the files of processes that have ended. */
#ifndef MP_KEEPER_KEEPER_H
#define MP_KEEPER_KEEPER_H

#include "lib/keeper/hearing.h"

/* Begins a run. mp_keeper_close must follow. */
void mp_keeper_init(mp_keeper *k, mp_keeper_hooks hooks);

/* Starts listening, and fills in the run. `stream_fd` is -1 unless the capture is streamed. */
bool mp_keeper_open(mp_keeper *k, const mp_settings *settings, int stream_fd);

/* Call once the program has inherited this process's limits and signal handlers. Raises the limits,
 * and installs the SIGBUS handler of untrusted.h. */
void mp_keeper_program_started(pid_t program);

/* Waits for something to do, for at most `most_ms`, and does it. It also wakes for `other_fd`,
 * which may be -1. The first process is finished only after mp_keeper_program_ended. */
void mp_keeper_step(mp_keeper *k, int other_fd, int most_ms);

/* Whether any search is under way, or waiting for its turn. */
bool mp_keeper_is_searching(const mp_keeper *k);

/* With what wait4 gave: `highest_rss` is in bytes. */
void mp_keeper_program_ended(mp_keeper *k, int status, uint64_t highest_rss);

/* True for the first process of a container, which nothing outlives. */
bool mp_keeper_is_init(void);

/* For such a one: kills the recorded processes, while it can still finish their files. */
void mp_keeper_kill_the_rest(mp_keeper *k);

/* Whether any process of the run is still alive. Only once the program has ended. */
bool mp_keeper_is_needed(mp_keeper *k);

/* A forked copy of this keeper goes on with its work. */
void mp_keeper_hand_over(mp_keeper *k);

/* No keeper can stay, because of `error`. Processes with files are left to finish them, and the
 * streams of the others end with that error. */
void mp_keeper_give_up(mp_keeper *k, int error);

/* Lets go of the processes, leaving their files as they are, and waits until the closed ones are no
 * longer being written. The outcomes stay. */
void mp_keeper_let_go(mp_keeper *k);

/* These finish the output, after mp_keeper_let_go and in this order. */

/* For a streamed capture. Returns 0 or an errno, which is EINTR if its reader has stalled. */
int mp_keeper_seal_pipe(mp_keeper *k);
void mp_keeper_store_rosters(mp_keeper *k);

/* For a detached keeper, last of all. The files that mprun finished, the first `earlier_outcomes`,
 * say that the run goes on; this adds to one of them that it is over. */
void mp_keeper_store_end_of_run(mp_keeper *k, size_t earlier_outcomes);

/* Call for each outcome in turn. Returns what a check of the file's hashes found. */
mp_error mp_keeper_embed_symbols(mp_keeper *k, size_t index);

void mp_keeper_close(mp_keeper *k);

#endif
