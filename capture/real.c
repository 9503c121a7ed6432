#include "capture/real.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>

/* Before glibc 2.34, dlsym itself allocates. */
enum { ARENA_SIZE = 4096, ALIGNMENT = 16 };
static _Alignas(ALIGNMENT) char arena[ARENA_SIZE];
static size_t arena_used;

static bool begun;
static mp_real_allocator next;
static uintptr_t allocator_start, allocator_end;

static bool in_arena(const void *block)
{
    return (uintptr_t)block - (uintptr_t)arena < ARENA_SIZE;
}

static void *first_malloc(size_t size)
{
    mp_real_resolve();
    if (next.malloc)
        return next.malloc(size);
    if (size >= ARENA_SIZE - arena_used)
        return NULL;
    char *block = arena + arena_used;
    arena_used += (size / ALIGNMENT + 1) * ALIGNMENT;
    return block;
}

static void *first_calloc(size_t count, size_t size)
{
    mp_real_resolve();
    return next.calloc ? next.calloc(count, size) : first_malloc(count * size);
}

static void *first_realloc(void *old, size_t size)
{
    mp_real_resolve();
    if (next.realloc && !in_arena(old))
        return next.realloc(old, size);
    char *block = first_malloc(size);
    size_t most = old ? (size_t)(arena + ARENA_SIZE - (char *)old) : 0;
    if (block && old)
        memmove(block, old, size < most ? size : most);
    return block;
}

static void first_free(void *block)
{
    mp_real_resolve();
    if (next.free && !in_arena(block))
        next.free(block);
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

void *mp_find_next(const char *name)
{
    return find(RTLD_NEXT, name);
}

typedef struct {
    uintptr_t address, start, end;
} segment_search;

static int find_segment(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    segment_search *search = context;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && search->address - start < segment->p_memsz) {
            *search = (segment_search){search->address, start, start + segment->p_memsz};
            return 1;
        }
    }
    return 0;
}

static segment_search segment_of(uintptr_t address)
{
    segment_search search = {.address = address};
    dl_iterate_phdr(find_segment, &search);
    return search;
}

bool mp_is_interposed(const char *name)
{
    /* A program that is not position-independent and takes a function's address defines a stub
     * for it, which still leads here. */
    void *function = find(RTLD_DEFAULT, name);
    if (segment_of((uintptr_t)function).start == segment_of((uintptr_t)find).start)
        return true;
    Dl_info place;
    const ElfW(Sym) *symbol = NULL;
    return function && dladdr1(function, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           symbol->st_shndx == SHN_UNDEF;
}

bool mp_in_allocator(uintptr_t address)
{
    return address - allocator_start < allocator_end - allocator_start;
}

void mp_real_resolve(void)
{
    extern MP_HIDDEN mp_next_function __start_mp_next[], __stop_mp_next[];
    if (begun)
        return;
    begun = true;
    int error = errno;
    next = (mp_real_allocator){mp_find_next("malloc"), mp_find_next("calloc"),
                               mp_find_next("realloc"), mp_find_next("free")};
    mp_real = next;
    if (arena_used) {
        mp_real.realloc = first_realloc;
        mp_real.free = first_free;
    }
    segment_search allocator = segment_of((uintptr_t)next.malloc);
    if (allocator.start != segment_of((uintptr_t)mp_find_next("gnu_get_libc_version")).start) {
        allocator_start = allocator.start;
        allocator_end = allocator.end;
    }
    for (mp_next_function *each = __start_mp_next; each < __stop_mp_next; each++)
        each->function = mp_find_next(each->name);
    mp_program_has_malloc = !mp_is_interposed("malloc");
    errno = error;
}
