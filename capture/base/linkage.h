/* Reads and edits how loaded objects are linked to each other. Unlike an export of this library, an
 * edit can depend on the process: names that it lacks stay undefined.
 *
 * Only one thread at a time may edit an object. Nothing here allocates. */
#ifndef MP_CAPTURE_LINKAGE_H
#define MP_CAPTURE_LINKAGE_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uintptr_t bias; /* run-time address less the address in the file */
    const ElfW(Phdr) * segments;
    size_t segment_count;
} mp_object;

/* These take the lock of the loader's list. */

/* Goes through the objects in the order of loading, until `visit` returns true. */
typedef bool mp_object_visitor(const mp_object *object, void *context);
void mp_visit_objects(mp_object_visitor *visit, void *context);

/* The segment that holds an address, and its object. NULL if there is none. */
const ElfW(Phdr) * mp_segment_at(uintptr_t address, mp_object *object);

/* These take no lock. The object must stay mapped meanwhile. */

/* The object whose file begins here in memory. NULL gives one with no symbols. */
mp_object mp_object_with_header(const ElfW(Ehdr) * header);

/* This library. */
mp_object mp_own_object(void);

/* The object's segment that holds an address, or NULL. */
const ElfW(Phdr) * mp_object_segment(const mp_object *object, const void *address);

/* Empty if it has none. */
const char *mp_object_soname(const mp_object *object);

/* The name of one of the libraries that it links, counting from 0. NULL after the last. */
const char *mp_object_needed(const mp_object *object, size_t index);

/* A function that the object itself exports, or NULL. Where dlsym sees only the default version of
 * a name, this falls back on another. */
void *mp_object_function(const mp_object *object, const char *name);

/* The address of any symbol that it exports, or 0. `size` may be NULL. */
uintptr_t mp_object_symbol(const mp_object *object, const char *name, uintptr_t *size);

/* The name of the exported function whose code holds an address, or NULL. It reads every symbol. */
const char *mp_object_function_at(const mp_object *object, uintptr_t address);

/* Whether the loader binds the name for the object. */
bool mp_object_imports(const mp_object *object, const char *name);

/* A series of edits to one object. Start with {.object = ...}, and call mp_edit_end. */
typedef struct {
    mp_object object;
    uintptr_t start, end; /* the pages that are writable for now */
    long protection;      /* what they had before */
    bool refused;
} mp_edit;

/* From now on, the loader finds `function` where it would have found `original` under this name:
 * in lazy binding, in dlopen and in dlsym. With NULL it looks further. */
void mp_edit_export(mp_edit *edit, const char *name, const void *original, const void *function);

/* Unless NULL, it sees each symbol that mp_edit_export is about to change, and may forbid that. */
extern __attribute__((visibility("hidden"))) bool (*mp_export_edit_gate)(ElfW(Sym) * symbol,
                                                                         const char *name,
                                                                         const void *original,
                                                                         const void *function);

/* Stores any word of the object, in one piece. */
void mp_edit_word(mp_edit *edit, void *word, uintptr_t value);

/* Gives an import's new value, or `bound` to leave it. Under lazy binding `bound` may be a stub. */
typedef void *mp_binder(const mp_object *importer, const char *name, void *bound);

/* The loader must have relocated the object. */
void mp_edit_imports(mp_edit *edit, mp_binder *binder);

/* False if the system forbade any of the edits. */
bool mp_edit_end(mp_edit *edit);

/* Binds this library's calls straight to the C library's own functions, past any other definition,
 * except for names that this library exports itself. It calls none that a sanitizer intercepts. */
void mp_bind_own_imports(void);

#endif
