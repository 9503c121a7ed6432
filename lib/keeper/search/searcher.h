/* One search for lost blocks, from stopping the threads to the last result.
 *
 * The searcher is a child of the keeper. So the keeper goes on with its other work, gets back all
 * the memory, and can be stopped or killed without leaving a thread stopped. It talks to the host
 * through the tail (spec/tail.md), and to the keeper through a socket. */
#ifndef MP_KEEPER_SEARCH_SEARCHER_H
#define MP_KEEPER_SEARCH_SEARCHER_H

#include "lib/keeper/search/job.h"

void mp_searcher_run(const mp_search_job *job);

#endif
