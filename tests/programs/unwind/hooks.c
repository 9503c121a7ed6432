/* Shows the loader's allocations to the registry, as the preload library does. These run before a
 * sanitizer is ready, so they are built without one. */
#include "tests/programs/unwind/scenario.h"

#include <stdlib.h>

#define HOOK __attribute__((visibility("default")))
#define NEXT(name) (__interceptor_##name ? __interceptor_##name : __libc_##name)

extern __typeof__(malloc) __libc_malloc, __interceptor_malloc __attribute__((weak));
extern __typeof__(calloc) __libc_calloc, __interceptor_calloc __attribute__((weak));
extern __typeof__(free) __libc_free, __interceptor_free __attribute__((weak));

static void note(void *return_address, const void *freed)
{
    if (!hooks_see_loader || !mp_called_by_loader((uintptr_t)return_address))
        return;
    mp_modules_note_loader_call(freed, NULL);
    if (on_loader_call)
        on_loader_call();
}

HOOK void *malloc(size_t size)
{
    note(__builtin_return_address(0), NULL);
    return NEXT(malloc)(size);
}

HOOK void *calloc(size_t count, size_t size)
{
    note(__builtin_return_address(0), NULL);
    return NEXT(calloc)(count, size);
}

HOOK void free(void *block)
{
    note(__builtin_return_address(0), block);
    NEXT(free)(block);
}
