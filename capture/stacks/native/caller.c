#include "capture/stacks/native/caller.h"

#include "capture/stacks/native/arch.h"
#include "capture/stacks/native/modules.h"

#include <string.h>

/* The registers that a call preserves, by their DWARF numbers. */
#ifdef __x86_64__
static const uint8_t PRESERVED[] = {3, 6, 12, 13, 14, 15};
#else
static const uint8_t PRESERVED[] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
                                    29, 72, 73, 74, 75, 76, 77, 78, 79};
#endif

enum { COUNT = sizeof PRESERVED, MOST_FRAMES = 24 };

typedef struct {
    uint64_t sp, pc, saved[COUNT];
} frame_state;

static inline __attribute__((always_inline)) void take_state(frame_state *state)
{
#ifdef __x86_64__
    __asm__ volatile("mov %%rsp, 0(%0); lea 0(%%rip), %%rax; mov %%rax, 8(%0);"
                     "mov %%rbx, 16(%0); mov %%rbp, 24(%0); mov %%r12, 32(%0);"
                     "mov %%r13, 40(%0); mov %%r14, 48(%0); mov %%r15, 56(%0)"
                     :
                     : "D"(state)
                     : "rax", "memory");
#else
    register frame_state *x0 __asm__("x0") = state;
    __asm__ volatile("mov x1, sp\n adr x2, .\n stp x1, x2, [%0]\n"
                     "stp x19, x20, [%0, 16]\n stp x21, x22, [%0, 32]\n stp x23, x24, [%0, 48]\n"
                     "stp x25, x26, [%0, 64]\n stp x27, x28, [%0, 80]\n str x29, [%0, 96]\n"
                     "stp d8, d9, [%0, 104]\n stp d10, d11, [%0, 120]\n"
                     "stp d12, d13, [%0, 136]\n stp d14, d15, [%0, 152]"
                     :
                     : "r"(x0)
                     : "x1", "x2", "memory");
#endif
}

static bool find_frame_address(const frame_state *state, const mp_cfi_rule *rule, uint64_t *cfa)
{
    const uint8_t *base = rule->base > UINT8_MAX ? NULL : memchr(PRESERVED, rule->base, COUNT);
    *cfa = (base ? state->saved[base - PRESERVED] : state->sp) + rule->offset;
    return rule->kind == MP_CFI_IS_SUM && (base || rule->base == MP_REG_SP) && *cfa > state->sp;
}

/* Only from a slot of this very frame. */
static bool restore(const frame_state *state, const mp_cfi_rule *rule, uint64_t cfa,
                    uint64_t *value)
{
    uint64_t slot = cfa + rule->offset;
    if (rule->kind != MP_CFI_AT_SUM || rule->base != MP_CFI_CFA || slot < state->sp || slot >= cfa)
        return false;
    *value = *(const uint64_t *)(uintptr_t)slot;
    return true;
}

static bool step_out(frame_state *state, const mp_image *image)
{
    frame_state caller = *state;
    mp_cfi_entry entry;
    mp_cfi_row row;
    if (!image || !mp_cfi_find_entry(&image->tables, state->pc, &entry) || entry.signal_frame)
        return false;
    for (size_t i = 0; i < COUNT; i++) {
        if (!mp_cfi_find_row(&entry, state->pc, PRESERVED[i], &row) ||
            !find_frame_address(state, &row.cfa, &caller.sp))
            return false;
        if (row.wanted.kind != MP_CFI_UNCHANGED && row.wanted.kind != MP_CFI_UNDEFINED &&
            !restore(state, &row.wanted, caller.sp, &caller.saved[i]))
            return false;
    }
    if (!restore(state, &row.return_address, caller.sp, &caller.pc))
        return false;
    caller.pc = mp_strip_signature(caller.pc) - 1;
    *state = caller;
    return true;
}

__attribute__((noinline)) void mp_find_caller_roots(mp_thread_roots *roots, int c_library_frames)
{
    frame_state state = {0};
    take_state(&state);
    const mp_image *own = mp_image_at(state.pc);
    /* Without that first step, the registers that this frame has saved die with it. */
    bool stepping = step_out(&state, own);
    roots->in_call = stepping;
    for (int i = 0; stepping && c_library_frames >= 0 && i < MOST_FRAMES; i++) {
        const mp_image *image = mp_image_at(state.pc);
        stepping = (image == own || (mp_is_in_c_library(state.pc) && c_library_frames-- > 0)) &&
                   step_out(&state, image);
    }
    roots->stack_pointer = state.sp;
    roots->thread_pointer = (uintptr_t)__builtin_thread_pointer();
    memcpy(roots->general, state.saved, sizeof state.saved);
}
