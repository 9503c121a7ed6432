/* Pointers that only the kernel holds: many servers keep a connection's state in epoll alone. */
#ifndef MP_KEEPER_SEARCH_POLLED_H
#define MP_KEEPER_SEARCH_POLLED_H

#include "lib/base/vector.h"

typedef MP_VECTOR(uint64_t) mp_polled_words;

/* Adds the data of each entry of the process's epoll descriptors. False if there is no memory. */
bool mp_polled_words_read(mp_polled_words *words, uint32_t proc_id);

#endif
