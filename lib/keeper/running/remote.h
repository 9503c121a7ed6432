/* Reads another process's memory. The process is never stopped, and a bad address only fails. */
#ifndef MP_KEEPER_RUNNING_REMOTE_H
#define MP_KEEPER_RUNNING_REMOTE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint32_t pid; /* of any of its threads that lives */
    int fd;       /* its /proc/PID/mem, if it has lent that; else -1 */

    /* A number that nobody could guess, which the keeper has just put in memory that they share. */
    uint64_t challenge, challenge_address;
} mp_remote;

/* Whether the challenge can be read back, which shows that the reads so far were of the right
 * program. After an exec they could be of one with greater rights. If not, errno says why. */
bool mp_remote_is_genuine(const mp_remote *remote);

/* False, with errno, unless all of it was read. */
bool mp_remote_read(const mp_remote *remote, uint64_t address, void *buffer, size_t size);

/* 0 if it cannot be read. */
uint64_t mp_remote_word(const mp_remote *remote, uint64_t address);

#endif
