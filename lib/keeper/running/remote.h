/* Reads another process's memory. The process is never stopped, and a bad address only fails. */
#ifndef MP_KEEPER_RUNNING_REMOTE_H
#define MP_KEEPER_RUNNING_REMOTE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MP_REMOTE_PAGE = 4096, MP_REMOTE_PAGES = 32 };

/* The latest pages that were read. A system call costs more than copying one, and a stack's frames
 * lie side by side, as do a code object's parts. */
typedef struct {
    size_t fetched; /* since it was emptied */
    bool confirmed; /* the challenge was read back after them all */
    uint64_t starts[MP_REMOTE_PAGES];
    uint8_t pages[MP_REMOTE_PAGES][MP_REMOTE_PAGE];
} mp_remote_cache;

static inline void mp_remote_cache_empty(mp_remote_cache *cache)
{
    cache->fetched = 0;
    cache->confirmed = false;
}

typedef struct {
    uint32_t pid; /* of any of its threads that lives */
    int fd;       /* its /proc/PID/mem, if it has lent that; else -1 */

    /* A number that nobody could guess, which the keeper has just put in memory that they share. */
    uint64_t challenge, challenge_address;

    mp_remote_cache *cache; /* NULL if each read is to be fresh */
} mp_remote;

/* Whether the challenge can be read back, which shows that the reads so far were of the right
 * program. After an exec they could be of one with greater rights. If not, errno says why. */
bool mp_remote_is_genuine(const mp_remote *remote);

/* False, with errno, unless all of it was read. */
bool mp_remote_read(const mp_remote *remote, uint64_t address, void *buffer, size_t size);

/* 0 if it cannot be read. */
uint64_t mp_remote_word(const mp_remote *remote, uint64_t address);

#endif
