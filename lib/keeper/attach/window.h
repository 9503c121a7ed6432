/* The end of an attached window. The keeper does all of it from outside, at one moment for all
 * processes, so that none stands still for it and none need be at a safe point. */
#ifndef MP_KEEPER_ATTACH_WINDOW_H
#define MP_KEEPER_ATTACH_WINDOW_H

#include "lib/keeper/keeper.h"

/* Before it begins: has names looked up among the files that the process sees, as in a container.
 */
void mp_window_prepare(uint32_t pid);

/* In this order. Between them, step the keeper for as long as mp_window_is_busy holds. */
void mp_window_scan(mp_keeper *k);
void mp_window_search(mp_keeper *k, bool may_pause /* for as long as the settings allow */);
bool mp_window_is_busy(const mp_keeper *k);

/* Ends the streams that are open now. With `at_once`, also those of processes that are exiting. */
void mp_window_end(mp_keeper *k, bool at_once);

#endif
