/* Unwinds a copy of the top of another process's stack, by the unwind tables of its modules.
 *
 * It reads the modules' files, and never the process. What it learns of an instruction is kept, so
 * most frames take one look-up. */
#ifndef MP_KEEPER_RUNNING_UNWINDER_H
#define MP_KEEPER_RUNNING_UNWINDER_H

#include "lib/keeper/running/definer.h"

typedef struct {
    uint64_t pc, sp, fp;
    uint64_t link;       /* the register for return addresses, on processors that have one */
    const uint8_t *data; /* from `sp` up */
    size_t size;
} mp_stack_copy;

typedef struct mp_copy_unwinder mp_copy_unwinder;

/* NULL if there is no memory. */
mp_copy_unwinder *mp_copy_unwinder_new(mp_definer *definer);
void mp_copy_unwinder_free(mp_copy_unwinder *unwinder);

/* Call it before a stack. `process` is a living thread's id in /proc, and `epoch` changes when code
 * is loaded or unloaded. False if the process's mappings cannot be read. */
bool mp_copy_unwinder_refresh(mp_copy_unwinder *unwinder, uint32_t process, uint64_t epoch);

/* The stack's id. 0 if there was no room, or if the stack passes through the preload library. */
uint32_t mp_copy_unwind(mp_copy_unwinder *unwinder, const mp_stack_copy *copy);

#endif
