/* One buffer that slides over the inputs, so that reading forward reads each byte once. */
#ifndef MP_LIBFMT_INPUT_WINDOW_H
#define MP_LIBFMT_INPUT_WINDOW_H

#include "libfmt/input_file.h"

/* Large enough to make few system calls, small enough to stay in the cache. */
enum { MP_READ_AHEAD = 128 << 10 };

/* Starts zeroed. */
typedef struct {
    const mp_file *file;
    uint64_t offset;
    mp_buffer bytes;
} mp_read_window;

/* Points at `size` bytes of the file, until the next call. If it must read, it reads `ahead` more.
 * Returns 0 or an errno. */
int mp_window_view(mp_file_pool *files, mp_read_window *window, const mp_file *file,
                   uint64_t offset, size_t size, size_t ahead, const uint8_t **view);

#endif
