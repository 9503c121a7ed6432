#include "capture/hooks/hook_table.h"

#include "capture/base/busy.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>

#define DESCRIBE(name) {#name, NULL},
mp_next_function mp_hook_table[MP_HOOK_ROWS] = {MP_HOOKED_FUNCTIONS(DESCRIBE)};

static uintptr_t allocator_start, allocator_size; /* of its code */
bool mp_program_has_malloc;

static void *find(void *handle, const char *name)
{
    mp_busy_scope scope = mp_busy_begin(MP_IN_CALL);
    void *function = dlsym(handle, name);
    /* A look-up that succeeds clears the error. dlerror would translate it, and the caller of
     * malloc may hold the lock of the translations, as bindtextdomain does. */
    if (!function)
        (void)dlsym(RTLD_DEFAULT, "dlsym");
    mp_busy_end(scope);
    return function;
}

void *mp_find_first(const char *name)
{
    return find(RTLD_DEFAULT, name);
}

static bool is_own_or_c_library(const mp_object *object, void *is_c_library)
{
    *(bool *)is_c_library = mp_object_function(object, "gnu_get_libc_version");
    return *(bool *)is_c_library || object->segments == mp_own_object().segments;
}

bool mp_is_late(void)
{
    static bool is_known, is_late;
    if (!is_known)
        mp_visit_objects(is_own_or_c_library, &is_late);
    is_known = true;
    return is_late;
}

typedef struct {
    const char *name;
    bool past_program;
    void *function;
} definition_search;

static bool defines_function(const mp_object *object, void *context)
{
    definition_search *search = context;
    if (search->past_program && object->segments != mp_own_object().segments)
        search->function = mp_object_function(object, search->name);
    search->past_program = true;
    return search->function;
}

/* A late library's RTLD_NEXT is the C library, whatever allocator the program uses. It takes the
 * place that a preloaded one has: next to the program. */
void *mp_find_next(const char *name)
{
    if (!mp_is_late())
        return find(RTLD_NEXT, name);
    definition_search search = {.name = name};
    mp_visit_objects(defines_function, &search);
    return search.function;
}

static bool share_segment(const void *function, const void *other)
{
    mp_object object;
    return mp_segment_at((uintptr_t)function, &object) == mp_segment_at((uintptr_t)other, &object);
}

/* Whether a name's first definition is this library's. It is not if the program has its own. */
static bool is_interposed(const char *name)
{
    mp_object program;
    if (mp_is_late())
        return !mp_segment_at(getauxval(AT_PHDR), &program) || !mp_object_function(&program, name);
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

bool mp_bypass_sanitizer(void)
{
    extern void __sanitizer_set_report_path(const char *)
        __attribute__((weak, visibility("default")));
    static atomic_flag is_bypassed;
    if (__sanitizer_set_report_path && !atomic_flag_test_and_set(&is_bypassed))
        mp_bind_own_imports();
    return __sanitizer_set_report_path;
}

void *mp_resolve_one(mp_next_function *next)
{
    mp_bypass_sanitizer();
    return next->function = mp_find_next(next->name);
}

const mp_next_function *mp_next_named(const char *name)
{
    for (size_t row = 0; row < MP_HOOK_ROWS; row++)
        if (strcmp(mp_hook_table[row].name, name) == 0)
            return &mp_hook_table[row];
    return NULL;
}

typedef struct {
    const void *visible_malloc; /* the one that dlsym finds */
    bool past_self;
    mp_next_libraries found;
} allocator_search;

/* The program asks for a version of each name, so it finds definitions that dlsym passes over. */
static bool provides_malloc(const mp_object *object, void *context)
{
    allocator_search *search = context;
    if (!search->past_self) {
        search->past_self = mp_is_late() || mp_object_segment(object, provides_malloc);
        return false;
    }
    search->found.allocator = *object;
    search->found.is_hidden = !mp_object_segment(object, search->visible_malloc);
    return !search->found.is_hidden || mp_object_function(object, "malloc");
}

mp_next_libraries mp_find_next_libraries(void)
{
    allocator_search search = {.visible_malloc = mp_find_next("malloc")};
    mp_visit_objects(provides_malloc, &search);
    mp_segment_at((uintptr_t)mp_find_next("gnu_get_libc_version"), &search.found.c_library);
    return search.found;
}

void mp_hook_table_fill(const mp_next_libraries *libraries)
{
    const mp_object *allocator = &libraries->allocator;
    for (mp_next_function *next = mp_hook_table; next < mp_hook_table + MP_HOOK_ROWS; next++) {
        void *own = libraries->is_hidden ? mp_object_function(allocator, next->name) : NULL;
        next->function = own ? own : mp_find_next(next->name);
    }
    mp_program_has_malloc = !is_interposed("malloc");
    const ElfW(Phdr) *code = mp_object_segment(allocator, MP_NEXT(malloc)->function);
    if (code && allocator->segments != libraries->c_library.segments) {
        allocator_start = allocator->bias + code->p_vaddr;
        allocator_size = code->p_memsz;
    }
}

static bool is_standard(const mp_next_function *next)
{
    Dl_info place;
    if (!is_interposed(next->name))
        return false;
    if (!next->function || mp_in_allocator((uintptr_t)next->function))
        return true;
    return dladdr(next->function, &place) &&
           (strstr(place.dli_fname, "libstdc++") || strstr(place.dli_fname, "libc++"));
}

bool mp_examine_operators(void)
{
    mp_edit self = {.object = mp_own_object()};
    bool standard = !mp_program_has_malloc;
    for (const mp_next_function *next = mp_hook_table; next < mp_hook_table + MP_OPERATOR_ROWS;
         next++) {
        standard = standard && is_standard(next);
        if (!next->function)
            mp_edit_export(&self, next->name, mp_object_function(&self.object, next->name), NULL);
    }
    mp_edit_end(&self);
    return standard;
}
