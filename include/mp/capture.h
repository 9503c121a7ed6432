/* Lets a program steer its own capture.
 *
 * Nothing needs to be linked (before glibc 2.34: -ldl). Without the preload library each call does
 * nothing, at the cost of one test. Any thread may call them, and none changes errno. */
#ifndef MP_CAPTURE_H
#define MP_CAPTURE_H

#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef MP_CAPTURE_IMPLEMENTATION
#define MP_CAPTURE_API
#else
#define MP_CAPTURE_API static inline
#endif

/* Opens a window, unless one is open. Returns 1 if the process is now being recorded, else 0. */
MP_CAPTURE_API int mp_capture_start(void);

/* Closes the window. Its file is complete when this returns. */
MP_CAPTURE_API void mp_capture_stop(void);

/* Names this moment, for --from, --to and --at. */
MP_CAPTURE_API void mp_capture_mark(const char *name);

/* For an allocator that hands out parts of its own memory. Note an allocation after making it,
 * and a free before it. */
MP_CAPTURE_API void mp_capture_note_alloc(const void *block, size_t size);
MP_CAPTURE_API void mp_capture_note_free(const void *block);

#ifndef MP_CAPTURE_IMPLEMENTATION
/* The library exports functions of the same names. Weak references would not do: linkers settle
 * those as absent for good in some kinds of program. */
static inline void *mp_capture_find_(void **cache, const char *name)
{
    void *function = __atomic_load_n(cache, __ATOMIC_RELAXED);
    if (!function) {
        int error = errno;
        function = dlsym(NULL, name);
        if (!function && dlerror())
            dlerror();
        errno = error;
        function = function ? function : (void *)cache;
        __atomic_store_n(cache, function, __ATOMIC_RELAXED);
    }
    return function == (void *)cache ? NULL : function;
}

#define MP_CAPTURE_FIND_(name) \
    static void *cache;        \
    __typeof__(&(name)) found = __extension__(__typeof__(&(name))) mp_capture_find_(&cache, #name)

static inline int mp_capture_start(void)
{
    MP_CAPTURE_FIND_(mp_capture_start);
    return found ? found() : 0;
}

static inline void mp_capture_stop(void)
{
    MP_CAPTURE_FIND_(mp_capture_stop);
    if (found)
        found();
}

static inline void mp_capture_mark(const char *name)
{
    MP_CAPTURE_FIND_(mp_capture_mark);
    if (found)
        found(name);
}

static inline void mp_capture_note_alloc(const void *block, size_t size)
{
    MP_CAPTURE_FIND_(mp_capture_note_alloc);
    if (found)
        found(block, size);
}

static inline void mp_capture_note_free(const void *block)
{
    MP_CAPTURE_FIND_(mp_capture_note_free);
    if (found)
        found(block);
}

#undef MP_CAPTURE_FIND_
#endif

#ifdef __cplusplus
}
#endif
#endif
