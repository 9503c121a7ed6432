/* A tail as a file: making it and its pointer, finding it again, mapping it and removing it.
 * Safe inside malloc. */
#ifndef MP_SESSION_TAILS_H
#define MP_SESSION_TAILS_H

#include "lib/session/files.h"

/* A tail that has no file is listed among the process's mappings under this name and its id. */
#define MP_UNNAMED_TAIL "mp-tail-"

/* Creates and locks a tail, in the best place that works. If none does, tail_fd stays -1. */
void mp_files_create_tail(mp_files *files, size_t size);

/* Opens, for reading, the tail that mp_files_create_tail made for these names, and sets
 * private_path. -1 if there is none. */
int mp_files_find_tail(mp_files *files);

/* A descriptor for writing to the tail that `fd` reads, or -1. */
int mp_files_reopen_tail(const mp_files *files, int fd);

/* Maps the tail of this descriptor, or private memory for -1. */
mp_tail *mp_tail_map(int fd);

/* Maps a tail that another process made, and attaches the drain to it. False if it is no tail. */
bool mp_files_attach_tail(const mp_files *files, mp_drain *drain);

/* Removes the tail and its pointer, unless their names are other files' by now. */
void mp_files_remove_tail(const mp_files *files);

#endif
