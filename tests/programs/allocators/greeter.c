/* Greets from the heap. -DOWN=NAME gives it a built-in allocator, and -DMARK=SECTION or
 * -DMESSAGE=TEXT leaves in its file what such an allocator does. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef OWN
static _Alignas(16) char pool[1 << 20];

void *OWN(size_t size)
{
    static size_t used;
    static volatile int locked;
    if (locked++)
        abort();
    munmap(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
    locked--;
    used += (size / 16 + 1) * 16;
    return pool + sizeof pool - used;
}

void free(void *block)
{
    (void)block;
}
#endif

#ifdef MARK
__attribute__((used, section(MARK))) static const char mark[] = "mark";
#endif

#ifdef MESSAGE
const char message[] = MESSAGE;
#endif

int main(void)
{
    char *greeting = malloc(100001);
    memcpy(greeting, "hello", sizeof "hello");
    puts(greeting);
    free(greeting);
#ifdef SHOW_PRELOAD
    puts(getenv("LD_PRELOAD"));
#endif
    return 0;
}
