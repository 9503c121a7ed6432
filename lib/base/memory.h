/* Allocation through the caller's hook: blocks, growing arrays and arenas. */
#ifndef MP_BASE_MEMORY_H
#define MP_BASE_MEMORY_H

#include <mp/format.h>

/* These give NULL, or false, when out of memory. No size is 0. */
void *mp_resize(const mp_allocator *allocator, void *block, size_t size);
void *mp_zeroed(const mp_allocator *allocator, size_t size);
void mp_release(const mp_allocator *allocator, void *block);

/* `items` is the address of the array's pointer. */
bool mp_reserve(const mp_allocator *allocator, void *items, size_t *capacity, size_t count,
                size_t item_size);

#define MP_VECTOR(type)                                       \
    struct {                                                  \
        type *items; /* NOLINT(bugprone-macro-parentheses) */ \
        size_t count, capacity;                               \
    }

#define MP_RESERVE(allocator, vector, wanted)                             \
    ((wanted) <= (vector).capacity ||                                     \
     mp_reserve(allocator, &(vector).items, &(vector).capacity, (wanted), \
                sizeof *(vector).items)) /* NOLINT(bugprone-sizeof-expression) */

#define MP_PUSH(allocator, vector, item)                  \
    (MP_RESERVE(allocator, vector, (vector).count + 1) && \
     ((vector).items[(vector).count++] = (item), true))

#define MP_CLEAR(allocator, vector)                                \
    (mp_release(allocator, (vector).items), (vector).items = NULL, \
     (vector).count = (vector).capacity = 0)

#define MP_SORT(vector, compare)                                                       \
    ((vector).count > 1 ? qsort((vector).items, (vector).count,                        \
                                sizeof *(vector).items, /* NOLINT(bugprone-sizeof*) */ \
                                compare)                                               \
                        : (void)0)

#define MP_ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define MP_LOWER(a, b) ((a) < (b) ? (a) : (b))
#define MP_HIGHER(a, b) ((a) > (b) ? (a) : (b))

typedef MP_VECTOR(uint8_t) mp_buffer;

/* Many small objects that never move and are freed together. Starts zeroed. */
typedef struct {
    void *newest;
    size_t used, size;
} mp_arena;

void *mp_arena_take(const mp_allocator *allocator, mp_arena *arena, size_t size);
char *mp_arena_text(const mp_allocator *allocator, mp_arena *arena, const void *text, size_t size);
void mp_arena_clear(const mp_allocator *allocator, mp_arena *arena);

#endif
