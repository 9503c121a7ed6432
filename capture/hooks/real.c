#include "capture/hooks/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

/* dlsym itself allocates, and the look-ups may be set off by an allocator that holds its own lock
 * while it maps memory. So until they are done, blocks come from here. */
enum { ARENA_SIZE = 32768, ALIGNMENT = 16 };
static _Alignas(ALIGNMENT) char arena[ARENA_SIZE];
static size_t arena_used, arena_blocks;

static bool begun, resolved;
static mp_real_allocator next;
static uintptr_t allocator_start, allocator_size;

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

bool mp_program_has_malloc;

static void *find(void *scope, const char *name)
{
    uint8_t busy = mp_thread.busy;
    mp_thread.busy = MP_IN_CALL;
    void *function = dlsym(scope, name);
    /* The first call hands the message over, and the second frees it. */
    if (!function && dlerror())
        dlerror();
    mp_thread.busy = busy;
    return function;
}

void *mp_find_first(const char *name)
{
    return find(RTLD_DEFAULT, name);
}

static bool share_segment(const void *function, const void *other)
{
    mp_object object;
    return mp_segment_at((uintptr_t)function, &object) == mp_segment_at((uintptr_t)other, &object);
}

bool mp_is_interposed(const char *name)
{
    /* A program that is not position-independent and takes a function's address defines a stub
     * for it, which still leads here. */
    void *function = mp_find_first(name);
    if (share_segment(function, find))
        return true;
    Dl_info place;
    const ElfW(Sym) *symbol = NULL;
    return function && dladdr1(function, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           symbol->st_shndx == SHN_UNDEF;
}

bool mp_in_allocator(uintptr_t address)
{
    return address - allocator_start < allocator_size;
}

MP_NEXT(malloc);
MP_NEXT(calloc);
MP_NEXT(realloc);
MP_NEXT(free);

extern MP_HIDDEN mp_next_function __start_mp_next[], __stop_mp_next[];

const mp_next_function *mp_next_named(const char *name)
{
    for (const mp_next_function *each = __start_mp_next; each < __stop_mp_next; each++)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

typedef struct {
    const void *visible_malloc; /* the one that dlsym finds */
    bool past_self;
    bool hidden; /* its functions have no default version, as in libc_malloc_debug */
    mp_object library;
} allocator_search;

/* The program asks for a version of each name, so it finds definitions that dlsym passes over. */
static bool provides_malloc(const mp_object *object, void *context)
{
    allocator_search *search = context;
    if (!search->past_self) {
        search->past_self = mp_object_segment(object, provides_malloc);
        return false;
    }
    search->library = *object;
    search->hidden = !mp_object_segment(object, search->visible_malloc);
    return !search->hidden || mp_object_function(object, "malloc");
}

static void find_next_functions(const allocator_search *allocator)
{
    for (mp_next_function *each = __start_mp_next; each < __stop_mp_next; each++) {
        void *own = allocator->hidden ? mp_object_function(&allocator->library, each->name) : NULL;
        each->function = own ? own : find(RTLD_NEXT, each->name);
    }
    next = (mp_real_allocator){next_malloc.function, next_calloc.function, next_realloc.function,
                               next_free.function};
}

static void find_libraries(void)
{
    allocator_search allocator = {.visible_malloc = find(RTLD_NEXT, "malloc")};
    mp_visit_objects(provides_malloc, &allocator);
    mp_object c_library;
    mp_segment_at((uintptr_t)find(RTLD_NEXT, "gnu_get_libc_version"), &c_library);
    mp_hook_side_allocator(&allocator.library, &c_library);
    find_next_functions(&allocator);
    mp_program_has_malloc = !mp_is_interposed("malloc");

    const ElfW(Phdr) *code = mp_object_segment(&allocator.library, next.malloc);
    if (code && allocator.library.segments != c_library.segments) {
        allocator_start = allocator.library.bias + code->p_vaddr;
        allocator_size = code->p_memsz;
    }
    mp_redirect_libraries(&allocator.library, &c_library);
}

bool mp_real_resolve_for(uintptr_t caller)
{
    mp_object object;
    if (!begun && mp_segment_at(caller, &object) &&
        (uintptr_t)object.segments == getauxval(AT_PHDR))
        return false;
    mp_real_resolve();
    return true;
}

void mp_real_resolve(void)
{
    if (begun)
        return;
    begun = true;
    int error = errno;
    find_libraries();
    mp_examine_operators();
    resolved = true;
    mp_real = next;
    if (arena_blocks) {
        mp_real.realloc = first_realloc;
        mp_real.free = first_free;
    }
    errno = error;
}
