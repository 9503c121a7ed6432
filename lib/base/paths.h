/* File paths as text. */
#ifndef MP_BASE_PATHS_H
#define MP_BASE_PATHS_H

#include <string.h>

/* What follows the last slash. */
static inline const char *mp_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

#endif
