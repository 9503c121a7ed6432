/* C++'s operator new and delete, in all twenty forms, by their 64-bit Itanium names.
 *
 * The standard ones only wrap malloc and free, and so do these. No exception and no new-handler
 * ever runs while the thread is marked as inside a hook.
 *
 * If the program replaces any operator, the C++ runtime's forms must call the program's, so calls
 * go on untouched, and whatever they take from malloc is recorded there. The same holds for a
 * runtime that comes with a plug-in: that may replace operators for itself alone, so a form that
 * is undefined at the start is withdrawn, and the plug-in is linked as it would be without us. */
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

typedef void new_handler(void);
new_handler *_ZSt15get_new_handlerv(void);
void _ZSt17__throw_bad_allocv(void);

/* Whether the hook does the operator's work itself. An allocator's forms never call the program's,
 * nor the hook of malloc. */
static inline bool stands_in_for(const mp_next_function *next)
{
    if (MP_LIKELY(mp_operators_are_standard))
        return true;
    mp_real_resolve();
    return mp_operators_are_standard ||
           (!mp_program_has_malloc && mp_in_allocator((uintptr_t)next->function));
}

/* A plug-in's calls come here only if the system forbade withdrawing the form. */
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

/* After a failure, does what the standard operator does: true if it is worth trying again. The
 * real operator would record its block as malloc's. It is left to catch what a handler throws in a
 * nothrow form, for which it calls the hook of the throwing one. */
static bool make_room(const mp_next_function *next)
{
    if (!next->function || mp_in_allocator((uintptr_t)next->function) ||
        strstr(next->name, "nothrow") || !MP_NEXT(_ZSt15get_new_handlerv)->function ||
        !MP_NEXT(_ZSt17__throw_bad_allocv)->function)
        return false;
    new_handler *handler = MP_REAL(_ZSt15get_new_handlerv)();
    (handler ? handler : MP_REAL(_ZSt17__throw_bad_allocv))();
    return true;
}

static inline bool enter(size_t size, uintptr_t caller)
{
    return !mp_skips_allocation(size, caller) && mp_enter(caller, NULL);
}

/* A failure is recorded once: here, unless the runtime's nothrow form is about to try again. */
#define DEFINE_NEW(name, call, alignment, parameters, arguments)                    \
    void *name parameters;                                                          \
    MP_HOOK void *name parameters                                                   \
    {                                                                               \
        if (!stands_in_for(MP_NEXT(name))) {                                        \
            __typeof__(&(name)) real = find_real(MP_NEXT(name), MP_CALLER);         \
            return real arguments;                                                  \
        }                                                                           \
        void *block;                                                                \
        do {                                                                        \
            bool recording = enter(size, MP_CALLER);                                \
            block = allocate(size, alignment);                                      \
            if (recording && (block || !strstr(#name, "nothrow") ||                 \
                              mp_in_allocator((uintptr_t)MP_NEXT(name)->function))) \
                mp_leave_allocated(call, block, size, &MP_CALLER_REGISTERS());      \
            else if (recording)                                                     \
                mp_leave();                                                         \
            if (MP_LIKELY(block))                                                   \
                return block;                                                       \
        } while (make_room(MP_NEXT(name)));                                         \
        __typeof__(&(name)) real = find_real(MP_NEXT(name), MP_CALLER);             \
        block = real arguments;                                                     \
        if (block && mp_in_allocator((uintptr_t)real) && enter(size, MP_CALLER))    \
            mp_leave_allocated(call, block, size, &MP_CALLER_REGISTERS());          \
        return block;                                                               \
    }
ALL_NEW(DEFINE_NEW)

#define DEFINE_DELETE(name, call, alignment, parameters, arguments)     \
    void name parameters;                                               \
    MP_HOOK void name parameters                                        \
    {                                                                   \
        if (stands_in_for(MP_NEXT(name))) {                             \
            MP_RELEASE(call, block, mp_real.free(block));               \
            return;                                                     \
        }                                                               \
        __typeof__(&(name)) real = find_real(MP_NEXT(name), MP_CALLER); \
        real arguments;                                                 \
    }
ALL_DELETE(DEFINE_DELETE)
