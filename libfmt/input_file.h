/* Opens inputs, whether files, pipes or packed data. Functions give 0 or an errno. */
#ifndef MP_LIBFMT_INPUT_FILE_H
#define MP_LIBFMT_INPUT_FILE_H

#include "libfmt/input/pool.h"

/* Each fills a zeroed file that will not move. `path` must outlive it. */
int mp_file_open_path(mp_file_pool *files, mp_file *file, const char *path);
int mp_file_open_fd(mp_file_pool *files, mp_file *file, int fd);
int mp_file_open_source(mp_file_pool *files, mp_file *file, const mp_source *source);

/* Looks at the path that the file was opened from, and takes the new size if it has grown. ESTALE
 * if it has to be opened again: it is another file, or shorter, or packed and of another size. */
int mp_file_grow(mp_file *file, const char *path);

/* Gives the file another address, with any descriptor that it has open. */
void mp_file_move(mp_file_pool *files, const mp_file *file, mp_file *to);

/* Leaves the file zeroed. */
void mp_file_close(mp_file_pool *files, mp_file *file);

#endif
