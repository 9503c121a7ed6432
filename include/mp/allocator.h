/* The hook through which a caller supplies memory. */
#ifndef MP_ALLOCATOR_H
#define MP_ALLOCATOR_H

#include <stddef.h>

/* Acts as realloc, with its alignment; size 0 frees. A NULL function means the C library's. */
typedef struct {
    void *(*resize)(void *context, void *block, size_t size);
    void *context;
} mp_allocator;

#endif
