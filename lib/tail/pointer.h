/* FILE.tail is a small file that names the tail, which has a hidden name. A process dies of SIGBUS
 * when a file that it maps is truncated, and nothing stops root from truncating FILE*. */
#ifndef MP_TAIL_POINTER_H
#define MP_TAIL_POINTER_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "libfmt/record.h"

#define MP_TAIL_SUFFIX ".tail"

/* A tail is beside its pointer, in /dev/shm or in /tmp. */
enum { MP_TAIL_PLACES = 3 };

/* For the pointer "DIR/NAME.tail", gives "PLACE/.NAME.ID.tail". False if that is too long. */
bool mp_tail_name(char out[PATH_MAX], const char *pointer, unsigned place, uint64_t id);

/* The reverse, for a name without its place: gives the ID, and how long NAME is. Else 0. */
uint64_t mp_tail_parse_name(const char *name, size_t *stem);

/* These and the above are safe inside malloc. */
bool mp_pointer_write(int fd, const char *tail_path);
bool mp_pointer_read(int fd, char tail_path[PATH_MAX]);

/* The file that a path leads to: the tail that it points to, or else the file itself, since the
 * first release kept the tail there. A copy of the tail beside the pointer comes first. */
void mp_pointer_follow(const char *path, char tail_path[PATH_MAX]);

/* The same, but for a pointer that was emptied, it looks for the latest tail of that name. */
void mp_tail_find(const char *path, char tail_path[PATH_MAX]);

#endif
