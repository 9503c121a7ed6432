/* C++'s operator new and delete, in all twenty forms, by their 64-bit Itanium names.
 *
 * The standard ones only wrap malloc and free, and so do these. No exception and no new-handler
 * ever runs inside a hook: on failure the real operator is called, as a tail call, to do that.
 * If the program replaces any operator, all calls go on untouched, since the standard forms must
 * then call the program's; whatever those take from malloc is recorded there. */
#include "capture/hooks/hooks.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define NEW_FORMS(X, prefix, call)                                                                \
    X(prefix, call, 0, (size_t size), (size))                                                     \
    X(prefix##RKSt9nothrow_t, call, 0, (size_t size, void *tag), (size, tag))                     \
    X(prefix##St11align_val_t, call, align, (size_t size, size_t align), (size, align))           \
    X(prefix##St11align_val_tRKSt9nothrow_t, call, align, (size_t size, size_t align, void *tag), \
      (size, align, tag))

#define DELETE_FORMS(X, prefix, call)                                                         \
    X(prefix, call, 0, (void *block), (block))                                                \
    X(prefix##m, call, 0, (void *block, size_t size), (block, size))                          \
    X(prefix##RKSt9nothrow_t, call, 0, (void *block, void *tag), (block, tag))                \
    X(prefix##St11align_val_t, call, 0, (void *block, size_t align), (block, align))          \
    X(prefix##mSt11align_val_t, call, 0, (void *block, size_t size, size_t align),            \
      (block, size, align))                                                                   \
    X(prefix##St11align_val_tRKSt9nothrow_t, call, 0, (void *block, size_t align, void *tag), \
      (block, align, tag))

#define ALL_NEW(X) NEW_FORMS(X, _Znwm, MP_CALL_NEW) NEW_FORMS(X, _Znam, MP_CALL_NEW_ARRAY)
#define ALL_DELETE(X) \
    DELETE_FORMS(X, _ZdlPv, MP_CALL_DELETE) DELETE_FORMS(X, _ZdaPv, MP_CALL_DELETE_ARRAY)

MP_NEXT(posix_memalign);

#define DECLARE(name, call, alignment, parameters, arguments) MP_NEXT(name);
ALL_NEW(DECLARE)
ALL_DELETE(DECLARE)

static _Atomic enum { UNKNOWN, STANDARD, REPLACED } operators;

static bool is_standard(const mp_next_function *next)
{
    Dl_info place;
    if (!mp_is_interposed(next->name))
        return false;
    if (!next->function || mp_in_allocator((uintptr_t)next->function))
        return true;
    return dladdr(next->function, &place) &&
           (strstr(place.dli_fname, "libstdc++") || strstr(place.dli_fname, "libc++"));
}

/* Also a constructor, so that this is settled before there are threads to hold the loader's lock.
 */
__attribute__((constructor)) static void examine_operators(void)
{
    mp_real_resolve();
    int error = errno;
    bool standard = !mp_program_has_malloc;
#define EXAMINE(name, call, alignment, parameters, arguments) \
    standard = standard && is_standard(&next_##name);
    if (operators == UNKNOWN) {
        ALL_NEW(EXAMINE)
        ALL_DELETE(EXAMINE)
        operators = standard ? STANDARD : REPLACED;
    }
    errno = error;
}

static inline bool are_standard(void)
{
    if (MP_UNLIKELY(operators == UNKNOWN))
        examine_operators();
    return operators == STANDARD;
}

/* A C program may load the C++ runtime later, for a plug-in alone. RTLD_NEXT cannot see it then. */
static void *find_real(mp_next_function *next, uintptr_t caller)
{
    if (next->function)
        return next->function;
    Dl_info place = {0};
    dladdr((void *)caller, &place);
    const char *libraries[] = {place.dli_fname, "libstdc++.so.6", "libc++.so.1"};
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
        void *library = libraries[i] ? dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
        void *function = library ? dlsym(library, next->name) : NULL;
        if (library)
            dlclose(library);
        if (function && function != dlsym(RTLD_DEFAULT, next->name))
            return function;
    }
    /* The caller was linked against a definition, so one of those has it. */
    abort();
}

static inline void *allocate(size_t size, size_t alignment)
{
    void *block = NULL;
    if (alignment <= sizeof(void *))
        return mp_real.malloc(size ? size : 1);
    return MP_REAL(posix_memalign)(&block, alignment, size ? size : 1) ? NULL : block;
}

/* An allocator's own operator does not call malloc, so its result must be recorded here. */
#define DEFINE_NEW(name, call, alignment, parameters, arguments)                            \
    void *name parameters;                                                                  \
    MP_HOOK void *name parameters                                                           \
    {                                                                                       \
        bool standard = are_standard();                                                     \
        bool recording =                                                                    \
            standard && !mp_skips_allocation(size, MP_CALLER) && mp_enter(MP_CALLER, NULL); \
        void *block = standard ? allocate(size, alignment) : NULL;                          \
        if (MP_UNLIKELY(!block)) {                                                          \
            if (recording)                                                                  \
                mp_leave();                                                                 \
            __typeof__(&(name)) real = find_real(&next_##name, MP_CALLER);                  \
            if (!recording || !mp_in_allocator((uintptr_t)real))                            \
                return real arguments;                                                      \
            block = real arguments;                                                         \
            recording = mp_enter(MP_CALLER, NULL);                                          \
        }                                                                                   \
        if (recording)                                                                      \
            mp_leave_allocated(call, block, size, &MP_CALLER_REGISTERS());                  \
        return block;                                                                       \
    }
ALL_NEW(DEFINE_NEW)

#define DEFINE_DELETE(name, call, alignment, parameters, arguments)              \
    void name parameters;                                                        \
    MP_HOOK void name parameters                                                 \
    {                                                                            \
        if (are_standard())                                                      \
            MP_RELEASE(call, block, mp_real.free(block));                        \
        else                                                                     \
            ((__typeof__(&(name)))find_real(&next_##name, MP_CALLER)) arguments; \
    }
ALL_DELETE(DEFINE_DELETE)
