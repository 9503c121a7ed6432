/* What a loaded object's own headers say about it. */
#ifndef MP_UNWIND_IMAGE_H
#define MP_UNWIND_IMAGE_H

#include "capture/stacks/native/cfi.h"
#include "capture/stacks/native/unwind.h"

#include <limits.h>
#include <link.h>

typedef struct {
    mp_loaded_module module;
    uintptr_t code_start, code_end;
    mp_cfi_tables tables; /* empty if it has none */
    char path[PATH_MAX];
} mp_image;

/* Fills in all but the serial. The object must stay mapped meanwhile. If its headers are not in
 * memory, it is described by its dynamic section alone. */
void mp_image_describe(mp_image *image, const struct link_map *map);

#endif
