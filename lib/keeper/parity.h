/* Adds parity to a capture while its process still writes it, so that little is left for the end.
 * The records go in through the tail, like any chunk. */
#ifndef MP_KEEPER_PARITY_H
#define MP_KEEPER_PARITY_H

#include "lib/keeper/watch.h"

/* Adds the groups that are due. What fails is tried again at the next call. */
void mp_watch_add_parity(mp_watch *w, unsigned percent);

#endif
