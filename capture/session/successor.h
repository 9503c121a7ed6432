/* The program that this process is about to run, in its own place or in a child's.
 * Safe in a signal handler and in a child of vfork. Nothing here changes errno. */
#ifndef MP_CAPTURE_SUCCESSOR_H
#define MP_CAPTURE_SUCCESSOR_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

/* A path for what execveat would run; fexecve's `name` is empty. It may lie in `room`. */
const char *mp_successor_path(char room[PATH_MAX], int fd, const char *name);

/* A process that is loading a program shows the keeper no sign of life, so the keeper is asked to
 * stay for it. Pid 0 is this process. */
void mp_successor_announce(pid_t pid);

/* Bits that say how a program is started. */
typedef unsigned mp_succession;
enum { MP_BY_SEARCH = 1, MP_IN_CHILD = 2 };

/* Leaves a note if the program will not be recorded. Returns 0, or if this library would harm the
 * program, the room that mp_environment_without_library needs. */
size_t mp_successor_examine(const char *name, mp_succession how, char *const *environment);

char *const *mp_environment_without_library(void *room, char *const *environment);

/* Makes the variable `environment` fit for the program. It lasts until the caller returns. */
#define MP_PREPARE_SUCCESSOR(name, how, environment)                                             \
    do {                                                                                         \
        size_t room = mp_successor_examine(name, how, environment);                              \
        if (room)                                                                                \
            (environment) = mp_environment_without_library(__builtin_alloca(room), environment); \
    } while (0)

#endif
