/* The functions that the hooks stand in front of. */
#ifndef MP_CAPTURE_REAL_H
#define MP_CAPTURE_REAL_H

#include "capture/base/host.h"
#include "capture/base/linkage.h"

#include <sys/types.h>

/* Always callable: until they are looked up, stand-ins do that first. */
typedef struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
} mp_real_allocator;

extern MP_HIDDEN mp_real_allocator mp_real;

/* The program defines malloc itself, so it never calls the hook. */
extern MP_HIDDEN bool mp_program_has_malloc;

/* Looks all these up, once. */
void mp_real_resolve(void);

/* The same, unless the program's own code calls this early. That is its malloc, which may hold a
 * lock, and the look-ups would call it again. */
bool mp_real_resolve_for(uintptr_t caller);

/* The definition of a name that the program uses, or NULL. The look-up's own allocations are not
 * recorded. It takes the loader's lock and clears dlerror, so it is for start-up. */
void *mp_find_first(const char *name);

/* MP_NEXT(name) declares a look-up at start-up, and MP_REAL(name) is its result. */
typedef struct {
    const char *name;
    void *function;
} mp_next_function;

#define MP_NEXT(name) \
    static mp_next_function next_##name __attribute__((used, section("mp_next"))) = {#name, NULL}
#define MP_REAL(name) ((__typeof__(&(name)))mp_resolved(&next_##name))

static inline void *mp_resolved(const mp_next_function *next)
{
    if (MP_UNLIKELY(!next->function))
        mp_real_resolve();
    return next->function;
}

/* The entry of a name that has an MP_NEXT, or NULL. */
const mp_next_function *mp_next_named(const char *name);

/* Whether code lies in an allocator that replaces the C library's. */
bool mp_in_allocator(uintptr_t address);

/* Whether a name's first definition is this library's. It is not if the program has its own. */
bool mp_is_interposed(const char *name);

/* The steps of mp_real_resolve that the hooks provide. The first comes before the look-ups, which
 * must find what it has put in place. `allocator` is the library that provides malloc. */
void mp_hook_side_allocator(const mp_object *allocator, const mp_object *c_library);
void mp_redirect_libraries(const mp_object *allocator, const mp_object *c_library);
void mp_examine_operators(void);

#endif
