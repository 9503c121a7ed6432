/* An allocator whose strdup and strndup do not call malloc by its name, as in mimalloc from 2.1.4.
 * With MAIN, a program that uses the two. */
#include <stdlib.h>
#include <string.h>

#ifdef MAIN
int main(void)
{
    static char text[100003];
    memset(text, 'x', sizeof text - 1);
    free(strndup(text, 100000));
    return strdup(text) == NULL;
}
#else
static _Alignas(16) char heap[1 << 24];
static size_t used;

static void *take(size_t size)
{
    return heap + __atomic_fetch_add(&used, size / 16 * 16 + 16, __ATOMIC_RELAXED);
}

void *malloc(size_t size)
{
    return take(size);
}

void *calloc(size_t count, size_t size)
{
    return take(count * size);
}

void *realloc(void *old, size_t size)
{
    return old ? memmove(take(size), old, size) : take(size);
}

void free(void *block)
{
    (void)block;
}

char *strndup(const char *text, size_t most)
{
    size_t length = strnlen(text, most);
    return memcpy(take(length + 1), text, length);
}

char *strdup(const char *text)
{
    return memcpy(take(strlen(text) + 1), text, strlen(text) + 1);
}
#endif
