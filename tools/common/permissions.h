/* Keeps a new file from being open to anyone who could not open the files that it is made from,
 * or the one that it replaces. Only regular files count as such sources. */
#ifndef MP_TOOLS_PERMISSIONS_H
#define MP_TOOLS_PERMISSIONS_H

#include <sys/types.h>

/* Gives the private file at `path` the widest mode that the umask and all sources allow. It takes
 * a source's group if it can, so that this group keeps its access. "-" is standard input. */
void permissions_inherit(int fd, const char *path, const char *const *sources, size_t count);

/* The bits of group and others that a file must lack if it is created in place of `path`. */
mode_t permissions_denied_by(const char *path);

#endif
