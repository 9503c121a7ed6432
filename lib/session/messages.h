/* What a profiled process says to the keeper, mprun. Each message is its own connection, so the
 * process keeps no descriptor and learns at once if the keeper is gone. Safe inside malloc. */
#ifndef MP_SESSION_MESSAGES_H
#define MP_SESSION_MESSAGES_H

#include "lib/session/files.h"
#include "lib/session/run.h"

#include <sys/socket.h>
#include <sys/un.h>

typedef enum {
    MP_MESSAGE_WATCH = 1, /* here are my files: drain them, and finish them when I end */
    MP_MESSAGE_CREATE,    /* I may not create files; answered by a message with them */
    MP_MESSAGE_LOOK,      /* look at my tail now */
    MP_MESSAGE_NOTE,      /* tell the user this; it arrives as the first path */
    MP_MESSAGE_OMISSION,  /* the same, and store it: a program is not recorded */
    MP_MESSAGE_FAILED,    /* I am not being recorded */
    MP_MESSAGE_USER,      /* I am about to act as this user */
    MP_MESSAGE_STARTING,  /* stay for this pid, or for me if it is 0: a program is being loaded */
    MP_MESSAGE_LOADED,    /* the run has begun, so remove the files that it replaces */
    MP_MESSAGE_RESUMED,   /* I had failed, but now I am recorded, after a gap */
    MP_MESSAGE_SEARCH, /* from anybody: search the process whose tail's inode is the first path */
    MP_MESSAGE_MEMORY  /* read my memory through this, the first descriptor */
} mp_message_kind;

typedef struct {
    uint64_t password;
    uint32_t kind;
    uint32_t value; /* WATCH: the stream's mp_link; CREATE: the rank plus 1; FAILED: an errno */
} mp_message;

/* The keeper has two sockets. An abstract one is out of reach in another network namespace, and one
 * with a name under another root. */
typedef enum { MP_ADDRESS_ABSTRACT, MP_ADDRESS_NAMED, MP_ADDRESS_KINDS } mp_address_kind;

socklen_t mp_keeper_address(const mp_run *run, mp_address_kind kind, struct sockaddr_un *address);

/* `files` may be NULL. Its descriptors and paths travel with the message. Neither call waits. */
bool mp_message_send(int socket, const mp_message *message, const mp_files *files);
bool mp_message_receive(int socket, mp_message *message, mp_files *files);

/* False, with errno, if there is no keeper to hear it. While the queue is full and the keeper is
 * at work, these wait a few seconds for room. */
bool mp_tell_keeper(const mp_run *run, mp_message_kind kind, uint32_t value, const mp_files *files);
void mp_tell_keeper_note(const mp_run *run, const char *text);
void mp_tell_keeper_omission(const mp_run *run, const char *text);

/* Has this process counted as not recorded, even if no message gets through. */
void mp_tell_keeper_failure(const mp_run *run, int error);

/* Waits a short while for the keeper to remove the files that this run replaces. */
void mp_await_replacement(const mp_run *run);

/* Waits a short while for the keeper to create the files, under the first free name from that
 * attempt on. The number travels as the first path. */
bool mp_ask_for_files(const mp_run *run, uint32_t rank_plus_one, unsigned attempt, mp_files *files);

#endif
