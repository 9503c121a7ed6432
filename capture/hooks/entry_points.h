/* The functions of allocators that no exported hook stands in front of, by shape of hook.
 *
 * Every parameter is an integer or a pointer, so each goes by its position: a, b, c, d, e, f. A
 * function with no kind of its own in the format has that of the standard function it resembles. */
#ifndef MP_CAPTURE_ENTRY_POINTS_H
#define MP_CAPTURE_ENTRY_POINTS_H

#include "capture/hooks/hook_table.h"
#include "capture/hooks/relays.h"

/* X(shape, name, kind, the block or text that it is given, the size that it is asked for) */
#define MP_ENTRY_POINTS(X) MP_OWN_FUNCTIONS(X) MP_SIDE_FUNCTIONS(X) MP_STANDARD(X, c_library_)

/* What jemalloc, tcmalloc and mimalloc offer beside the standard functions. */
#define MP_OWN_FUNCTIONS(X) MP_JEMALLOC(X) MP_TCMALLOC(X) MP_MIMALLOC(X) MP_ALIASES(X)

/* The standard ones, for an allocator that is not the process's own. The C library, where that is
 * not the process's allocator either, has a set of its own under a prefix. */
#define MP_SIDE_FUNCTIONS(X)                    \
    MP_STANDARD(X, )                            \
    MP_OPERATORS(X, _Znwm, NEW, _ZdlPv, DELETE) \
    MP_OPERATORS(X, _Znam, NEW_ARRAY, _ZdaPv, DELETE_ARRAY)

