/* Native stack walking for code that runs inside malloc.
 *
 * Works without frame pointers, from each module's .eh_frame or else its code. Never allocates
 * through malloc, takes no loader lock, opens no descriptor that it keeps, writes nothing to the
 * host's stack, never faults, and needs under 2 KiB of the caller's stack. errno may change. */
#ifndef MP_CAPTURE_UNWIND_H
#define MP_CAPTURE_UNWIND_H

#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MP_MAX_DEPTH = 16384, MP_MAX_BUILD_ID = 64 };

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

/* Private: the part of a thread's own stack that is known to be readable. */
typedef struct {
    uintptr_t low, high;
    uintptr_t hole; /* an unreadable page beneath it: lower addresses are on other stacks */
    bool initial;   /* the kernel made it, and keeps other mappings at a distance */
} mp_own_stack;

/* One thread's latest stack. Zero is a valid first state. It may pass to another thread after
 * mp_trace_reset. Only the fields down to `cut` are for callers. */
typedef struct {
    const mp_native_frame *frames; /* outermost first */
    uint32_t depth;
    uint32_t kept; /* this many outermost frames are the same as after the previous walk */
    bool cut;      /* the walk ended before the thread's first frame */

    uint8_t ending;
    bool anchored;     /* simple rules alone lead to the base of a makecontext stack */
    uint32_t first;    /* the index of `frames` in `all` */
    uint32_t reusable; /* this many outermost frames of `all` can be confirmed by their checks */
    uint32_t capacity; /* of the four arrays, in frames; they share one mapping */
    uint64_t epoch;
    uintptr_t reach; /* the checks of the reusable frames read nothing from here up */
    mp_own_stack own;
    mp_native_frame *all;
    struct mp_frame_proof *proofs;
    struct mp_stack_word *checks;
    struct mp_step *steps;
} mp_trace;

/* A loaded ELF object. It stays valid after the object is unloaded, until mp_modules_poll has
 * reported that. */
typedef struct mp_loaded_module {
    const char *path; /* absolute where that can be known */
    uintptr_t bias;   /* run-time address less the address in the file */
    uintptr_t start, end;
    uint8_t build_id[MP_MAX_BUILD_ID];
    uint8_t build_id_size;
    bool is_python;      /* it holds a CPython */
    uint32_t serial;     /* from 1; never reused in this process image */
    const void *dynamic; /* its dynamic section */
    const ElfW(Phdr) * segments;
    size_t segment_count;
} mp_loaded_module;

/* Call once, before anything else here. False if memory is short. */
bool mp_unwind_init(void);

/* Call in the child of a fork, where other threads may have died half-way through an update. */
void mp_unwind_after_fork(void);

void mp_unwind(mp_trace *trace, mp_registers from);
void mp_trace_reset(mp_trace *trace);

/* Lists the stack words that the latest walk, from `sp`, depended on, in words above that. Until a
 * module comes or goes, a walk from the same registers that finds the same words there has the same
 * frames. They stay readable for as long as the thread lives. 0 if there are too many, or if it
 * depended on more than the thread's own stack. */
size_t mp_trace_footprint(const mp_trace *trace, uintptr_t sp, uint16_t *offsets, size_t capacity,
                          bool *needs_fp);

/* The module that holds a pc of the calling thread's stack, or NULL for generated code. */
const mp_loaded_module *mp_module_at(uintptr_t pc);

/* The serial of the module that is known to hold any address, or 0. It may still be loading. */
uint32_t mp_module_serial_at(uintptr_t address);

/* Where a module's innermost frames on the calling thread's stack return to, or 0. They must be
 * close to `from`, with sound unwind data all the way. */
uintptr_t mp_return_address_out_of(const mp_loaded_module *module, mp_registers from);

/* The address of a symbol that the module defines, or 0. The module must stay mapped meanwhile.
 * `size` may be NULL. */
uintptr_t mp_module_export(const mp_loaded_module *module, const char *name, uintptr_t *size);

/* Private: what the inline functions read. */
extern __attribute__((visibility("hidden"))) struct mp_loader_state {
    uintptr_t start, size;
    _Atomic uint64_t epoch; /* counts loads and unloads */
    atomic_bool unreported;
} mp_loader;

/* Whether a hook was called by the dynamic loader. One comparison. */
static inline bool mp_called_by_loader(uintptr_t return_address)
{
    return return_address - mp_loader.start < mp_loader.size;
}

/* Hooks call this when the loader calls them, with the block if it is freeing one. It is how
 * loads and unloads are noticed, since wrapping dlopen would change its search path. An unload
 * voids cached rules and makes `kept` 0 in every thread's next walk.
 *
 * Call it before the real free, and for every call of the loader's, recorded or not: the loader's
 * list is safe to read only because its nodes cannot be freed while this function runs. */
void mp_modules_note_loader_call(const void *freed);

/* From now on, those calls show each new module to `examine`, which may not wait for anything. The
 * loader has mapped the module, and has not yet relocated it. `finish` follows, and may wait. */
typedef void mp_module_examiner(const mp_loaded_module *module, bool in_first_namespace);
void mp_modules_observe(mp_module_examiner *examine, void (*finish)(void));

/* Whether mp_modules_poll has anything to report. One load. */
static inline bool mp_modules_changed(void)
{
    return atomic_load_explicit(&mp_loader.unreported, memory_order_acquire);
}

/* Reports each load and unload once, in order. With `again`, it reports every module that is
 * loaded now, for a new stream. Callers must not run it in two threads at once. An unloaded
 * module holds 4 KiB until it is reported. */
void mp_modules_poll(bool again, void (*report)(const mp_loaded_module *module, bool loaded));

#endif
