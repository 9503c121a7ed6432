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

/* The last `parts` components of a path, or all of it. */
static inline const char *mp_path_end(const char *path, size_t parts)
{
    const char *at = path + strlen(path);
    while (at > path && (at[-1] != '/' || --parts))
        at--;
    return at;
}

/* How many components at their ends two paths have in common. */
static inline size_t mp_shared_path_end(const char *a, const char *b)
{
    for (size_t parts = 1;; parts++) {
        const char *end_a = mp_path_end(a, parts), *end_b = mp_path_end(b, parts);
        if (strcmp(end_a, end_b) != 0)
            return parts - 1;
        if (end_a == a || end_b == b)
            return parts;
    }
}

#endif
