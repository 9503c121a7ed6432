/* Pointers that only the kernel holds: many servers keep a connection's state in epoll alone. */
#ifndef MP_KEEPER_SEARCH_POLLED_H
#define MP_KEEPER_SEARCH_POLLED_H

#include "lib/base/vector.h"

typedef MP_VECTOR(uint64_t) mp_polled_words;

typedef MP_VECTOR(uint64_t) mp_pollers;

/* Lists the process's epoll descriptors anew. False if there is no memory, as for the next. */
bool mp_pollers_find(mp_pollers *pollers, uint32_t proc_id);

/* Adds the data of each of their entries, which takes far less time. */
bool mp_polled_words_read(mp_polled_words *words, const mp_pollers *pollers, uint32_t proc_id);

#endif
