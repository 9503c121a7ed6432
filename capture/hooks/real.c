#include "capture/hooks/real.h"

#include "capture/base/clock.h"
#include "capture/base/own_memory.h"
#include "capture/hooks/allocators.h"
#include "capture/hooks/bundled.h"
#include "capture/hooks/loader.h"
#include "capture/hooks/redirect.h"
#include "capture/record/caveats.h"
#include "capture/session/lifecycle.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* dlsym itself allocates, and the look-ups may be set off by an allocator that holds its own lock
 * while it maps memory. So until they are done, blocks come from here. */
enum { ARENA_SIZE = 32768, ALIGNMENT = 16 };
static _Alignas(ALIGNMENT) char arena[ARENA_SIZE];
static size_t arena_used, arena_blocks;

static bool begun, resolved;
static mp_real_allocator next;
bool mp_operators_are_standard;

static bool in_arena(const void *block)
{
    return (uintptr_t)block - (uintptr_t)arena < ARENA_SIZE;
}

static void *first_malloc(size_t size)
{
    mp_real_resolve();
    if (resolved)
        return next.malloc(size);
    if (size >= ARENA_SIZE - arena_used)
        return NULL;
    char *block = arena + arena_used;
    arena_used += (size / ALIGNMENT + 1) * ALIGNMENT;
    arena_blocks++;
    return memset(block, 0, size);
}

static void *first_calloc(size_t count, size_t size)
{
    mp_real_resolve();
    return resolved ? next.calloc(count, size) : first_malloc(count * size);
}

static void first_free(void *block)
{
    mp_real_resolve();
    if (resolved && !in_arena(block))
        next.free(block);
    else if (!resolved && in_arena(block) && --arena_blocks == 0)
        arena_used = 0;
}

static void *first_realloc(void *old, size_t size)
{
    mp_real_resolve();
    if (resolved && !in_arena(old))
        return next.realloc(old, size);
    char *block = first_malloc(size);
    size_t most = old ? (size_t)(arena + ARENA_SIZE - (char *)old) : 0;
    if (block && old) {
        memmove(block, old, size < most ? size : most);
        first_free(old);
    }
    return block;
}

mp_real_allocator mp_real = {first_malloc, first_calloc, first_realloc, first_free};

/* As the kernel laid them out: a count, the arguments, NULL, the environment. */
static char *const *first_environment(void)
{
    extern void *__libc_stack_end;
    char *const *words = __libc_stack_end;
    return words + (uintptr_t)words[0] + 2;
}

static void start_capture(bool missed_calls)
{
    mp_capture_init(&(mp_capture_config){.environment = environ ? environ : first_environment(),
                                         .missed_calls = missed_calls});
}

static void install_hooks(void)
{
    const mp_next_libraries libraries = mp_find_next_libraries();
    /* First, since the look-ups must find what this puts in place. */
    mp_hook_side_allocator(&libraries.allocator, &libraries.c_library);
    mp_hook_table_fill(&libraries);
    next = (mp_real_allocator){MP_NEXT(malloc)->function, MP_NEXT(calloc)->function,
                               MP_NEXT(realloc)->function, MP_NEXT(free)->function};
    mp_redirect_libraries(&libraries);
    mp_redirect_loader();
    mp_hook_bundled_allocators(&libraries.allocator);
    if (!mp_rebind_imports(mp_dlsym_hook))
        mp_caveats_raise(MP_CAVEAT_NO_REDIRECTION);
    mp_operators_are_standard = mp_examine_operators();
}

bool mp_real_resolve_for(uintptr_t caller)
{
    if (begun)
        return true;
    mp_bypass_sanitizer();
    mp_object object;
    if (mp_segment_at(caller, &object) && (uintptr_t)object.segments == getauxval(AT_PHDR))
        return false;
    mp_real_resolve();
    return true;
}

void mp_real_resolve(void)
{
    if (begun)
        return;
    begun = true;
    /* Installing the hooks maps memory, before mp_capture_init can do this. */
    mp_own_memory_install();
    mp_clock_install();
    int error = errno;
    bool is_sanitized = mp_bypass_sanitizer();
    if (mp_is_late())
        return;
    install_hooks();
    /* A sanitizer allocates while it sets itself up, so there the constructor starts the capture.
     */
    if (!is_sanitized)
        start_capture(false);
    resolved = true;
    mp_real = next;
    if (arena_blocks) {
        mp_real.realloc = first_realloc;
        mp_real.free = first_free;
    }
    errno = error;
}

void mp_real_use(mp_real_allocator allocator)
{
    mp_real = next = allocator;
    resolved = true;
}

void mp_start_preloaded(void)
{
    bool has_allocated = begun;
    mp_real_resolve();
    start_capture(has_allocated);
}
