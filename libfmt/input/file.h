/* Random access to the bytes of inputs, with few descriptors however many inputs there are.
 * Functions that return an int give 0 or an errno; ESTALE means that the input has changed. */
#ifndef MP_LIBFMT_INPUT_FILE_H
#define MP_LIBFMT_INPUT_FILE_H

#include "lib/base/vector.h"
#include "libfmt/evidence.h"

#include <sys/types.h>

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
} mp_file_pool;

/* Each fills a zeroed file that will not move. `path` must outlive it. */
int mp_file_open_path(mp_file_pool *files, mp_file *file, const char *path);
int mp_file_open_fd(mp_file_pool *files, mp_file *file, int fd);
int mp_file_open_source(mp_file_pool *files, mp_file *file, const mp_source *source);

/* Looks at the path that the file was opened from, and takes the new size if it has grown. ESTALE
 * if it has to be opened again: it is another file, or shorter, or packed and of another size. */
int mp_file_grow(mp_file *file, const char *path);

/* Leaves the file zeroed. */
void mp_file_close(mp_file_pool *files, mp_file *file);

int mp_file_read(mp_file_pool *files, const mp_file *file, void *buffer, size_t size,
                 uint64_t offset);
void mp_file_pool_close(mp_file_pool *files);

#endif
