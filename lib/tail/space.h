/* Which parts of a tail have space on its file system.
 *
 * A tail is a sparse file. Touching a hole through a mapping raises SIGBUS when the disk is full,
 * on tmpfs even by reading. So the tail lists its holes, and each is reserved before it is touched.
 * The base is always there, and is enough to record and drain in small steps. So a reservation may
 * fail, and nobody ever waits for one.
 *
 * Trimming gives back what a quiet process no longer needs. It starts only while nobody is pinning
 * the tail. From then on its parts count as holes that cannot be reserved yet, so a trimmer that is
 * stopped or killed holds up nobody.
 *
 * All of it is safe inside malloc and in a signal handler. */
#ifndef MP_TAIL_SPACE_H
#define MP_TAIL_SPACE_H

#include "lib/tail/layout.h"

/* For a new file. Reserves the base, and lists the rest as holes. False if there is no space. */
bool mp_tail_reserve_base(mp_tail *tail);

/* The same in half the time, for a file whose pages are each one unit. */
bool mp_tail_write_base(int fd);

/* Around any use of logs and chunks, and of blocks that the caller has not borrowed. They nest. */
void mp_tail_pin(mp_tail *tail);
void mp_tail_unpin(mp_tail *tail);

/* How many of these bytes come before the first hole. */
size_t mp_tail_reserved_prefix(const mp_tail *tail, const void *part, size_t size);

static inline bool mp_tail_is_reserved(const mp_tail *tail, const void *part, size_t size)
{
    return mp_tail_reserved_prefix(tail, part, size) == size;
}

/* Returns 0, ENOSPC, or EBUSY if the part is being trimmed. It changes no byte of the part. */
int mp_tail_reserve(mp_tail *tail, const void *part, size_t size);

/* Reserves a block and keeps it from being trimmed, with the same results. `head` is how many
 * entries it has had, which a hole has forgotten. */
int mp_tail_borrow_block(mp_tail *tail, mp_block *block, uint64_t head);

/* The block can be trimmed once it has been drained. */
static inline void mp_tail_return_block(mp_block *block)
{
    atomic_store_explicit(&block->borrowed, false, memory_order_release);
}

/* The reserved bytes, without the parked entries. */
size_t mp_tail_reserved_size(const mp_tail *tail);

/* Gives back what is not needed in the state that `commit` names, whose chunk is written. It does
 * nothing if the tail is pinned or has moved on. A tail has one trimmer, which is also the only
 * writer of the keeper's blocks. */
void mp_tail_trim(mp_tail *tail, uint64_t commit, const mp_drain_state *state);

/* For a private copy, where holes are zeros: makes it a tail without any. */
void mp_tail_fill_holes(mp_tail *copy, const mp_drain_state *state);

#endif
