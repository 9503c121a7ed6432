/* Tells from a program's file what a capture of it misses. */
#ifndef MP_KEEPER_EXAMINE_H
#define MP_KEEPER_EXAMINE_H

#include "lib/session/programs.h"

enum { EXAMINE_TEXT_MAX = 2 * PATH_MAX + 32 + MP_OBSTACLE_TEXT_MAX };

/* Whether the command can be recorded. If not, `text` says why. */
mp_obstacle mp_examine_command(const char *command, char text[EXAMINE_TEXT_MAX]);

/* A note on the allocator that is built into a program, or NULL. Each path is read once, and the
 * text lasts. */
const char *mp_examine_allocator(const char *path);

#endif
