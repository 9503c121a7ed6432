/* Random access to the bytes of inputs, with few descriptors however many inputs there are.
 * Functions that return an int give 0 or an errno; ESTALE means that the input has changed. */
#ifndef MP_LIBFMT_INPUT_POOL_H
#define MP_LIBFMT_INPUT_POOL_H

#include "lib/base/vector.h"
#include "libfmt/evidence.h"

#include <sys/stat.h>

enum { MP_OPEN_PATHS = 16 };

/* The bytes are in a source, in a path, or else in a descriptor that is not ours to close. */
typedef struct {
    mp_source source;
    const char *path;
    dev_t device;
    ino_t inode;
    int fd;
    uint64_t base, size;
    uint64_t size_on_disk; /* of a path; if it is packed, `size` is that of the unpacked copy */
    mp_wrapper wrapper;
    mp_status wrapper_status;
    mp_foreign foreign;
} mp_file;

/* What the files of one reader share. Starts zeroed but for the allocator. */
typedef struct {
    const mp_allocator *allocator;
    struct {
        const mp_file *file;
        int fd;
    } open[MP_OPEN_PATHS];
    size_t next_open;
    bool takes_foreign; /* copy and unpack other formats too, and recognise none */
    bool has_spool;
    int spool; /* one temporary file holds every pipe and unpacked input */
    uint64_t spool_size;
    size_t patched_bytes; /* that healing holds in memory */
} mp_file_pool;

int mp_file_read(mp_file_pool *files, const mp_file *file, void *buffer, size_t size,
                 uint64_t offset);
void mp_pool_close_paths(mp_file_pool *files); /* reading opens them again */
void mp_file_pool_close(mp_file_pool *files);

/* Frees the place of the path that was opened longest ago, and gives it. */
size_t mp_pool_make_room(mp_file_pool *files);
int mp_pool_open(const char *path, int flags, int *fd, struct stat *facts);
void mp_pool_keep(mp_file_pool *files, size_t place, const mp_file *file, int fd);

#endif
