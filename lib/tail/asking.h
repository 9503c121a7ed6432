/* The turns that host, keeper and searcher take in a search for lost blocks (spec/tail.md). Safe in
 * a signal handler. */
#ifndef MP_TAIL_ASKING_H
#define MP_TAIL_ASKING_H

#include "lib/tail/layout.h"

/* Changes the state if it is `from`, and wakes whoever waits. */
bool mp_asking_move(mp_search_words *words, uint32_t from, mp_search_state to);

/* Returns once the state is another, or after a few hundredths of a second. */
void mp_asking_wait(mp_search_words *words, uint32_t state);

#endif
