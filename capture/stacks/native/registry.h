/* The table of modules. One thread at a time may change it; finding and polling take no lock, so a
 * thread that a garbage collector has stopped holds up no walk. */
#ifndef MP_UNWIND_REGISTRY_H
#define MP_UNWIND_REGISTRY_H

#include "capture/stacks/native/image.h"

/* The loaded module that holds an address, or NULL. `map` receives the loader's node for it. */
const mp_image *mp_registry_find(uintptr_t address, const struct link_map **map);

/* Removes any module that this one overlaps. False if memory is short. */
bool mp_registry_add(const struct link_map *map);

/* Whether a block is the loader's node for a module. Removing any other does nothing. */
bool mp_registry_has_node(const void *block);
void mp_registry_remove(const void *block);

/* Completes the change that a thread was making when a fork left it behind. */
void mp_registry_recover(void);

#endif
