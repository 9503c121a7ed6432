/* A growing capture whose start is in a file, and whose rest waits in memory until the file may,
 * and can, take it. The file always ends after a whole record, unless a kill tears the last. */
#ifndef MP_KEEPER_RECORDER_SPOOL_H
#define MP_KEEPER_RECORDER_SPOOL_H

#include "lib/base/vector.h"

#include <mp/format.h>

typedef struct {
    int fd;        /* or -1; it stays the caller's */
    uint64_t room; /* the most that the file may hold */
    uint64_t stored;
    mp_buffer waiting;
    int error; /* of the latest write that was tried */
} mp_spool;

static inline uint64_t mp_spool_size(const mp_spool *spool)
{
    return spool->stored + spool->waiting.count;
}

/* It takes whole records, and fails only for want of memory. */
mp_sink mp_spool_sink(mp_spool *spool);

/* Moves as much to the file as fits. */
void mp_spool_store(mp_spool *spool);

/* Returns 0 or an errno. */
int mp_spool_read(const mp_spool *spool, void *buffer, size_t size, uint64_t offset);

#endif
