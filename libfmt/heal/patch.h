/* Changes to the bytes of an input, and the file that they make of it. The input is never written.
 * Functions that return an int give 0 or an errno. */
#ifndef MP_LIBFMT_HEAL_PATCH_H
#define MP_LIBFMT_HEAL_PATCH_H

#include "libfmt/input/pool.h"

typedef struct {
    uint64_t from, to; /* the bytes that are replaced */
    uint64_t kept_at, size;
    uint64_t start; /* of the new bytes in the patched file */
    uint64_t order;
    bool spooled;
} mp_patch_edit;

/* Starts zeroed but for `files`. It must not move once it is applied. */
typedef struct mp_patch {
    mp_file_pool *files;
    MP_VECTOR(mp_patch_edit) edits;
    mp_buffer bytes; /* of the edits, until they are so many that the pool's spool takes them */
    mp_file below;
    struct mp_patch *earlier; /* the patch that made `below`, or NULL */
} mp_patch;

/* Edits do not overlap. They stand in order of `rank`, and then of these calls. */
int mp_patch_replace(mp_patch *patch, uint32_t rank, uint64_t from, uint64_t to,
                     const uint8_t *bytes, size_t size);

/* Moves the file into the patch, and makes it read as patched. */
void mp_patch_apply(mp_patch *patch, mp_file *file);

/* Frees a patch from the pool's allocator, with the earlier ones. Takes NULL. */
void mp_patch_free(mp_patch *patch);

#endif
