/* Lets a process in another network namespace reach the keeper, whose abstract socket it cannot
 * see. */
#ifndef MP_KEEPER_ATTACH_NETWORK_H
#define MP_KEEPER_ATTACH_NETWORK_H

#include "lib/keeper/callers.h"

/* Moves that socket into the process's namespace, if that is another. False if it is not allowed,
 * and then only the socket with a name can serve. */
bool mp_callers_listen_beside(mp_callers *all, const mp_run *run, uint32_t pid);

#endif
