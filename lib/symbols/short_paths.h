/* Finds how much of a source file's path tells it from the others. A zeroed set is empty. Paths
 * must outlive it, and equal ones must have equal pointers. */
#ifndef MP_SYMBOLS_SHORT_PATHS_H
#define MP_SYMBOLS_SHORT_PATHS_H

#include "lib/symbols/store.h"

typedef struct {
    const char *path;
    uint32_t next; /* another with this base name, or 0 */
    bool retired;
} mp_namesake;

typedef struct {
    MP_VECTOR(mp_namesake) files;
    mp_map firsts; /* by the hash of the base name */
} mp_short_paths;

void mp_short_paths_add(mp_store *store, mp_short_paths *paths, const char *path);
void mp_short_paths_clear(mp_store *store, mp_short_paths *paths);

/* Other paths need no longer differ from this one. */
void mp_short_paths_retire(mp_short_paths *paths, const char *path);

/* An end of the path. For a Python library it starts at the package. */
const char *mp_short_path(const mp_short_paths *paths, const char *path);

#endif
