#include "capture/hooks/bundled.h"

#include "capture/base/busy.h"
#include "capture/hooks/entry_points.h"
#include "capture/stacks/native/modules.h"

#include <string.h>

enum { NAME_SIZE = 64 };

typedef struct {
    const char *prefix;
    const char *free;        /* the row by which it is recognised */
    uint8_t first, end;      /* its rows of mp_bundled_functions */
    const char *own_library; /* how the name of a library starts that holds nothing else */
} family;

#define JEMALLOC "free", 0, MP_BUNDLED_STANDARD_END
#define TBB "free", MP_BUNDLED_JEMALLOC_END, MP_BUNDLED_TBB_END
#define MIMALLOC "mi_free", MP_BUNDLED_TBB_END, MP_BUNDLED_END

static const family families[] = {
    {"arrow_", MIMALLOC, NULL},       {"je_arrow_", JEMALLOC, NULL},
    {"duckdb_je_", JEMALLOC, NULL},   {"_rjem_", JEMALLOC, NULL}, /* Rust's tikv-jemallocator */
    {"je_", JEMALLOC, "libjemalloc"}, {"scalable_", TBB, "libtbbmalloc"},
};

#define FOR_EACH_FAMILY(kin)                                                                 \
    for (const family *(kin) = families; (kin) < families + sizeof families / sizeof *(kin); \
         (kin)++)

static mp_object allocator;
static atomic_bool has_hooked;

static bool starts_with(const char *text, const char *start)
{
    return text && start && strncmp(text, start, strlen(start)) == 0;
}

static const char *full_name(char name[NAME_SIZE], const family *kin, const char *function)
{
    stpcpy(stpcpy(name, kin->prefix), function);
    return name;
}

static bool imports_any(const mp_object *library, const family *kin, const char *shape)
{
    char name[NAME_SIZE];
    for (size_t i = kin->first; i < kin->end; i++)
        if (strcmp(mp_bundled_functions[i].shape, shape) == 0 &&
            mp_object_imports(library, full_name(name, kin, mp_bundled_functions[i].name)))
            return true;
    return false;
}

static bool can_be_followed(const mp_object *library, const family *kin)
{
    char name[NAME_SIZE];
    if (!mp_object_function(library, full_name(name, kin, kin->free)))
        return false;
    /* Its blocks would count twice if it stood behind malloc. */
    if (mp_object_function(library, "malloc") || mp_object_imports(&allocator, name))
        return false;
    size_t count = 0;
    for (size_t i = kin->first; i < kin->end; i++)
        count += !!mp_object_function(library, full_name(name, kin, mp_bundled_functions[i].name));
    if (count > mp_relays_left())
        return false;
    if (starts_with(mp_object_soname(library), kin->own_library))
        return true;
    /* A library that uses its own allocator without importing it calls it past any hook. */
    return imports_any(library, kin, "ALLOCATE") && imports_any(library, kin, "RELEASE");
}

void mp_hook_bundled_allocator(const mp_object *library, uint32_t serial)
{
    FOR_EACH_FAMILY(kin)
    {
        if (!can_be_followed(library, kin))
            continue;
        char name[NAME_SIZE];
        mp_edit edit = {.object = *library};
        for (size_t i = kin->first; i < kin->end; i++)
            mp_relay_export(&edit, serial, full_name(name, kin, mp_bundled_functions[i].name),
                            mp_bundled_functions[i].hook);
        mp_edit_end(&edit);
        has_hooked = true;
    }
}

static bool hook_at_start(const mp_object *library, void *context)
{
    (void)context;
    mp_hook_bundled_allocator(library, 0);
    return false;
}

void mp_hook_bundled_allocators(const mp_object *process_allocator)
{
    allocator = *process_allocator;
    if (!mp_program_has_malloc)
        mp_visit_objects(hook_at_start, NULL);
}

bool mp_in_bundled_allocator(uintptr_t address)
{
    const mp_loaded_module *module = has_hooked && !mp_busy_now() ? mp_module_at(address) : NULL;
    if (!module)
        return false;
    const mp_object *library = &module->object;
    char name[NAME_SIZE];
    FOR_EACH_FAMILY(kin)
    {
        void *free_function = mp_object_function(library, full_name(name, kin, kin->free));
        if (free_function && !mp_object_segment(library, free_function) &&
            (starts_with(mp_object_soname(library), kin->own_library) ||
             starts_with(mp_object_function_at(library, address), kin->prefix)))
            return true;
    }
    return false;
}
