/* An export is pointed at the usual hook only if it is the function that this hook calls next. So
 * a pointer from dlsym equals the program's own, and no hook can come back to itself. */
#include "capture/hooks/redirect.h"

#include "capture/hooks/allocators.h"
#include "capture/hooks/entry_points.h"
#include "capture/hooks/mtrace.h"

#include <string.h>

typedef struct {
    const char *name, *alias;
    void *original; /* the C library's */
    void *hook;     /* NULL if the C library's export is left alone */
} memory_function;

static memory_function functions[] = {
    {.name = "malloc", .alias = "__libc_malloc"},
    {.name = "calloc", .alias = "__libc_calloc"},
    {.name = "realloc", .alias = "__libc_realloc"},
    {.name = "free", .alias = "__libc_free"},
    {.name = "free", .alias = "cfree"},
    {.name = "memalign", .alias = "__libc_memalign"},
    {.name = "valloc", .alias = "__libc_valloc"},
    {.name = "pvalloc", .alias = "__libc_pvalloc"},
    {.name = "aligned_alloc"},
    {.name = "posix_memalign"},
    {.name = "mmap", .alias = "mmap64"},
    {.name = "munmap"},
    {.name = "mremap"},
    {.name = "shmat"},
    {.name = "shmdt"},
    {.name = "brk"},
    {.name = "sbrk", .alias = "__sbrk"},
};

#define FOR_EACH_FUNCTION(f) \
    for (memory_function * (f) = functions; (f) < functions + sizeof functions / sizeof *(f); (f)++)

static mp_object self, allocator, c_library;
static const ElfW(Phdr) * c_code;
static void *dlsym_hook;
static bool exports_refused, calls_are_missed;

static const memory_function *function_named(const char *name)
{
    FOR_EACH_FUNCTION(f)
    {
        if (strcmp(f->name, name) == 0 || (f->alias && strcmp(f->alias, name) == 0))
            return f;
    }
    return NULL;
}

void *mp_unhooked_function(const char *name)
{
    const memory_function *f = function_named(name);
    return f && (exports_refused || !f->hook) ? f->original : NULL;
}

bool mp_imports_unhooked_function(const mp_object *library)
{
    FOR_EACH_FUNCTION(f)
    {
        if (mp_unhooked_function(f->name) && (mp_object_imports(library, f->name) ||
                                              (f->alias && mp_object_imports(library, f->alias))))
            return true;
    }
    return false;
}

bool mp_redirection_was_refused(void)
{
    return exports_refused;
}

/* The hook for the C library's heap function where the usual one calls another library's. */
static mp_entry_point *second_heap_row(const char *name)
{
    for (size_t i = MP_SIDE_ROWS_END; i < MP_C_LIBRARY_ROWS_END; i++)
        if (strcmp(mp_entry_points[i].name + strlen("c_library_"), name) == 0)
            return &mp_entry_points[i];
    return NULL;
}

static bool is_known_allocator(const void *function)
{
    return mp_object_segment(&allocator, function) &&
           (mp_object_function(&allocator, "mallocx") ||
            mp_object_function(&allocator, "tc_malloc") ||
            mp_object_function(&allocator, "mi_malloc"));
}

static void choose_hook(memory_function *f)
{
    f->original = mp_object_function(&c_library, f->name);
    if (!f->original)
        return;
    void *next = mp_next_named(f->name)->function;
    mp_entry_point *row = next == f->original ? NULL : second_heap_row(f->name);
    if (next == f->original) {
        f->hook = mp_object_function(&self, f->name);
    } else if (row) {
        row->real = f->original;
        f->hook = row->hook;
        /* Any other library may be a wrapper, which passes the call on to that second hook. */
        mp_process.hooks_may_nest |= !is_known_allocator(next);
    }
}

static void redirect_c_library(void)
{
    FOR_EACH_FUNCTION(f)
    {
        choose_hook(f);
    }
    mp_edit edit = {.object = c_library};
    FOR_EACH_FUNCTION(f)
    {
        if (f->hook)
            mp_edit_export(&edit, f->name, f->original, f->hook);
        if (f->hook && f->alias)
            mp_edit_export(&edit, f->alias, f->original, f->hook);
    }
    exports_refused = !mp_edit_end(&edit);
}

static void redirect_allocator(void)
{
    mp_edit edit = {.object = allocator};
    mp_hook_allocator(&edit);
    for (size_t i = MP_OWN_ROWS_END; i < MP_SIDE_ROWS_END; i++) {
        const char *name = mp_entry_points[i].name;
        mp_edit_export(&edit, name, mp_next_named(name)->function, mp_object_function(&self, name));
    }
    /* A wrapper has nothing of its own that a program would call. */
    calls_are_missed |= !mp_edit_end(&edit) && !mp_process.hooks_may_nest;
}

static void *bind_to_c_library(const mp_object *importer, const char *name, void *bound)
{
    /* The allocator's calls are part of one that has been through a hook. */
    if (importer->segments == allocator.segments && strncmp(name, "__libc_", 7) == 0) {
        const memory_function *f = function_named(name);
        return f && mp_find_first(name) == f->hook ? f->original : bound;
    }
    /* An import that is not bound yet will find the export as it was. */
    if (exports_refused && strncmp(name, "__libc_", 7) == 0)
        calls_are_missed |= function_named(name) != NULL;
    /* Most imports lead elsewhere, and their names need not be read. */
    if ((uintptr_t)bound - c_library.bias - c_code->p_vaddr >= c_code->p_memsz)
        return bound;
    FOR_EACH_FUNCTION(f)
    {
        if (bound == f->original && f->hook && f->alias && strcmp(name, f->alias) == 0)
            return f->hook;
    }
    return bound;
}

static void *bind(const mp_object *importer, const char *name, void *bound)
{
    if (importer->segments == allocator.segments)
        bound = mp_bind_for_mtrace(importer, name, bound);
    if (bound == MP_NEXT(dlsym)->function && !exports_refused)
        return dlsym_hook;
    bound = mp_relay_for(bound);
    return mp_bind_to_allocators(importer, name, bind_to_c_library(importer, name, bound));
}

static bool rebind_object(const mp_object *object, void *context)
{
    (void)context;
    if (object->segments != self.segments && object->segments != c_library.segments) {
        mp_edit edit = {.object = *object};
        mp_edit_imports(&edit, bind);
        calls_are_missed |= !mp_edit_end(&edit);
    }
    return false;
}

void mp_redirect_libraries(const mp_next_libraries *libraries)
{
    self = mp_own_object();
    allocator = libraries->allocator;
    c_library = libraries->c_library;
    c_code = mp_object_segment(&c_library, mp_object_function(&c_library, "gnu_get_libc_version"));
    redirect_c_library();
    if (allocator.segments != c_library.segments && !mp_program_has_malloc)
        redirect_allocator();
}

bool mp_rebind_imports(void *hook_of_dlsym)
{
    dlsym_hook = hook_of_dlsym;
    mp_visit_objects(rebind_object, NULL);
    return !calls_are_missed;
}
