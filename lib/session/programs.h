/* Whether a program will take the preload library, judged from its file before it runs.
 * Safe in a signal handler and in a child of vfork. errno may change. */
#ifndef MP_SESSION_PROGRAMS_H
#define MP_SESSION_PROGRAMS_H

#include <limits.h>
#include <stdbool.h>

#define MP_LIBRARY_NAME "libmpcapture.so"

typedef enum {
    MP_OBSTACLE_NONE, /* also if that cannot be told */
    MP_OBSTACLE_STATIC,
    MP_OBSTACLE_SETUID,
    MP_OBSTACLE_CAPABILITIES,
    MP_OBSTACLE_ENVIRONMENT,
    MP_OBSTACLE_RUN,
    /* From here on, the program's loader would complain of the library, or fail. */
    MP_OBSTACLE_32_BIT,
    MP_OBSTACLE_PROCESSOR,
    MP_OBSTACLE_LIBC,
    MP_OBSTACLE_LIBRARY
} mp_obstacle;

static inline bool mp_obstacle_forbids_preload(mp_obstacle obstacle)
{
    return obstacle >= MP_OBSTACLE_32_BIT;
}

/* Finds the file that execve would run, or with `searching`, execvp. False if there is none. */
bool mp_program_find(char path[PATH_MAX], const char *name, bool searching);

/* The path of a script is replaced by its interpreter's. */
mp_obstacle mp_program_obstacle(char path[PATH_MAX]);

/* The words that follow the program's path in a message. */
enum { MP_OBSTACLE_TEXT_MAX = 160 };
const char *mp_obstacle_text(mp_obstacle obstacle);

#endif
