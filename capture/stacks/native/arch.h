/* What the unwinder knows about each processor. Registers go by their DWARF numbers. */
#ifndef MP_UNWIND_ARCH_H
#define MP_UNWIND_ARCH_H

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

#if defined(__x86_64__) && defined(__LP64__)

enum { MP_REG_FP = 6, MP_REG_SP = 7, MP_REG_PC = 16, MP_INSTRUCTION_SHIFT = 0 };

/* A call pushes its return address, so the saved frame pointer can be anywhere beneath that. */
enum { MP_RETURN_ADDRESS_ON_TOP = true };

static inline uintptr_t mp_strip_signature(uintptr_t return_address)
{
    return return_address;
}

static inline uintptr_t mp_context_return_address(const ucontext_t *made)
{
    return *(const uintptr_t *)made->uc_mcontext.gregs[REG_RSP];
}

#elif defined(__aarch64__) && defined(__LP64__)

enum { MP_REG_FP = 29, MP_REG_LR = 30, MP_REG_SP = 31, MP_REG_PC = 32, MP_INSTRUCTION_SHIFT = 2 };

/* The frame pointer and the return address are saved as a pair, anywhere in the frame. */
enum { MP_RETURN_ADDRESS_ON_TOP = false };

static inline uintptr_t mp_strip_signature(uintptr_t return_address)
{
    register uintptr_t lr __asm__("x30") = return_address;
    __asm__("hint #7" : "+r"(lr)); /* xpaclri, which does nothing where nothing is signed */
    return lr;
}

static inline uintptr_t mp_context_return_address(const ucontext_t *made)
{
    return made->uc_mcontext.regs[MP_REG_LR];
}

#else
#error "The unwinder supports x86-64 and aarch64."
#endif

#endif
