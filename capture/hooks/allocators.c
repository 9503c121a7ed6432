/* This library exports none of an allocator's own functions: programs test for them as weak
 * symbols, and a plug-in may have a private copy of an allocator built in. */
#include "capture/hooks/allocators.h"

#include "capture/stacks/native/unwind.h"

#include <string.h>

static mp_object allocator;

/* The mi_malloc in the global scope at the start, if that is not the side allocator's. */
static void *other_mi_malloc;

/* `look_up` is NULL for a library that the loader is still working on. */
static void hook_rows(mp_edit *edit, size_t end, void *(*look_up)(const char *name))
{
    for (mp_entry_point *row = mp_entry_points; row < mp_entry_points + end; row++) {
        void *real = mp_object_function(&edit->object, row->name);
        if (!real || (row->real && row->real != real))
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
    mp_aligned_malloc_takes_size_first |= mp_mimalloc_takes_size_first(&allocator);
    hook_rows(edit, MP_OWN_ROWS_END, mp_find_first);
}

bool mp_is_allocator(const mp_object *object)
{
    return object->segments == allocator.segments ||
           object->segments == mp_side_allocator.object.segments;
}

void *mp_bind_to_allocators(const mp_object *importer, const char *name, void *bound)
{
    if (mp_is_allocator(importer))
        return mp_bind_within_allocator(importer, name, bound);
    if (!mp_in_allocator((uintptr_t)bound) && !mp_in_side_allocator((uintptr_t)bound))
        return bound;
    const mp_entry_point *row = mp_entry_point_named(name, MP_SIDE_ROWS_END);
    return row && bound == row->real ? row->hook : bound;
}

/* A library that has mimalloc built in calls it directly, so its arenas must stay in sight. So must
 * those of one whose hooks are taken: some of its calls would go unseen. */
static bool can_be_side_allocator(const mp_object *library, const mp_object *main_allocator)
{
    const char prefix[] = "libmimalloc";
    /* It was, before the process was detached from. */
    if (mp_in_side_allocator((uintptr_t)mp_object_function(library, "mi_malloc")))
        return true;
    if (mp_side_allocator.size || other_mi_malloc ||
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
    mp_side_allocator.object = *library;
    mp_side_allocator.start = library->bias + code->p_vaddr;
    mp_side_allocator.size = code->p_memsz;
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
        mp_aligned_malloc_takes_size_first |= mp_mimalloc_takes_size_first(&library);
    else
        other_mi_malloc = first;
}

static void forget_side_allocator(void)
{
    for (mp_entry_point *row = mp_entry_points; row < mp_entry_points + MP_SIDE_ROWS_END; row++)
        if (mp_in_side_allocator((uintptr_t)row->real))
            row->real = NULL;
    mp_side_allocator.size = 0;
    mp_side_allocator.is_new = false;
}

void mp_consider_side_allocator(const mp_object *library, uint32_t serial)
{
    static uint32_t side_serial; /* 0 for one that was there from the start, and so stays */
    if (side_serial && mp_module_serial_at(mp_side_allocator.start) != side_serial) {
        forget_side_allocator();
        side_serial = 0;
    }
    if (can_be_side_allocator(library, &allocator) && hook_side_allocator(library, NULL)) {
        side_serial = serial;
        mp_side_allocator.is_new = true;
    }
}
