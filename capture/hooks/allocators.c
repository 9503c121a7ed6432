/* This library exports none of an allocator's own functions: programs test for them as weak
 * symbols, and a plug-in may have a private copy of an allocator built in. */
#include "capture/hooks/allocators.h"

#include "capture/hooks/entry_points.h"
#include "capture/hooks/real.h"
#include "capture/stacks/native/unwind.h"

#include <errno.h>
#include <string.h>

static mp_object allocator, side_allocator;
static _Atomic uintptr_t side_start, side_size; /* of its code */
atomic_bool mp_side_allocator_is_new;

/* The mi_malloc in the global scope at the start, if that is not the side allocator's. */
static void *other_mi_malloc;

bool mp_in_side_allocator(uintptr_t address)
{
    return address - side_start < side_size;
}

static mp_entry_point *row_named(const char *name, size_t end)
{
    for (mp_entry_point *row = mp_entry_points; row < mp_entry_points + end; row++)
        if (row->real && strcmp(row->name, name) == 0)
            return row;
    return NULL;
}

/* mimalloc swapped the parameters in 1.9.9, 2.3.1 and 3.3.1. Its version number had fewer digits
 * until shortly before that. */
static bool takes_size_first(const mp_object *library)
{
    int (*get_version)(void) = mp_object_function(library, "mi_version");
    int version = get_version ? get_version() : 0;
    return version >= 10000 && version % 10000 >= (version < 20000 ? 909 : 301);
}

/* `look_up` is NULL for a library that the loader is still working on. */
static void hook_rows(mp_edit *edit, size_t end, void *(*look_up)(const char *name))
{
    for (mp_entry_point *row = mp_entry_points; row < mp_entry_points + end; row++) {
        void *real = row->real ? NULL : mp_object_function(&edit->object, row->name);
        if (!real)
            continue;
        row->real = real;
        row->first = look_up ? look_up(row->name) : real;
        mp_edit_export(edit, row->name, real, row->hook);
    }
}

void mp_hook_allocator(mp_edit *edit)
{
    allocator = edit->object;
    mp_size_class_of = mp_object_function(&allocator, "nallocx");
    mp_aligned_malloc_takes_size_first |= takes_size_first(&allocator);
    hook_rows(edit, MP_OWN_ROWS_END, mp_find_first);
}

/* An allocator's calls of itself must not reach a hook, or a block could count twice. */
static void *bind_within(const mp_object *library, const char *name, void *bound)
{
    const mp_entry_point *row = row_named(name, MP_OWN_ROWS_END);
    if (row && mp_object_segment(library, row->real))
        return row->first;
    bool allocates = strcmp(name, "malloc") == 0 || strcmp(name, "aligned_alloc") == 0;
    void *own = allocates ? mp_next_named(name)->function : NULL;
    return mp_object_segment(library, own) ? own : bound;
}

void *mp_bind_to_allocators(const mp_object *importer, const char *name, void *bound)
{
    if (importer->segments == allocator.segments || importer->segments == side_allocator.segments)
        return bind_within(importer, name, bound);
    if (!mp_in_allocator((uintptr_t)bound) && !mp_in_side_allocator((uintptr_t)bound))
        return bound;
    const mp_entry_point *row = row_named(name, MP_SIDE_ROWS_END);
    return row && bound == row->real ? row->hook : bound;
}

/* A library that has mimalloc built in calls it directly, so its arenas must stay in sight. So must
 * those of one whose hooks are taken: some of its calls would go unseen. */
static bool can_be_side_allocator(const mp_object *library, const mp_object *main_allocator)
{
    const char prefix[] = "libmimalloc";
    if (side_size || other_mi_malloc ||
        strncmp(mp_object_soname(library), prefix, sizeof prefix - 1) != 0 ||
        !mp_object_function(library, "mi_malloc"))
        return false;
    for (mp_entry_point *row = mp_entry_points; row < mp_entry_points + MP_OWN_ROWS_END; row++)
        if (mp_object_function(main_allocator, row->name) && mp_object_function(library, row->name))
            return false;
    return true;
}

static bool hook_side_allocator(const mp_object *library, void *(*look_up)(const char *name))
{
    const ElfW(Phdr) *code = mp_object_segment(library, mp_object_function(library, "mi_malloc"));
    mp_edit edit = {.object = *library};
    hook_rows(&edit, MP_SIDE_ROWS_END, look_up);
    if (!mp_edit_end(&edit) || !code)
        return false;
    side_allocator = *library;
    side_start = library->bias + code->p_vaddr;
    side_size = code->p_memsz;
    return true;
}

void mp_hook_side_allocator(const mp_object *main_allocator, const mp_object *c_library)
{
    const mp_object none = {0};
    void *first = mp_find_first("mi_malloc");
    mp_object library;
    if (!mp_segment_at((uintptr_t)first, &library))
        return;
    bool apart = main_allocator->segments != c_library->segments;
    if (can_be_side_allocator(&library, apart ? main_allocator : &none) &&
        hook_side_allocator(&library, mp_find_first))
        mp_aligned_malloc_takes_size_first |= takes_size_first(&library);
    else
        other_mi_malloc = first;
}

static void forget_side_allocator(void)
{
    for (mp_entry_point *row = mp_entry_points; row < mp_entry_points + MP_SIDE_ROWS_END; row++)
        if (mp_in_side_allocator((uintptr_t)row->real))
            row->real = NULL;
    side_size = 0;
    mp_side_allocator_is_new = false;
}

void mp_consider_side_allocator(const mp_object *library, uint32_t serial)
{
    static uint32_t side_serial; /* 0 for one that was there from the start, and so stays */
    if (side_serial && mp_module_serial_at(side_start) != side_serial) {
        forget_side_allocator();
        side_serial = 0;
    }
    if (can_be_side_allocator(library, &allocator) && hook_side_allocator(library, NULL)) {
        side_serial = serial;
        mp_side_allocator_is_new = true;
    }
}

static void *unbind_own_hook(const mp_object *importer, const char *name, void *bound)
{
    /* Its calls of the C library's names, such as strdup, were not meant for itself. */
    return strncmp(name, "mi_", 3) == 0 ? bind_within(importer, name, bound) : bound;
}

void mp_settle_side_allocator(const void *function)
{
    if (!mp_in_side_allocator((uintptr_t)function) ||
        !atomic_exchange(&mp_side_allocator_is_new, false))
        return;
    int error = errno;
    mp_aligned_malloc_takes_size_first = takes_size_first(&side_allocator);
    mp_edit edit = {.object = side_allocator};
    mp_edit_imports(&edit, unbind_own_hook);
    mp_edit_end(&edit);
    errno = error;
}
