/* Native stack walking for code that runs inside malloc.
 *
 * Works without frame pointers, from each module's .eh_frame. Never allocates through malloc,
 * takes no loader lock, opens no descriptor that it keeps, writes nothing to the host's stack,
 * never faults, and needs under 2 KiB of the caller's stack. errno may change. */
#ifndef MP_CAPTURE_UNWIND_H
#define MP_CAPTURE_UNWIND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MP_MAX_DEPTH = 16384, MP_MAX_BUILD_ID = 64 };

/* Where a walk starts: the registers of the hook's caller, just after the call returns. */
typedef struct {
    uintptr_t pc, sp, fp;
} mp_registers;

/* Use in the hook itself, so that no frame of ours is walked. It gives the hook a frame pointer. */
#define MP_CALLER_REGISTERS()                                                                     \
    ((mp_registers){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa(),     \
                    *(const uintptr_t *)__builtin_frame_address(0)})

typedef struct {
    uintptr_t pc; /* inside the call instruction, or the interrupted one under a signal */
    uintptr_t sp; /* the frame's locals lie between this and its caller's sp */
} mp_native_frame;

/* One thread's latest stack. Zero is a valid first state. It may pass to another thread after
 * mp_trace_reset. Only the fields down to `cut` are for callers. */
typedef struct {
    const mp_native_frame *frames; /* outermost first */
    uint32_t depth;
    uint32_t kept; /* this many outermost frames are the same as after the previous walk */
    bool cut;      /* the walk ended before the thread's first frame */
} mp_trace;

/* A loaded ELF object. It stays valid after the object is unloaded, until mp_modules_poll has
 * reported that. */
typedef struct mp_loaded_module {
    const char *path; /* absolute where that can be known */
    uintptr_t bias;   /* run-time address less the address in the file */
    uintptr_t start, end;
    uint8_t build_id[MP_MAX_BUILD_ID];
    uint8_t build_id_size;
    uint32_t serial; /* from 1; never reused in this process image */
} mp_loaded_module;

/* Call once, before anything else here. False if memory is short. */
bool mp_unwind_init(void);

/* Call in the child of a fork, where other threads may have died half-way through an update. */
void mp_unwind_after_fork(void);

void mp_unwind(mp_trace *trace, mp_registers from);
void mp_trace_reset(mp_trace *trace);

/* The module that holds a pc of the calling thread's stack, or NULL for generated code. */
const mp_loaded_module *mp_module_at(uintptr_t pc);

/* Whether a hook was called by the dynamic loader. Two comparisons. */
static inline bool mp_called_by_loader(uintptr_t return_address);

/* Hooks call this when the loader calls them, with the block if it is freeing one. It is how
 * loads and unloads are noticed, since wrapping dlopen would change its search path. An unload
 * voids cached rules and makes `kept` 0 in every thread's next walk. */
void mp_modules_note_loader_call(const void *freed);

/* Whether mp_modules_poll has anything to report. One load. */
static inline bool mp_modules_changed(void);

/* Reports each load and unload once, in order. With `again`, it reports every module that is
 * loaded now, for a new stream. Callers must not run it in two threads at once. */
void mp_modules_poll(bool again, void (*report)(const mp_loaded_module *module, bool loaded));

#endif
