/* Without a keeper, a parent finishes the captures of children that were killed, so that their
 * tails do not pile up. These are signal-safe. */
#ifndef MP_CAPTURE_CHILDREN_H
#define MP_CAPTURE_CHILDREN_H

#include <stdbool.h>
#include <sys/types.h>

/* This process is about to have a child. */
void mp_children_expect(void);

/* It has learnt that a child was killed by a signal, or has exited if that is 0. Needs a lane. */
void mp_children_note_end(pid_t pid, int signal);

/* Searches, now and then, for dead children that nobody has waited for. Needs a lane. */
void mp_children_check(bool is_last);

#endif
