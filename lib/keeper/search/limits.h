/* What a searcher or the follower may cost. Each is a process of its own, and keeps to a limit by
 * ending. */
#ifndef MP_KEEPER_SEARCH_LIMITS_H
#define MP_KEEPER_SEARCH_LIMITS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Of processor time, for a search that nobody asked for. */
enum { MP_SEARCH_MOST_NS = 500000000 };

/* Whether such a search is worth starting. `events` are those to replay, and `bytes` the process's
 * anonymous memory. */
bool mp_search_looks_cheap(uint64_t events, uint64_t bytes);

/* Whether a fork of a process is likely to take no longer. It cannot be broken off. */
bool mp_search_can_fork_within(uint32_t proc_id, uint64_t nanoseconds);

/* The bytes that such a search may take, beside a program with this peak RSS. */
uint64_t mp_search_most_memory(uint64_t program_peak);

/* Makes this process the first to be killed for memory, and has it watch the control group of
 * another, or with 0 its own. */
void mp_memory_give_way(uint32_t proc_id);

/* After that: whether the machine or the group has little left, well before a searcher must end. */
bool mp_memory_is_getting_short(void);

/* Ends this process when the machine or the program's control group is about to run out of memory.
 * Unless `forced`, it also ends once it has used MP_SEARCH_MOST_NS, or too much memory beside a
 * program whose peak RSS is given. First it leaves an MP_SKIPPED_* in *reason, and calls
 * `before_end` from a signal handler. */
void mp_search_limit_cost(uint32_t proc_id, bool forced, uint64_t program_peak,
                          _Atomic uint32_t *reason, void (*before_end)(void));

/* Puts those checks off, for steps that must not be left half done. */
void mp_search_suspend_limits(bool suspended);

/* Has the kernel kill this process at this monotonic time, even if it is stopped. 0 lifts that. */
void mp_search_limit_time(uint64_t deadline);

#endif
