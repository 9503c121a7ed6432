/* Sets the hooks up at the first allocation, which may come before any constructor. */
#ifndef MP_CAPTURE_REAL_H
#define MP_CAPTURE_REAL_H

#include "capture/hooks/hook_table.h"

#include <sys/types.h>

/* Always callable: until they are looked up, stand-ins do that first. */
typedef struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
} mp_real_allocator;

extern MP_HIDDEN mp_real_allocator mp_real;

/* What mp_examine_operators found. */
extern MP_HIDDEN bool mp_operators_are_standard;

/* Fills the table of hooks, redirects other libraries' exports and starts the capture, once. */
void mp_real_resolve(void);

/* The same, unless the program's own code calls this early. That is its malloc, which may hold a
 * lock, and the look-ups would call it again. */
bool mp_real_resolve_for(uintptr_t caller);

/* As MP_REAL, for a function that allocates, and so must find the capture started. */
#define MP_REAL_ALLOCATOR(name) \
    (MP_LIKELY(MP_NEXT(name)->function) ? (void)0 : mp_real_resolve(), MP_REAL(name))

/* For a library that was loaded late, in which mp_real_resolve does nothing. */
void mp_real_use(mp_real_allocator allocator);

/* For the constructor: as mp_real_resolve, and starts the capture under a sanitizer too. */
void mp_start_preloaded(void);

#endif
