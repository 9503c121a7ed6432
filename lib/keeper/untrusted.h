/* A profiled process may have fewer rights than mprun. It can name any path, and can change its
 * directories and its tail at any time, so mprun acts only on files that the process had open. */
#ifndef MP_KEEPER_UNTRUSTED_H
#define MP_KEEPER_UNTRUSTED_H

#include "lib/keeper/rights.h"
#include "lib/session/tails.h"

#include <sys/types.h>

/* The process at the other end of a connection, as the kernel names it. */
typedef struct {
    int socket;
    uint32_t pid;
    bool foreign; /* it is another user's */
    mp_rights rights;
} mp_peer;

bool mp_peer_identify(mp_peer *process, int socket);

/* A descriptor that is readable once the process has ended, or -1. */
int mp_peer_open_pid(const mp_peer *process);

/* Closes and forgets what the sender could not write to itself. */
void mp_files_keep_writable(mp_files *files);

/* Reading any other kind of file could hold the keeper up for good. */
bool mp_is_in_proc(int fd);

/* Opens the path only if it leads to that file: merely opening a device or a pipe has effects. */
int mp_open_if_same_file(const char *path, mp_file_identity identity, int flags);

/* As mp_files_remove_tail, even if a directory on the way is swapped meanwhile. */
void mp_remove_untrusted_tail(const mp_files *files);

/* Installs a SIGBUS handler, so that a mapped tail that is truncated reads as zeros, and so as
 * damaged. A SIGBUS that somebody
 * sent goes to `program`. */
void mp_catch_truncated_tails(pid_t program);

#endif
