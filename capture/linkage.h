/* Reads and edits how loaded objects are linked to each other. Unlike an export of this library, an
 * edit can depend on the process: names that it lacks stay undefined.
 *
 * For start-up, while there is one thread. Nothing here allocates. */
#ifndef MP_CAPTURE_LINKAGE_H
#define MP_CAPTURE_LINKAGE_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uintptr_t bias;
    const ElfW(Phdr) * segments;
    size_t segment_count;
} mp_object;

/* The segment that holds an address, and its object. NULL if there is none. */
const ElfW(Phdr) * mp_segment_at(uintptr_t address, mp_object *object);

/* A function that the object itself exports, or NULL. */
void *mp_object_function(const mp_object *object, const char *name);

/* From now on, the loader finds `function` where it would have found this export: in lazy binding,
 * in dlopen and in dlsym. With NULL it looks further. False if the system forbids the edit. */
bool mp_object_redefine(const mp_object *object, const char *name, void *function);

/* Gives an import's new value, or `bound` to leave it. Under lazy binding `bound` may be a stub. */
typedef void *mp_binder(const mp_object *importer, const char *name, void *bound);

/* Goes through the imports of all objects. False if the system forbids an edit. */
bool mp_rebind_imports(mp_binder *binder);

#endif
