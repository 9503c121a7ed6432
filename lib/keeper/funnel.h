/* Joins the streams of all processes into one capture on a pipe. */
#ifndef MP_KEEPER_FUNNEL_H
#define MP_KEEPER_FUNNEL_H

#include "lib/keeper/rights.h"

#include <mp/format.h>

typedef struct funnel funnel;

/* While the reader is slow, `waiting` is called a few times a second. */
funnel *funnel_new(int fd, void (*waiting)(void *context), void *context);

/* Takes a chunk as it would stand in a process's own file. With no file to find, a program
 * cannot know which stream ended with its exec, so that link is added here: `before_exec` is the
 * stream's id, or 0. Returns 0 or an errno. */
int funnel_chunk(funnel *f, const uint8_t *chunk, size_t size, uint64_t before_exec);

/* Symbols are looked up with no more rights than these. */
void funnel_lower_rights(funnel *f, rights seen);
rights funnel_rights(const funnel *f);

/* Adds records of the file, which go by the streams' headers and definitions. */
struct addition;
void funnel_append(funnel *f, const struct addition *more);

/* Seals the capture and frees the funnel. Returns the first errno that it ever met,
 * which is EINTR if mprun was interrupted while the reader was stalled. */
int funnel_finish(funnel *f);

/* Frees it without writing. */
void funnel_abandon(funnel *f);

#endif
