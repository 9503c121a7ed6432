/* One page of the keeper's that each process of the run maps as it starts, and that forks inherit.
 * The mapping holds a lock, so the keeper knows to stay for a process that has not said a word yet.
 * It also needs no descriptor and no system call, so it works where messages do not.
 * Safe inside malloc. */
#ifndef MP_SESSION_PRESENCE_H
#define MP_SESSION_PRESENCE_H

#include "lib/session/run.h"

#include <stdatomic.h>

enum { MP_PRESENCE_STARTERS = 16 };

typedef struct {
    _Atomic uint64_t heartbeat; /* when the keeper was last at work, on CLOCK_MONOTONIC */
    _Atomic uint32_t replacing; /* the files of an earlier run are yet to be removed */
    _Atomic uint32_t unwatched; /* 1 once a process writes a file that the keeper is not told of */
    _Atomic uint32_t failures;  /* processes that are not recorded, and could not say so */
    _Atomic uint32_t error;     /* the errno of one of them */
    _Atomic uint32_t short_searches; /* how many short processes have wanted a search */
    _Atomic uint32_t refusing;       /* 1 once the keeper takes no more messages */
    uint64_t pid_namespace;          /* the keeper's, or 0 */
    _Atomic uint32_t starters[MP_PRESENCE_STARTERS]; /* pids that the keeper is yet to take, or 0 */
} mp_presence;

/* NULL if this process could not map it. */
extern __attribute__((visibility("hidden"))) mp_presence *mp_presence_page;

/* For the keeper. Returns the page's descriptor, or -1. */
int mp_presence_create(void);
bool mp_presence_is_held(int fd);
void mp_presence_beat(uint64_t now);

/* Whether a program that started in this process now could map the page. It takes the keeper's
 * /proc, user and user namespace. */
bool mp_presence_is_in_sight(const mp_run *run);

void mp_presence_show(const mp_run *run);

/* These two spare a short process a message, and the keeper its waking. False if the page cannot
 * stand in for one. The first tells that the keeper is there, and will see what the tail holds by
 * now. The second is MP_MESSAGE_STARTING. */
bool mp_presence_keeper_listens(const mp_run *run);
bool mp_presence_announce(uint32_t pid);

void mp_presence_note_unwatched(void);
void mp_presence_count_failure(int error);

#endif