#define MP_STANDARD(X, prefix)                              \
    MP_PREFIXED(X, prefix)                                  \
    X(ALLOCATE, prefix##aligned_alloc, ALIGNED_ALLOC, 0, b) \
    X(ALLOCATE_INTO, prefix##posix_memalign, POSIX_MEMALIGN, a, c)

#define MP_OPERATOR_FORMS(X, shape, name, kind, given, size) \
    X(shape, name, kind, given, size)                        \
    X(shape, name##RKSt9nothrow_t, kind, given, size)        \
    X(shape, name##St11align_val_t, kind, given, size)       \
    X(shape, name##St11align_val_tRKSt9nothrow_t, kind, given, size)

#define MP_OPERATORS(X, new_name, new_kind, delete_name, delete_kind) \
    MP_OPERATOR_FORMS(X, CONSTRUCT, new_name, new_kind, 0, a)         \
    MP_OPERATOR_FORMS(X, RELEASE, delete_name, delete_kind, a, 0)     \
    X(RELEASE, delete_name##m, delete_kind, a, 0)                     \
    X(RELEASE, delete_name##mSt11align_val_t, delete_kind, a, 0)

#define MP_JEMALLOC(X)                         \
    X(ALLOCATE, mallocx, MALLOCX, 0, a)        \
    X(RESIZE, rallocx, RALLOCX, a, b)          \
    X(RESIZE_TO_RANGE, xallocx, XALLOCX, a, b) \
    X(RELEASE, dallocx, DALLOCX, a, 0)         \
    X(RELEASE, sdallocx, SDALLOCX, a, 0)       \
    X(CONTROL, mallctl, NONE, a, 0)            \
    X(CONTROL, mallctlnametomib, NONE, a, 0)

#define MP_TC_OPERATORS(X, suffix, new_kind, delete_kind)              \
    X(CONSTRUCT, tc_new##suffix, new_kind, 0, a)                       \
    X(CONSTRUCT, tc_new##suffix##_nothrow, new_kind, 0, a)             \
    X(CONSTRUCT, tc_new##suffix##_aligned, new_kind, 0, a)             \
    X(CONSTRUCT, tc_new##suffix##_aligned_nothrow, new_kind, 0, a)     \
    X(RELEASE, tc_delete##suffix, delete_kind, a, 0)                   \
    X(RELEASE, tc_delete##suffix##_nothrow, delete_kind, a, 0)         \
    X(RELEASE, tc_delete##suffix##_sized, delete_kind, a, 0)           \
    X(RELEASE, tc_delete##suffix##_aligned, delete_kind, a, 0)         \
    X(RELEASE, tc_delete##suffix##_aligned_nothrow, delete_kind, a, 0) \
    X(RELEASE, tc_delete##suffix##_sized_aligned, delete_kind, a, 0)

/* The standard functions under a prefix. */
#define MP_PREFIXED(X, prefix)                               \
    X(ALLOCATE, prefix##malloc, MALLOC, 0, a)                \
    X(ALLOCATE, prefix##calloc, CALLOC, 0, mp_product(a, b)) \
    X(ALLOCATE, prefix##memalign, MEMALIGN, 0, b)            \
    X(ALLOCATE, prefix##valloc, VALLOC, 0, a)                \
    X(ALLOCATE, prefix##pvalloc, PVALLOC, 0, a)              \
    X(RESIZE, prefix##realloc, REALLOC, a, b)                \
    X(RELEASE, prefix##free, FREE, a, 0)

#define MP_TCMALLOC(X)                                        \
    MP_PREFIXED(X, tc_)                                       \
    MP_TC_OPERATORS(X, , NEW, DELETE)                         \
    MP_TC_OPERATORS(X, array, NEW_ARRAY, DELETE_ARRAY)        \
    X(ALLOCATE, tc_malloc_skip_new_handler, MALLOC, 0, a)     \
    X(ALLOCATE_INTO, tc_posix_memalign, POSIX_MEMALIGN, a, c) \
    X(RELEASE, tc_cfree, FREE, a, 0)                          \
    X(RELEASE, tc_free_sized, FREE_SIZED, a, 0)

#define MP_MI_ALIGNED(X, shape, name, kind, given, size) \
    X(shape, name, kind, given, size)                    \
    X(shape, name##_aligned, kind, given, size)          \
    X(shape, name##_aligned_at, kind, given, size)

/* These exist twice: for the default heap, and with a heap as the first parameter. */
#define MP_MI_HEAP(X, prefix, first, second, third)                                            \
    MP_MI_ALIGNED(X, ALLOCATE, prefix##zalloc, CALLOC, 0, first)                               \
    MP_MI_ALIGNED(X, RESIZE, prefix##rezalloc, REALLOC, first, second)                         \
    MP_MI_ALIGNED(X, RESIZE, prefix##recalloc, REALLOCARRAY, first, mp_product(second, third)) \
    X(ALLOCATE, prefix##zalloc_small, CALLOC, 0, first)                                        \
    X(ALLOCATE, prefix##malloc_small, MALLOC, 0, first)                                        \
    X(ALLOCATE, prefix##malloc_aligned, MALLOC, 0, first)                                      \
    X(ALLOCATE, prefix##malloc_aligned_at, MALLOC, 0, first)                                   \
    X(ALLOCATE, prefix##mallocn, MALLOC, 0, mp_product(first, second))                         \
    X(ALLOCATE, prefix##calloc_aligned, CALLOC, 0, mp_product(first, second))                  \
    X(ALLOCATE, prefix##calloc_aligned_at, CALLOC, 0, mp_product(first, second))               \
    X(RESIZE, prefix##realloc_aligned, REALLOC, first, second)                                 \
    X(RESIZE, prefix##realloc_aligned_at, REALLOC, first, second)                              \
    X(RESIZE, prefix##reallocn, REALLOCARRAY, first, mp_product(second, third))                \
    X(RESIZE_OR_FREE, prefix##reallocf, REALLOC, first, second)                                \
    X(DUPLICATE, prefix##strdup, MALLOC, first, SIZE_MAX)                                      \
    X(DUPLICATE, prefix##strndup, MALLOC, first, second)                                       \
    X(UNRECORDED, prefix##realpath, NONE, 0, 0)

/* From version 3.2: these take one thread's part of a heap. */
#define MP_MI_THREAD_HEAP(X)                                  \
    X(ALLOCATE, mi_theap_malloc, MALLOC, 0, b)                \
    X(ALLOCATE, mi_theap_malloc_small, MALLOC, 0, b)          \
    X(ALLOCATE, mi_theap_malloc_aligned, MALLOC, 0, b)        \
    X(ALLOCATE, mi_theap_zalloc, CALLOC, 0, b)                \
    X(ALLOCATE, mi_theap_zalloc_small, CALLOC, 0, b)          \
    X(ALLOCATE, mi_theap_calloc, CALLOC, 0, mp_product(b, c)) \
    X(RESIZE, mi_theap_realloc, REALLOC, b, c)

/* These also return a block's usable size. */
#define MP_MI_USABLE(X)                                  \
    X(ALLOCATE, mi_umalloc, MALLOC, 0, a)                \
    X(ALLOCATE, mi_umalloc_small, MALLOC, 0, a)          \
    X(ALLOCATE, mi_umalloc_aligned, MALLOC, 0, a)        \
    X(ALLOCATE, mi_uzalloc_small, CALLOC, 0, a)          \
    X(ALLOCATE, mi_uzalloc_aligned, CALLOC, 0, a)        \
    X(ALLOCATE, mi_ucalloc, CALLOC, 0, mp_product(a, b)) \
    X(RESIZE, mi_urealloc, REALLOC, a, b)                \
    X(RELEASE, mi_ufree, FREE, a, 0)

#define MP_MI_RELEASES(X, prefix)                   \
    X(RELEASE, prefix##cfree, FREE, a, 0)           \
    X(RELEASE, prefix##free_small, FREE, a, 0)      \
    X(RELEASE, prefix##free_size, FREE_SIZED, a, 0) \
    X(RELEASE, prefix##free_aligned, FREE, a, 0)    \
    X(RELEASE, prefix##free_size_aligned, FREE_ALIGNED_SIZED, a, 0)

#define MP_MIMALLOC(X)                                                       \
    MP_STANDARD(X, mi_)                                                      \
    MP_MI_THREAD_HEAP(X)                                                     \
    MP_MI_USABLE(X)                                                          \
    MP_MI_HEAP(X, mi_, a, b, c)                                              \
    MP_MI_HEAP(X, mi_heap_, b, c, d)                                         \
    X(ALLOCATE, mi_heap_malloc, MALLOC, 0, b)                                \
    X(ALLOCATE, mi_heap_calloc, CALLOC, 0, mp_product(b, c))                 \
    X(RESIZE, mi_heap_realloc, REALLOC, b, c)                                \
    X(DUPLICATE, mi_mbsdup, MALLOC, a, SIZE_MAX)                             \
    X(DUPLICATE_WIDE, mi_wcsdup, MALLOC, a, SIZE_MAX / sizeof(wchar_t) - 1)  \
    X(CONSTRUCT, mi_new, NEW, 0, a)                                          \
    X(CONSTRUCT, mi_new_nothrow, NEW, 0, a)                                  \
    X(CONSTRUCT, mi_new_aligned, NEW, 0, a)                                  \
    X(CONSTRUCT, mi_new_aligned_nothrow, NEW, 0, a)                          \
    X(CONSTRUCT, mi_new_n, NEW_ARRAY, 0, mp_product(a, b))                   \
    X(CONSTRUCT, mi_heap_alloc_new, NEW, 0, b)                               \
    X(CONSTRUCT, mi_heap_alloc_new_n, NEW_ARRAY, 0, mp_product(b, c))        \
    X(RESIZE, mi_reallocarray, REALLOCARRAY, a, mp_product(b, c))            \
    X(RESIZE, mi_aligned_recalloc, REALLOCARRAY, a, mp_product(b, c))        \
    X(RESIZE, mi_aligned_offset_recalloc, REALLOCARRAY, a, mp_product(b, c)) \
    X(RESIZE_IN_PLACE, mi_expand, REALLOC, a, b)                             \
    X(RESIZE_IN_PLACE, mi__expand, REALLOC, a, b)                            \
    MP_MI_RELEASES(X, mi_)                                                   \
    X(WHOLESALE, mi_heap_destroy, NONE, 0, 0)                                \
    X(WHOLESALE, mi_subproc_destroy, NONE, 0, 0)                             \
    X(UNRECORDED, mi_new_realloc, NONE, 0, 0)                                \
    X(UNRECORDED, mi_new_reallocn, NONE, 0, 0)                               \
    X(UNRECORDED, mi_reallocarr, NONE, 0, 0)                                 \
    X(UNRECORDED, mi_dupenv_s, NONE, 0, 0)

/* Names from C libraries, which these allocators also answer to. */
#define MP_ALIASES(X)                                                                       \
    MP_PREFIXED(X, __libc_)                                                                 \
    X(ALLOCATE, _aligned_malloc, MEMALIGN, 0, (mp_aligned_malloc_takes_size_first ? a : b)) \
    X(DUPLICATE, strdup, MALLOC, a, SIZE_MAX)                                               \
    X(DUPLICATE, strndup, MALLOC, a, b)                                                     \
    X(RESIZE, reallocarray, REALLOCARRAY, a, mp_product(b, c))                              \
    X(RELEASE, free_sized, FREE_SIZED, a, 0)                                                \
    X(RELEASE, free_aligned_sized, FREE_ALIGNED_SIZED, a, 0)                                \
    X(ALLOCATE_INTO, __posix_memalign, POSIX_MEMALIGN, a, c)                                \
    X(RESIZE_OR_FREE, reallocf, REALLOC, a, b)                                              \
    X(RELEASE, cfree, FREE, a, 0)                                                           \
    X(RELEASE, __libc_cfree, FREE, a, 0)                                                    \
    X(RELEASE, vfree, FREE, a, 0)                                                           \
    X(UNRECORDED, reallocarr, NONE, 0, 0)

/* The functions of bundled allocators, without their prefixes. In this order each allocator's rows
 * are next to each other. */
#define MP_BUNDLED_FUNCTIONS(X) \
    MP_BUNDLED_JEMALLOC(X) MP_STANDARD(X, ) MP_BUNDLED_TBB(X) MP_BUNDLED_MIMALLOC(X)

#define MP_BUNDLED_JEMALLOC(X)               \
    MP_JEMALLOC(X)                           \
    X(RELEASE, free_sized, FREE_SIZED, a, 0) \
    X(RELEASE, free_aligned_sized, FREE_ALIGNED_SIZED, a, 0)

#define MP_BUNDLED_TBB(X)                       \
    X(ALLOCATE, aligned_malloc, MEMALIGN, 0, a) \
    X(RESIZE, aligned_realloc, REALLOC, a, b)   \
    X(RELEASE, aligned_free, FREE, a, 0)

#define MP_BUNDLED_MIMALLOC(X) \
    MP_STANDARD(X, mi_) MP_MI_HEAP(X, mi_, a, b, c) MP_MI_RELEASES(X, mi_)

typedef struct {
    const char *name;
    void *hook;
    void *real;  /* NULL while no library's function has the hook */
    void *first; /* what the name meant before: the program may define it too */
} mp_entry_point;

#define MP_COUNT_ROW(shape, name, kind, given, size) +1 // NOLINT(bugprone-macro-parentheses)

/* Where each part of the table ends. */
enum {
    MP_OWN_ROWS_END = MP_OWN_FUNCTIONS(MP_COUNT_ROW),
    MP_SIDE_ROWS_END = MP_OWN_ROWS_END MP_SIDE_FUNCTIONS(MP_COUNT_ROW),
    MP_C_LIBRARY_ROWS_END = MP_ENTRY_POINTS(MP_COUNT_ROW)
};

extern MP_HIDDEN mp_entry_point mp_entry_points[MP_C_LIBRARY_ROWS_END];

typedef struct {
    const char *name;
    mp_relay_hook *hook;
    const char *shape;
} mp_bundled_function;

enum {
    MP_BUNDLED_JEMALLOC_END = MP_BUNDLED_JEMALLOC(MP_COUNT_ROW),
    MP_BUNDLED_STANDARD_END = MP_BUNDLED_JEMALLOC_END MP_STANDARD(MP_COUNT_ROW, ),
    MP_BUNDLED_TBB_END = MP_BUNDLED_STANDARD_END MP_BUNDLED_TBB(MP_COUNT_ROW),
    MP_BUNDLED_END = MP_BUNDLED_FUNCTIONS(MP_COUNT_ROW)
};

extern MP_HIDDEN const mp_bundled_function mp_bundled_functions[MP_BUNDLED_END];

/* What some hooks must know of their allocator. The first is jemalloc's nallocx. */
extern MP_HIDDEN size_t (*mp_size_class_of)(size_t size, int flags);
extern MP_HIDDEN bool mp_aligned_malloc_takes_size_first;

/* A mimalloc that the program calls by its own names, while malloc is another library's. */
typedef struct {
    mp_object object;
    _Atomic uintptr_t start, size; /* of its code; the size is 0 if there is none */
    atomic_bool is_new;            /* its imports still lead to its own hooks */
} mp_side_allocator_state;

extern MP_HIDDEN mp_side_allocator_state mp_side_allocator;

bool mp_in_side_allocator(uintptr_t address);

/* The row, among those before `end`, if a library's function of this name has its hook. */
mp_entry_point *mp_entry_point_named(const char *name, size_t end);

/* The order of the parameters of this library's _aligned_malloc. */
bool mp_mimalloc_takes_size_first(const mp_object *library);

/* An mp_binder for an allocator's own imports. */
void *mp_bind_within_allocator(const mp_object *library, const char *name, void *bound);

#endif
