/* What a walk knows of a frame, and of the stack that it lies on. */
#ifndef MP_CAPTURE_FRAME_H
#define MP_CAPTURE_FRAME_H

#include <stdbool.h>
#include <stdint.h>

enum { MP_MAX_DEPTH = 16384 };

/* Where a walk starts: the registers of the hook's caller, just after the call returns. */
typedef struct {
    uintptr_t pc, sp, fp;
} mp_registers;

/* Use in the hook itself, so that no frame of ours is walked. It gives the hook a frame pointer. */
#define MP_CALLER_REGISTERS()                                                                 \
    ((mp_registers){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa(), \
                    *(const uintptr_t *)__builtin_frame_address(0)})

typedef struct {
    uintptr_t pc; /* inside the call instruction, or the interrupted one under a signal */
    uintptr_t sp; /* the frame's locals lie between this and its caller's sp */
} mp_native_frame;

/* The part of a thread's own stack that is known to be readable. */
typedef struct {
    uintptr_t low, high;
    uintptr_t hole; /* an unreadable page beneath it: lower addresses are on other stacks */
    bool initial;   /* the kernel made it, and keeps other mappings at a distance */
} mp_own_stack;

#endif
