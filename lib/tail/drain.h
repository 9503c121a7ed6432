/* Moves what a tail holds into the capture, one chunk at a time.
 *
 * A step is a transaction: it builds the next chunk and state in a slot of its own party, commits
 * them with one compare-and-swap, and only then appends. Whoever steps next first finishes that
 * append, with the same bytes at the same offset. So the two parties share no lock, and either may
 * be killed or stopped at any instruction without losing an event or holding up the other.
 *
 * One thread of each party may use a tail at a time. Nothing here allocates, and the only
 * system calls are those of the output and of space.h. */
#ifndef MP_TAIL_DRAIN_H
#define MP_TAIL_DRAIN_H

#include "lib/tail/drain_types.h"

typedef enum {
    MP_DRAIN_DONE,    /* the file holds all that was asked for */
    MP_DRAIN_MORE,    /* step again */
    MP_DRAIN_BLOCKED, /* the output said EAGAIN */
    MP_DRAIN_ENDED,   /* the stream is over, and nothing more can be written */
    MP_DRAIN_BROKEN   /* the tail is damaged */
} mp_drain_result;

/* Checks and copies the constants. The caller has set the members down to `recovering`. */
bool mp_drain_attach(mp_drain *drain);
bool mp_tail_constants_sound(const mp_tail_constants *constants);

/* Makes a zeroed tail usable, and stages its first chunk. The caller has set the header and the
 * constants, apart from the signature, version, size and hashes. `segment` is NULL for a new
 * file, else the state in which the previous stream left it. */
void mp_drain_start(mp_drain *drain, const mp_segment *segment, uint64_t start_nanoseconds);

/* Brings drain->state up to date. False if the tail is damaged. */
bool mp_drain_refresh(mp_drain *drain);

mp_drain_result mp_drain_step(mp_drain *drain, const mp_drain_goal *goal);

/* Steps until the result is not MP_DRAIN_MORE. */
mp_drain_result mp_drain_run(mp_drain *drain, const mp_drain_goal *goal);

/* Appends whole records of the file, of at most MP_INSERTION_MAX bytes and three in number, between
 * two of the stream's. False if that was not done: the stream has ended, there is no room, or the
 * other party came first. */
enum { MP_INSERTION_MAX = MP_CHUNK_SIZE - 3 * MP_INDEX_RECORD_MAX };
bool mp_drain_insert(mp_drain *drain, const uint8_t *records, size_t size);

/* For the tail's one trimmer to call now and then, after draining. True if it has just found that
 * the process records little. The tail then gives back the space that it needed while busy. */
bool mp_drain_trim_if_quiet(mp_drain *drain);

/* How the host last expected to end; MP_END_UNKNOWN if it did not. */
mp_ending mp_tail_expected_ending(const mp_tail *tail);
void mp_tail_expect_ending(mp_tail *tail, mp_end_reason reason, uint32_t code);

#endif
