/* Notices libraries that are loaded so that their calls pass the hooks by.
 *
 * The loader takes $ORIGIN, the search path and the namespace from its caller's return address. So
 * these hooks must jump to the real function, which only assembly can promise. */
#include "capture/caveats.h"
#include "capture/hooks/hooks.h"

#include <dlfcn.h>

MP_NEXT(dlopen);
MP_NEXT(dlmopen);

/* Each gets its hook's arguments, and returns where to jump. */
MP_HIDDEN void *mp_before_dlopen(const char *path, int flags);
MP_HIDDEN void *mp_before_dlmopen(Lmid_t space, const char *path, int flags);

__attribute__((used)) void *mp_before_dlopen(const char *path, int flags)
{
    if (path && flags & RTLD_DEEPBIND && !(flags & RTLD_NOLOAD))
        mp_caveats_add(MP_CAVEAT_DEEP_BINDING);
    return mp_resolved(&next_dlopen);
}

__attribute__((used)) void *mp_before_dlmopen(Lmid_t space, const char *path, int flags)
{
    if (space == LM_ID_BASE)
        mp_before_dlopen(path, flags);
    else
        mp_caveats_add(MP_CAVEAT_NAMESPACE);
    return mp_resolved(&next_dlmopen);
}

#ifdef __x86_64__
#define CALL_THEN_JUMP(first)                \
    "endbr64\n"                              \
    "push %rdi\n .cfi_adjust_cfa_offset 8\n" \
    "push %rsi\n .cfi_adjust_cfa_offset 8\n" \
    "push %rdx\n .cfi_adjust_cfa_offset 8\n" \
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
    "bl " first "\n"                                       \
    "mov x16, x0\n"                                        \
    "ldp x2, x30, [sp, 16]\n .cfi_restore x30\n"           \
    "ldp x0, x1, [sp], 32\n .cfi_adjust_cfa_offset -32\n"  \
    "br x16\n"
#endif

#define BEGIN(name) ".globl " name "\n .type " name ", %function\n" name ":\n .cfi_startproc\n"
#define END(name) ".cfi_endproc\n .size " name ", . - " name "\n"
#define JUMPING_HOOK(name) BEGIN(name) CALL_THEN_JUMP("mp_before_" name) END(name)

__asm__(".pushsection .text\n .p2align 4\n" JUMPING_HOOK("dlopen")
            JUMPING_HOOK("dlmopen") ".popsection");
