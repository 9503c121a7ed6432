/* A library with an allocator of its own under jemalloc's names, which maps one arena in its
 * constructor and one on demand. With HIDDEN_FREE, the library frees without the loader's help. */
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

enum { ARENA = 400000 };

static char *next, *end;

void je_grow(void);
void *je_malloc(size_t size), *je_mallocx(size_t size, int flags);
void *je_realloc(void *old, size_t size);
void je_free(void *block);
int run(int unused);

static char *map(size_t size)
{
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void je_grow(void)
{
    next = mmap(NULL, ARENA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    end = next + ARENA;
}

__attribute__((constructor)) static void start(void)
{
    je_grow();
}

void *je_malloc(size_t size)
{
    if (size > (size_t)(end - next)) {
        next = map(ARENA);
        end = next + ARENA;
    }
    next += size;
    return next - size;
}

void *je_mallocx(size_t size, int flags)
{
    (void)flags;
    return je_malloc(size);
}

#ifdef HIDDEN_FREE
__attribute__((visibility("protected")))
#endif
void je_free(void *block)
{
    *(char *)block = 0;
}

void *je_realloc(void *old, size_t size)
{
    void *block = memcpy(je_malloc(size), old, 100);
    je_free(old);
    return block;
}

int run(int unused)
{
    (void)unused;
    je_free(je_realloc(je_malloc(100001), 100002));
    je_free(je_mallocx(100003, 0));
    return !je_malloc(100004) || map(123456) == MAP_FAILED;
}
