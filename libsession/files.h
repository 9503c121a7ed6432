/* A process's capture file and its tail: making them, writing to them and removing the tail.
 * Safe inside malloc. Functions that can fail return 0 or an errno. */
#ifndef MP_LIBSESSION_FILES_H
#define MP_LIBSESSION_FILES_H

#include "libfmt/tail/drain.h"
#include "libsession/naming.h"

#include <sys/types.h>

typedef struct {
    uint64_t device, inode;
} mp_file_identity;

/* A descriptor is -1, and a path empty, where there is no such thing. */
typedef struct {
    int fd, tail_fd;
    mp_file_identity identity, tail_identity;
    char path[PATH_MAX];
    char tail_path[PATH_MAX];    /* beside the capture; may be a link to the next */
    char private_path[PATH_MAX]; /* the tail, where it cannot be beside the capture */
} mp_files;

void mp_files_clear(mp_files *files);

/* Notes which files the descriptors are now. */
void mp_files_identify(mp_files *files);
bool mp_file_is(int fd, mp_file_identity identity);

/* Names the files for one attempt of mp_capture_name. */
bool mp_files_name(mp_files *files, const char *pinned, const mp_name_facts *facts,
                   unsigned attempt);

/* Creates the capture under the first free name from *attempt on. It never opens an old file. */
int mp_files_create_capture(mp_files *files, const char *pinned, const mp_name_facts *facts,
                            mode_t mode, unsigned *attempt);

/* Creates, preallocates and locks a tail, in the best place that works. If none does, tail_fd
 * stays -1. */
void mp_files_create_tail(mp_files *files, size_t size);

/* A descriptor for writing to the tail that `fd` reads, or -1. */
int mp_files_reopen_tail(const mp_files *files, int fd);

/* Maps a tail that another process made, and attaches the drain to it. False if it is no tail. */
bool mp_files_attach_tail(const mp_files *files, mp_drain *drain);

/* Removes only names that still lead to this tail. */
void mp_files_remove_tail(const mp_files *files);

/* EBADF if the descriptor is no longer this file, ENOENT if the file was deleted, and ERANGE if it
 * was truncated. */
int mp_files_write(const mp_files *files, const uint8_t *data, size_t size, uint64_t offset);
void mp_files_truncate(const mp_files *files, uint64_t size);

/* RLIMIT_FSIZE, or 0. A write past it would raise SIGXFSZ. */
uint64_t mp_file_size_limit(void);

#endif
