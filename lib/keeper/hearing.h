/* What the keeper does about each message of a process, and about what they note in the page that
 * they share. */
#ifndef MP_KEEPER_HEARING_H
#define MP_KEEPER_HEARING_H

#include "lib/keeper/state.h"

/* Also shows that the keeper is at work. */
void mp_keeper_hear_all(mp_keeper *k);

/* Whether a process has said that it is loading a program, and may yet announce itself. */
bool mp_keeper_awaits_start(const mp_keeper *k);

/* Has the earlier run of this name removed as soon as a process has loaded the preload library.
 * Call it before the program starts. */
void mp_keeper_will_replace(mp_keeper *k);

/* Removes that run now, or spares it, unless that is settled. */
void mp_keeper_settle_replacement(mp_keeper *k, bool removing);

#endif
