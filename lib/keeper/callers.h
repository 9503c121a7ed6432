/* The keeper's sockets, and the connections on them that have not sent their message yet. */
#ifndef MP_KEEPER_CALLERS_H
#define MP_KEEPER_CALLERS_H

#include "lib/base/vector.h"
#include "lib/session/messages.h"

typedef struct {
    int listeners[MP_ADDRESS_KINDS]; /* or -1 */
    struct sockaddr_un named;        /* to remove at the end, unless its path is empty */
    MP_VECTOR(int) silent;
} mp_callers;

/* Returns false if the message has not arrived yet. */
typedef bool (*mp_caller_listener)(void *context, int caller);

/* One listening socket, in the calling thread's network namespace, or -1. */
int mp_callers_open_abstract(const mp_run *run);

/* mp_callers_close must follow, whatever the result. */
bool mp_callers_listen(mp_callers *all, const mp_run *run);

/* Hears every message that has arrived, and closes its connection. */
void mp_callers_hear(mp_callers *all, mp_caller_listener hear, void *context);

/* Later calls fail. Those that are waiting can still be heard. */
void mp_callers_refuse(mp_callers *all);

/* Leaves the sockets' names to a forked copy. */
void mp_callers_hand_over(mp_callers *all);

void mp_callers_close(mp_callers *all);

#endif
