/* Joins the streams of all processes into one capture on a pipe. */
#ifndef MP_KEEPER_FUNNEL_H
#define MP_KEEPER_FUNNEL_H

#include "lib/keeper/append.h"
#include "lib/keeper/recorder/brake.h"

#include <mp/format.h>

typedef struct mp_funnel mp_funnel;

/* While the reader is slow, `waiting` is called a few times a second. It returns true once the
 * user has asked for an end, and then a reader that has stalled is given up on. Without
 * `will_append` it keeps nothing of what has passed, and mp_funnel_append is not for it. */
mp_funnel *mp_funnel_new(int fd, unsigned parity, bool will_append, bool (*waiting)(void *context),
                         void *context);

/* From now on each record waits as long as the brake says. Takes NULL. */
void mp_funnel_obey(mp_funnel *f, const mp_brake *brake);

/* Takes a chunk as it would stand in a process's own file. With no file to find, a program
 * cannot know which stream ended with its exec, so that link is added here: `before_exec` is the
 * stream's id, or 0. Returns 0 or an errno. */
int mp_funnel_chunk(mp_funnel *f, const uint8_t *chunk, size_t size, uint64_t before_exec);

/* A descriptor of all that has been written, for a search to replay. -1 once that is much. */
int mp_funnel_copy(const mp_funnel *f);

/* Symbols are looked up with no more rights than these. */
void mp_funnel_lower_rights(mp_funnel *f, mp_rights seen);
mp_rights mp_funnel_rights(const mp_funnel *f);

/* Adds records that belong to no stream. The addition sees all of the capture but its events. */
void mp_funnel_append(mp_funnel *f, const mp_addition *more);

/* Seals the capture and frees the funnel. Returns the first errno that it ever met,
 * which is EINTR if mprun was interrupted while the reader was stalled. */
int mp_funnel_finish(mp_funnel *f);

/* Frees it without writing. */
void mp_funnel_abandon(mp_funnel *f);

#endif
