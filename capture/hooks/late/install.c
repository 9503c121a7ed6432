#include "capture/hooks/late/install.h"

#include "capture/hooks/allocators.h"
#include "capture/hooks/hooks.h"
#include "capture/hooks/late/journal.h"
#include "capture/hooks/late/trampolines.h"
#include "capture/hooks/loader.h"
#include "capture/hooks/python_waits.h"
#include "capture/hooks/redirect.h"
#include "capture/record/module_events.h"
#include "capture/stacks/native/modules.h"

/* These hooks have no row in the table, since they call another's real function. */
static const char *const rowless[] = {"execl", "execle", "execlp", "execv", "execvp", "_Exit"};

static bool is_installed;

static void *own_hook(const char *name)
{
    const mp_object self = mp_own_object();
    return mp_object_function(&self, name);
}

/* A free that passed the hooks by would leave a leak that never was, and programs do keep pointers
 * to these two, as destructors and in tables of allocators. So they are caught at their entry. */
static void use_next_allocator(void)
{
    mp_real_allocator next = {MP_NEXT(malloc)->function, MP_NEXT(calloc)->function,
                              MP_NEXT(realloc)->function, MP_NEXT(free)->function};
    if (!mp_program_has_malloc) {
        next.free = mp_trampoline_prepare(next.free, own_hook("free"));
        next.realloc = mp_trampoline_prepare(next.realloc, own_hook("realloc"));
    }
    mp_real_use(next);
    mp_trampolines_switch(true);
    if (mp_program_has_malloc)
        mp_caveats_raise(MP_CAVEAT_OWN_MALLOC);
    else if (!mp_has_trampoline(MP_NEXT(free)->function) ||
             !mp_has_trampoline(MP_NEXT(realloc)->function))
        mp_caveats_raise(MP_CAVEAT_SAVED_POINTERS);
}

/* `edit` goes on from one name to the next, since nearly all are the C library's. */
static void redirect_export(mp_edit *edit, const char *name, void *real)
{
    if (!real)
        return;
    if (!mp_object_segment(&edit->object, real)) {
        mp_edit_end(edit);
        *edit = (mp_edit){0};
        mp_segment_at((uintptr_t)real, &edit->object);
    }
    mp_edit_export(edit, name, real, own_hook(name));
}

static void redirect_other_exports(void)
{
    mp_edit edit = {0};
    for (size_t row = 0; row < MP_HOOK_ROWS; row++) {
        const mp_next_function *next = &mp_hook_table[row];
        /* The C++ runtime's operators may be a plug-in's alone, and they reach malloc anyway. */
        if (row >= MP_OPERATOR_ROWS || mp_in_allocator((uintptr_t)next->function))
            redirect_export(&edit, next->name, next->function);
    }
    for (size_t i = 0; i < sizeof rowless / sizeof *rowless; i++)
        redirect_export(&edit, rowless[i], mp_find_next(rowless[i]));
    mp_edit_end(&edit);
}

static void hook_python(void)
{
    mp_python_join();
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        const mp_loaded_module *module = mp_module_at((uintptr_t)map->l_ld);
        if (module)
            mp_hook_parallel_regions(module);
    }
}

void mp_install_late_hooks(void)
{
    mp_modules_catch_up();
    mp_publish_modules(NULL);
    mp_journal_begin();
    const mp_next_libraries libraries = mp_find_next_libraries();
    mp_hook_table_fill(&libraries);
    use_next_allocator();
    mp_hook_side_allocator(&libraries.allocator, &libraries.c_library);
    mp_redirect_libraries(&libraries);
    mp_redirect_loader();
    mp_hook_bundled_allocators(&libraries.allocator);
    redirect_other_exports();
    hook_python();
    if (!mp_journal_bind_imports() || mp_redirection_was_refused())
        mp_caveats_raise(MP_CAVEAT_NO_REDIRECTION);
    is_installed = true;
}

void mp_remove_late_hooks(void)
{
    if (!is_installed)
        return;
    is_installed = false;
    mp_python_leave();
    mp_journal_undo();
    mp_trampolines_switch(false);
}
