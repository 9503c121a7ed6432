/* The entry points of TBB's allocator. */
#include <stddef.h>

void *scalable_malloc(size_t size), *scalable_realloc(void *old, size_t size);
void *scalable_aligned_malloc(size_t size, size_t alignment);
void scalable_free(void *block), scalable_aligned_free(void *block);
int run(int unused);

int run(int unused)
{
    (void)unused;
    scalable_free(scalable_realloc(scalable_malloc(100001), 100002));
    scalable_aligned_free(scalable_aligned_malloc(100003, 4096));
    return !scalable_malloc(100004);
}
