/* The table of modules. One thread at a time may change it; finding and polling take no lock, so a
 * thread that a garbage collector has stopped holds up no walk. */
#ifndef MP_UNWIND_REGISTRY_H
#define MP_UNWIND_REGISTRY_H

#include "capture/stacks/native/image.h"

#include <stdatomic.h>

/* The loaded module that holds an address, or NULL. `map` receives the loader's node for it. */
const mp_image *mp_registry_find(uintptr_t address, const struct link_map **map);

/* Removes any module that this one overlaps. False if memory is short. */
bool mp_registry_add(const struct link_map *map);

/* Whether a block is the loader's node for a module. Removing any other does nothing. */
bool mp_registry_has_node(const void *block);
void mp_registry_remove(const void *block);

/* Removes each module for which `is_gone` holds. Its node may have been freed. */
void mp_registry_remove_if(bool (*is_gone)(const mp_image *image, const struct link_map *map));

/* Completes the change that a thread was making when a fork left it behind. */
void mp_registry_recover(void);

/* Where the loader's code lies, and how its list has changed. */
extern __attribute__((visibility("hidden"))) struct mp_loader_state {
    uintptr_t start, size;
    _Atomic uint64_t epoch; /* counts loads and unloads */
    atomic_bool unreported;
} mp_loader;

/* Whether mp_modules_poll has anything to report. One load. */
static inline bool mp_modules_changed(void)
{
    return atomic_load_explicit(&mp_loader.unreported, memory_order_acquire);
}

/* Reports each load and unload once, in order. With `again`, it reports every module that is
 * loaded now, for a new stream. Callers must not run it in two threads at once. An unloaded
 * module holds 4 KiB until it is reported. */
void mp_modules_poll(bool again, void (*report)(const mp_loaded_module *module, bool loaded));

#endif
