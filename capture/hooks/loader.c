/* Notices libraries and look-ups whose calls would pass the hooks by.
 *
 * The loader takes $ORIGIN, the search path, the namespace and the meaning of RTLD_NEXT from its
 * caller's return address. So these hooks must jump to the real function, which only assembly can
 * promise. */
#include "capture/hooks/loader.h"

#include "capture/hooks/allocators.h"
#include "capture/hooks/bundled.h"
#include "capture/hooks/patchers.h"
#include "capture/hooks/python_waits.h"
#include "capture/hooks/redirect.h"
#include "capture/session/events.h"
#include "capture/session/visits.h"

#include <dlfcn.h>
#include <string.h>

/* Each gets its hook's arguments, then as a fourth the return address. It returns where to jump. */
MP_HIDDEN void *mp_before_dlopen(const char *path, int flags);
MP_HIDDEN void *mp_before_dlmopen(Lmid_t space, const char *path, int flags);
MP_HIDDEN void *mp_before_dlsym(void *handle, const char *name, void *unused, uintptr_t caller);

static atomic_bool has_bound_deeply;

void mp_examine_library(const mp_loaded_module *module, bool in_first_namespace)
{
    const mp_object library = module->object;
    if (!in_first_namespace) {
        if (mp_object_function(&library, "malloc"))
            mp_caveats_raise(MP_CAVEAT_NAMESPACE);
        return;
    }
    if (has_bound_deeply && mp_imports_unhooked_function(&library))
        mp_caveats_raise(MP_CAVEAT_DEEP_BINDING);
    /* With such a malloc, a library may be noticed only once it is in use. */
    if (mp_program_has_malloc)
        return;
    mp_consider_side_allocator(&library, module->serial);
    mp_hook_bundled_allocator(&library, module->serial);
    mp_hook_parallel_regions(module);
}

__attribute__((used)) void *mp_before_dlopen(const char *path, int flags)
{
    void *real = mp_resolved(MP_NEXT(dlopen));
    if (path && flags & RTLD_DEEPBIND && !(flags & RTLD_NOLOAD))
        has_bound_deeply = true;
    if (path && mp_redirection_was_refused() && strstr(path, "libc.so"))
        mp_caveats_add(MP_CAVEAT_BY_HANDLE);
    return real;
}

__attribute__((used)) void *mp_before_dlmopen(Lmid_t space, const char *path, int flags)
{
    if (space == LM_ID_BASE)
        mp_before_dlopen(path, flags);
#if !__GLIBC_PREREQ(2, 35)
    /* The loader does not list the other namespaces, so their libraries cannot be examined. */
    else if (!(flags & RTLD_NOLOAD))
        mp_caveats_add(MP_CAVEAT_NAMESPACE);
#endif
    return mp_resolved(MP_NEXT(dlmopen));
}

static void *find_behind_hook(void *handle, const char *name)
{
    const mp_object self = mp_own_object();
    void *found = MP_REAL(dlsym)(handle, name);
    return mp_object_segment(&self, found) ? mp_next_named(name)->function : found;
}

static void *find_and_note(void *handle, const char *name)
{
    void *found = MP_REAL(dlsym)(handle, name);
    if (found == mp_unhooked_function(name))
        mp_caveats_add(MP_CAVEAT_BY_HANDLE);
    return found;
}

/* Such a library looks a function up to pass on the calls that a hook has passed to it. */
static bool wraps(uintptr_t caller, const char *name)
{
    mp_object library;
    return mp_segment_at(caller, &library) && mp_object_function(&library, name);
}

__attribute__((used)) void *mp_before_dlsym(void *handle, const char *name, void *unused,
                                            uintptr_t caller)
{
    (void)unused;
    mp_note_look_up(handle, caller);
    /* Where another library stands between, only the caller's place says which one is next. */
    if (handle == RTLD_NEXT && mp_unhooked_function(name))
        return MP_NEXT(dlsym)->function;
    if (mp_is_look_up_for_patching(name, caller))
        return find_behind_hook;
    if (handle != RTLD_DEFAULT && mp_unhooked_function(name) && !wraps(caller, name))
        return find_and_note;
    return MP_NEXT(dlsym)->function;
}

void mp_redirect_loader(void)
{
    const mp_object self = mp_own_object();
    /* Before glibc 2.34 these are in a library of their own. */
    mp_edit edit = {0};
    mp_segment_at((uintptr_t)MP_NEXT(dlsym)->function, &edit.object);
    mp_edit_export(&edit, "dlsym", MP_NEXT(dlsym)->function, mp_dlsym_hook);
    mp_edit_export(&edit, "dlopen", MP_NEXT(dlopen)->function, mp_object_function(&self, "dlopen"));
    mp_edit_export(&edit, "dlmopen", MP_NEXT(dlmopen)->function,
                   mp_object_function(&self, "dlmopen"));
    mp_edit_end(&edit);
}

#ifdef __x86_64__
#define CALL_THEN_JUMP(first)                \
    "endbr64\n"                              \
    "push %rdi\n .cfi_adjust_cfa_offset 8\n" \
    "push %rsi\n .cfi_adjust_cfa_offset 8\n" \
    "push %rdx\n .cfi_adjust_cfa_offset 8\n" \
    "mov 24(%rsp), %rcx\n"                   \
    "call " first "\n"                       \
    "pop %rdx\n .cfi_adjust_cfa_offset -8\n" \
    "pop %rsi\n .cfi_adjust_cfa_offset -8\n" \
    "pop %rdi\n .cfi_adjust_cfa_offset -8\n" \
    "jmp *%rax\n"
#else
/* The hint is "bti c". A jump through x16 may land where a call may. */
#define CALL_THEN_JUMP(first)                              \
    "hint 34\n"                                            \
    "stp x0, x1, [sp, -32]!\n .cfi_adjust_cfa_offset 32\n" \
    "stp x2, x30, [sp, 16]\n .cfi_offset x30, -8\n"        \
    "mov x3, x30\n"                                        \
    "bl " first "\n"                                       \
    "mov x16, x0\n"                                        \
    "ldp x2, x30, [sp, 16]\n .cfi_restore x30\n"           \
    "ldp x0, x1, [sp], 32\n .cfi_adjust_cfa_offset -32\n"  \
    "br x16\n"
#endif

#define BEGIN(name) ".globl " name "\n .type " name ", %function\n" name ":\n .cfi_startproc\n"
#define END(name) ".cfi_endproc\n .size " name ", . - " name "\n"
#define JUMPING_HOOK(name, first)                                                 \
    __asm__(".pushsection .text\n .p2align 4\n" BEGIN(name) CALL_THEN_JUMP(first) \
                END(name) ".popsection")

JUMPING_HOOK("dlopen", "mp_before_dlopen");
JUMPING_HOOK("dlmopen", "mp_before_dlmopen");
__asm__(".hidden mp_dlsym_hook");
JUMPING_HOOK("mp_dlsym_hook", "mp_before_dlsym");
