/* Input from memory, and output into it. glibc's open_memstream may lose bytes, or all of them,
 * without an error. */
#ifndef MP_LIBFMT_MEMORY_FILE_H
#define MP_LIBFMT_MEMORY_FILE_H

#include "lib/base/vector.h"

#include <mp/format.h>
#include <stdio.h>

/* Reads bytes that outlive it. */
mp_source mp_memory_source(const void *bytes, size_t size);

/* Appends to a buffer, whose items the caller frees. */
mp_sink mp_memory_sink(mp_buffer *buffer);

/* The same as a stream. NULL if there is no memory. */
FILE *mp_memory_file_open(mp_buffer *buffer);

/* Takes NULL too. False unless the buffer has all that was written. */
bool mp_memory_file_close(FILE *file);

#endif
