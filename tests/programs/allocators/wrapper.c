/* A library to preload, which passes calls on as tracing tools do: malloc and free, or with MAPS
 * mmap. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PASS_ON(name, ...)                                   \
    static __typeof__(&(name)) next;                         \
    if (!next)                                               \
        next = (__typeof__(&(name)))dlsym(RTLD_NEXT, #name); \
    return next(__VA_ARGS__)

#ifdef MAPS
void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    PASS_ON(mmap, hint, size, protection, flags, fd, offset);
}
#else
void *malloc(size_t size)
{
    PASS_ON(malloc, size);
}

void free(void *block)
{
    PASS_ON(free, block);
}
#endif
