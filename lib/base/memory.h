/* Blocks and arenas. Throughout lib/base, a NULL allocator means the C library's. */
#ifndef MP_BASE_MEMORY_H
#define MP_BASE_MEMORY_H

#include <mp/allocator.h>
#include <stdbool.h>
#include <stdint.h>

static inline bool mp_is_libc(const mp_allocator *allocator)
{
    return !allocator || !allocator->resize;
}

/* These give NULL, or false, when out of memory. No size is 0. */
void *mp_resize(const mp_allocator *allocator, void *block, size_t size);
void *mp_zeroed(const mp_allocator *allocator, size_t size);
void mp_release(const mp_allocator *allocator, void *block);

#define MP_ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define MP_LOWER(a, b) ((a) < (b) ? (a) : (b))
#define MP_HIGHER(a, b) ((a) > (b) ? (a) : (b))

/* An allocator that remembers a failure. Containers then stay sound but lack entries, so code may
 * carry on, and must test `failed` before it hands out a result. Zeroed, it is the C library's. */
typedef struct {
    mp_allocator allocator;
    bool failed;
} mp_store;

static inline bool mp_store_note(mp_store *store, bool succeeded)
{
    store->failed |= !succeeded;
    return succeeded;
}

/* Many small objects that never move and are freed together. Starts zeroed. */
typedef struct {
    void *newest;
    size_t used, size;
} mp_arena;

void *mp_arena_take(const mp_allocator *allocator, mp_arena *arena, size_t size);
char *mp_arena_text(const mp_allocator *allocator, mp_arena *arena, const void *text, size_t size);
void mp_arena_clear(const mp_allocator *allocator, mp_arena *arena);

#endif
