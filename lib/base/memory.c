#include "lib/base/memory.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 8, FIRST_CHUNK = 256, LARGEST_CHUNK = 64 << 10 };

void *mp_resize(const mp_allocator *allocator, void *block, size_t size)
{
    if (!mp_is_libc(allocator))
        return allocator->resize(allocator->context, block, size);
    return realloc(block, size);
}

void *mp_zeroed(const mp_allocator *allocator, size_t size)
{
    void *block = mp_resize(allocator, NULL, size);
    return block ? memset(block, 0, size) : NULL;
}

void mp_release(const mp_allocator *allocator, void *block)
{
    if (mp_is_libc(allocator))
        free(block);
    else if (block)
        allocator->resize(allocator->context, block, 0);
}

/* Each chunk starts with a pointer to the one before. */
void *mp_arena_take(const mp_allocator *allocator, mp_arena *arena, size_t size)
{
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!arena->newest || size > arena->size - arena->used) {
        size_t usual = MP_LOWER(2 * arena->size + FIRST_CHUNK, (size_t)LARGEST_CHUNK);
        size_t chunk_size = MP_HIGHER(usual, ALIGNMENT + size);
        void **chunk = mp_resize(allocator, NULL, chunk_size);
        if (!chunk)
            return NULL;
        *chunk = arena->newest;
        *arena = (mp_arena){chunk, ALIGNMENT, chunk_size};
    }
    arena->used += size;
    return (char *)arena->newest + arena->used - size;
}

char *mp_arena_text(const mp_allocator *allocator, mp_arena *arena, const void *text, size_t size)
{
    char *copy = mp_arena_take(allocator, arena, size + 1);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, text, size);
    copy[size] = '\0';
    return copy;
}

void mp_arena_clear(const mp_allocator *allocator, mp_arena *arena)
{
    for (void **chunk = arena->newest, **older; chunk; chunk = older) {
        older = *chunk;
        mp_release(allocator, chunk);
    }
    *arena = (mp_arena){0};
}
