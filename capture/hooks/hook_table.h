/* The one table of the functions that exported hooks pass their calls on to, and where each is.
 *
 * To hook a function, name it here, define it with MP_HOOK, and call MP_REAL(name) from there.
 * Allocators' own functions are not exported, and have their rows in entry_points.h. */
#ifndef MP_CAPTURE_HOOK_TABLE_H
#define MP_CAPTURE_HOOK_TABLE_H

#include "capture/base/host.h"
#include "capture/base/linkage.h"

/* clang-format off */
#define MP_NEW_FORMS(X, name) \
    X(name) X(name##RKSt9nothrow_t) X(name##St11align_val_t) X(name##St11align_val_tRKSt9nothrow_t)
#define MP_DELETE_FORMS(X, name) MP_NEW_FORMS(X, name) X(name##m) X(name##mSt11align_val_t)

/* C++'s operators come first. The two functions after them are only called. */
#define MP_HOOKED_FUNCTIONS(X) \
    MP_NEW_FORMS(X, _Znwm) MP_NEW_FORMS(X, _Znam) \
    MP_DELETE_FORMS(X, _ZdlPv) MP_DELETE_FORMS(X, _ZdaPv) \
    X(_ZSt15get_new_handlerv) X(_ZSt17__throw_bad_allocv) \
    X(malloc) X(calloc) X(realloc) X(free) X(posix_memalign) X(aligned_alloc) X(memalign) \
    X(valloc) X(pvalloc) \
    X(mmap) X(munmap) X(mremap) X(mprotect) X(madvise) X(mlockall) X(brk) X(sbrk) \
    X(shmat) X(shmdt) \
    X(dlopen) X(dlmopen) X(dlsym) \
    X(_Fork) X(daemon) X(execve) X(execvpe) X(execveat) X(fexecve) X(posix_spawn) \
    X(posix_spawnp) X(system) X(popen) X(wordexp) \
    X(wait) X(waitpid) X(wait3) X(wait4) X(waitid) X(on_exit) X(quick_exit) X(_exit) \
    X(sigaction) X(signal) X(__sysv_signal) X(longjmp) X(_longjmp) X(siglongjmp) \
    X(__longjmp_chk) \
    X(close) X(close_range) X(closefrom) X(dup2) X(dup3) \
    X(setuid) X(seteuid) X(setreuid) X(setresuid) X(chroot) X(setns) X(prctl) \
    X(pthread_create) X(pthread_setname_np)
/* clang-format on */

#define MP_HOOK_ROW(name) MP_ROW_##name,
enum {
    MP_HOOKED_FUNCTIONS(MP_HOOK_ROW) MP_HOOK_ROWS,
    MP_OPERATOR_ROWS = MP_ROW__ZSt15get_new_handlerv
};

typedef struct {
    const char *name;
    void *function; /* the next definition; NULL until it is looked up, or if there is none */
} mp_next_function;

extern MP_HIDDEN mp_next_function mp_hook_table[MP_HOOK_ROWS];

#define MP_HOOK __attribute__((visibility("default")))
#define MP_NEXT(name) (&mp_hook_table[MP_ROW_##name])
#define MP_REAL(name) ((__typeof__(&(name)))mp_resolved(&mp_hook_table[MP_ROW_##name]))

/* Looks up one function, for a hook that is called before the table is filled. That starts nothing
 * else, since the caller may be a sanitizer that is half set up, or a child of vfork. */
void *mp_resolve_one(mp_next_function *next);

static inline void *mp_resolved(mp_next_function *next)
{
    return MP_LIKELY(next->function) ? next->function : mp_resolve_one(next);
}

/* NULL if the table lacks the name. */
const mp_next_function *mp_next_named(const char *name);

/* The libraries behind the hooks. They are the same unless another provides malloc. */
typedef struct {
    mp_object allocator, c_library;
    bool is_hidden; /* the allocator's functions have no default version, as in libc_malloc_debug */
} mp_next_libraries;

mp_next_libraries mp_find_next_libraries(void);

/* Fills the table, and sets the flag below. */
void mp_hook_table_fill(const mp_next_libraries *libraries);

/* The program defines malloc itself, so it never calls the hook. */
extern MP_HIDDEN bool mp_program_has_malloc;

/* The definition of a name that the program uses, or NULL. The look-up's own allocations are not
 * recorded. It takes the loader's lock and clears dlerror, so it is for start-up. */
void *mp_find_first(const char *name);

/* The definition that a hook of this name passes its calls on to, or NULL. The same holds. */
void *mp_find_next(const char *name);

/* Whether this library came after the C library, as by dlopen, so that no call reaches its hooks
 * until the process is attached to. */
bool mp_is_late(void);

/* Whether code lies in an allocator that replaces the C library's. */
bool mp_in_allocator(uintptr_t address);

/* Withdraws the hooks of C++ operators that nothing defines. True if the others are all the C++
 * runtime's or the allocator's, and none the program's. */
bool mp_examine_operators(void);

/* Whether the program is built with a sanitizer. From the first call on, this library's own calls
 * pass the sanitizer's interceptors by. Those crash until it is ready, and would then report on
 * memory that our code, which is not instrumented, has written. */
bool mp_bypass_sanitizer(void);

#endif
