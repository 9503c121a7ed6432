/* What the system's limits leave the keeper. It must serve any number of processes within them. */
#ifndef MP_KEEPER_RESOURCES_H
#define MP_KEEPER_RESOURCES_H

#include <stdbool.h>
#include <stddef.h>

/* Raises the soft limits to the hard ones. Call it once the program has inherited its own. */
void mp_resources_raise_limits(void);

size_t mp_resources_descriptor_limit(void);

/* Returns the descriptor if it can be held for long. Otherwise closes it, and returns -1. */
int mp_resources_hold_if_spare(int fd);

/* For a child: closes every descriptor but these, which it sorts. Any of them may be -1. */
void mp_resources_close_all_but(int *kept, size_t count);

bool mp_resources_address_space_is_limited(void);

#endif
