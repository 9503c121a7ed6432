/* What a loaded object's own headers say about it. */
#ifndef MP_UNWIND_IMAGE_H
#define MP_UNWIND_IMAGE_H

#include "capture/base/linkage.h"
#include "capture/stacks/native/cfi.h"

#include <limits.h>
#include <link.h>

enum { MP_MAX_BUILD_ID = 64, MP_MAX_NEEDED = 32 };

/* A loaded ELF object. It stays valid after the object is unloaded, until mp_modules_poll has
 * reported that. */
typedef struct mp_loaded_module {
    const char *path; /* absolute where that can be known */
    mp_object object;
    uintptr_t start, end;
    uint8_t build_id[MP_MAX_BUILD_ID];
    uint8_t build_id_size;
    bool is_python;  /* it holds a CPython */
    uint32_t serial; /* from 1; never reused in this process image */

    /* Hashes of its name and of those that it links, which can be read even after an unload. */
    uint32_t name_hash, needed[MP_MAX_NEEDED];
    _Atomic uint32_t dlsym_caller; /* the serial of the latest module to call dlsym on it */
} mp_loaded_module;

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
