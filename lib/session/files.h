/* A process's files, and making and writing its capture. tails.h has the rest.
 * Safe inside malloc. Functions that can fail return 0 or an errno. */
#ifndef MP_SESSION_FILES_H
#define MP_SESSION_FILES_H

#include "lib/session/naming.h"
#include "lib/tail/drain.h"

#include <sys/types.h>

typedef struct {
    uint64_t device, inode;
} mp_file_identity;

/* A descriptor is -1, and a path empty, where there is no such thing. */
typedef struct {
    int fd, tail_fd;
    mp_file_identity identity, tail_identity;
    uint64_t tail_id; /* in the tail's name: the same after an exec, and higher in a later run */
    char path[PATH_MAX];
    char tail_path[PATH_MAX];    /* FILE.tail, which points to the next */
    char private_path[PATH_MAX]; /* the tail itself */
} mp_files;

void mp_files_clear(mp_files *files);

/* Notes which files the descriptors are now. */
void mp_files_identify(mp_files *files);
mp_file_identity mp_file_identity_of(int fd);
bool mp_file_is(int fd, mp_file_identity identity);

/* Names the files for one attempt of mp_capture_name. */
bool mp_files_name(mp_files *files, const char *pinned, const mp_name_facts *facts,
                   unsigned attempt);

/* Creates the capture under the first free name from *attempt on. It never opens an old file. */
int mp_files_create_capture(mp_files *files, const char *pinned, const mp_name_facts *facts,
                            mode_t mode, unsigned *attempt);

/* EBADF if the descriptor is no longer this file, ENOENT if the file was deleted, and ERANGE if it
 * was truncated. */
int mp_files_write(const mp_files *files, const uint8_t *data, size_t size, uint64_t offset);
void mp_files_truncate(const mp_files *files, uint64_t size);

/* RLIMIT_FSIZE, or 0. A write past it would raise SIGXFSZ. */
uint64_t mp_file_size_limit(void);

#endif
