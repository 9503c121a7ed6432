/* Copies what cannot be read in place, a pipe or packed data, to the temporary file. */
#ifndef MP_LIBFMT_INPUT_SPOOL_H
#define MP_LIBFMT_INPUT_SPOOL_H

#include "libfmt/input/pool.h"

/* Recognises the file's wrapper or foreign format, and points it at the copy if one is made.
 * `sequential`: its descriptor can only be read from start to end. Returns 0 or an errno. */
int mp_spool_if_needed(mp_file_pool *files, mp_file *file, bool sequential);

/* Adds at least one byte to the pool's temporary file. Gives 0 or an errno. */
int mp_spool_append(mp_file_pool *files, const uint8_t *data, size_t size);

#endif
