/* Tells from its first bytes whether a run wrote a file, and which. Names prove nothing: a merge or
 * a dated copy may look like a worker's file. */
#ifndef MP_MPRUN_PROVENANCE_H
#define MP_MPRUN_PROVENANCE_H

#include <stdint.h>

typedef enum {
    FILE_ABSENT,
    FILE_FOREIGN,  /* anything but what follows, and a link to anything */
    FILE_EMPTY,    /* as a process leaves it that is killed at once */
    FILE_DERIVED,  /* a capture that a tool made: a merge, a repair or an import */
    FILE_RECORDED, /* a capture as the preload library or mprun wrote it */
} file_kind;

typedef struct {
    file_kind kind;
    /* Of a recorded file's first stream. 0 if that cannot be read. */
    uint64_t origin;
    uint32_t pid;
} provenance;

provenance provenance_of(const char *path);

#endif
