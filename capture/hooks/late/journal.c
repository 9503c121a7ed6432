#include "capture/hooks/late/journal.h"

#include "capture/hooks/allocators.h"
#include "capture/hooks/late/trampolines.h"
#include "capture/stacks/native/modules.h"

#include <string.h>

enum { MOST_EDITS = 1024, FILTER_SIZE = 4096 };

/* The symbol and the name lie in their object, which may have been unloaded since. */
typedef struct {
    ElfW(Sym) * symbol;
    const char *name;
    void *original, *hook;
} export_edit;

static export_edit edits[MOST_EDITS];
static _Atomic size_t edit_count;
static bool is_open;

/* Marks the originals and the hooks, since a large program has a million imports of other things.
 */
static bool filter[FILTER_SIZE];

#define FOR_EACH_EDIT(e) for (export_edit * (e) = edits; (e) < edits + edit_count; (e)++)

static bool *filter_for(const void *function)
{
    return &filter[(uintptr_t)function / 16 % FILTER_SIZE];
}

static bool note_edit(ElfW(Sym) * symbol, const char *name, const void *original, const void *hook)
{
    if (!is_open || !hook || mp_has_trampoline(original))
        return false;
    /* A library that comes and goes takes the same place each time. */
    export_edit *place = edits;
    while (place < edits + edit_count && place->symbol != symbol)
        place++;
    if (place == edits + MOST_EDITS)
        return false;
    *place = (export_edit){symbol, name, (void *)original, (void *)hook};
    edit_count += place == edits + edit_count;
    *filter_for(original) = *filter_for(hook) = true;
    return true;
}

void mp_journal_begin(void)
{
    edit_count = 0;
    is_open = true;
    mp_export_edit_gate = note_edit;
}

/* Without a name, any of the function's names will do. */
static void *hook_for(const char *name, void *bound)
{
    if (!*filter_for(bound))
        return bound;
    FOR_EACH_EDIT(e)
    {
        if (e->original == bound && (!name || strcmp(name, e->name) == 0))
            return e->hook;
    }
    return bound;
}

static void *bind_to_hook(const mp_object *importer, const char *name, void *bound)
{
    void *hook = hook_for(name, bound);
    return hook != bound && name && mp_is_allocator(importer)
               ? mp_bind_within_allocator(importer, name, hook)
               : hook;
}

static void *bind_to_original(const mp_object *importer, const char *name, void *bound)
{
    (void)importer;
    (void)name;
    if (!*filter_for(bound))
        return bound;
    FOR_EACH_EDIT(e)
    {
        if (e->hook == bound)
            return e->original;
    }
    return bound;
}

/* From glibc 2.32 the loader looks its allocator up once, and keeps the pointers with no import. */
static void edit_loaders_pointers(mp_edit *edit, mp_binder *binder)
{
    const mp_object *loader = &edit->object;
    for (const ElfW(Phdr) *s = loader->segments; s < loader->segments + loader->segment_count;
         s++) {
        void **words = (void **)(loader->bias + s->p_vaddr);
        for (size_t i = 0; s->p_type == PT_GNU_RELRO && i < s->p_memsz / sizeof *words; i++) {
            void *wanted = binder(loader, NULL, words[i]);
            if (wanted != words[i])
                mp_edit_word(edit, &words[i], (uintptr_t)wanted);
        }
    }
}

static void restore_exports(mp_edit *edit)
{
    const uintptr_t bias = edit->object.bias;
    FOR_EACH_EDIT(e)
    {
        if (mp_object_segment(&edit->object, &e->symbol->st_value) &&
            bias + e->symbol->st_value == (uintptr_t)e->hook)
            mp_edit_word(edit, &e->symbol->st_value, (uintptr_t)e->original - bias);
    }
}

typedef struct {
    mp_binder *binder;
    bool refused;
} rebinding_pass;

static bool rebind_object(const mp_object *object, void *context)
{
    rebinding_pass *pass = context;
    if (object->segments == mp_own_object().segments)
        return false;
    mp_edit edit = {.object = *object};
    mp_edit_imports(&edit, pass->binder);
    if (mp_object_segment(object, (void *)mp_loader.start))
        edit_loaders_pointers(&edit, pass->binder);
    pass->refused |= !mp_edit_end(&edit);
    return false;
}

bool mp_journal_bind_imports(void)
{
    rebinding_pass pass = {.binder = bind_to_hook};
    mp_visit_objects(rebind_object, &pass);
    return !pass.refused;
}

static bool restore_object(const mp_object *object, void *context)
{
    (void)context;
    mp_edit edit = {.object = *object};
    restore_exports(&edit);
    mp_edit_end(&edit);
    return false;
}

void mp_journal_undo(void)
{
    is_open = false;
    /* Exports first, or lazy binding would lead imports to the hooks again. */
    mp_visit_objects(restore_object, NULL);
    mp_visit_objects(rebind_object, &(rebinding_pass){.binder = bind_to_original});
}
