#include "capture/stacks/python/states.h"

#include "capture/stacks/native/bounds.h"
#include "capture/stacks/python/frames.h"

#include <errno.h>
#include <pthread.h>

/* The versions from which each of these is a thread-local variable. Before, the attached state is
 * that of whoever holds the interpreter's lock, and the remembered one is under a pthread key. */
enum { ATTACHED_IN_TLS = 12, REMEMBERED_IN_TLS = 15 };

static const mp_python_layout *const layout = &mp_python.layout;
static atomic_bool was_finalised;

_Thread_local bool mp_python_uses_loader_tls;

/* What earlier evidence has shown of this thread. */
typedef enum {
    UNKNOWN,
    GUEST,         /* the program started it, and it has run Python code */
    TRUSTED,       /* Python started it */
    TRUSTED_IN_TLS /* the same from 3.15, which takes more checks */
} standing;

static _Thread_local uint8_t own_standing;
static _Thread_local uintptr_t attached_after_finalisation;

/* A program with a name of its own may link the interpreter, and start threads of its own. */
static bool is_python_or_libc(uintptr_t pc)
{
    static const char *const names[] = {"python", "libpython", "libc.", "libc-", "libpthread"};
    const mp_loaded_module *module = mp_module_at(pc);
    const char *slash = module ? strrchr(module->path, '/') : NULL;
    for (size_t i = 0; slash && i < sizeof names / sizeof *names; i++)
        if (strncmp(slash + 1, names[i], strlen(names[i])) == 0)
            return true;
    return false;
}

/* A compiler moves the evaluator's rare paths, such as those for tracing, to a range with no
 * symbol. They are known by the size of their frame, which is learnt from the main part. Arguments
 * on the stack add to that size, so the least counts. */
static bool is_evaluator(const mp_native_frame *frame, uintptr_t size)
{
    static _Atomic uintptr_t least_size = UINTPTR_MAX;
    if (!mp_in_range(&mp_python.evaluator, frame->pc))
        return size == least_size;
    if (size < least_size) {
        least_size = size;
        mp_code_epoch++; /* voids the evidence that was found without it */
    }
    return true;
}

mp_python_evidence mp_python_evidence_in(const mp_trace *native)
{
    bool near = native->cut;
    for (size_t i = 1; i < native->depth; i++) {
        const mp_native_frame *frame = &native->frames[i];
        if (!mp_in_range(&mp_python.module, frame->pc))
            continue;
        near = true;
        if (!is_evaluator(frame, frame[-1].sp - frame->sp))
            continue;
        size_t known = 0;
        while (!native->cut && known < i && is_python_or_libc(native->frames[known].pc))
            known++;
        return known == i && !native->cut ? MP_STARTED_BY_PYTHON : MP_IN_EVALUATOR;
    }
    return near ? MP_NEAR_PYTHON : MP_OUTSIDE_PYTHON;
}

static __attribute__((noinline)) bool is_attached(uintptr_t state, uintptr_t caller)
{
    return !mp_called_by_loader(caller) && mp_python.attached_thread() == state;
}

/* Finalisation frees the state of every thread but its own. */
static inline bool may_be_freed(uintptr_t state, uintptr_t caller)
{
    if (MP_LIKELY(!mp_python.is_finalizing()))
        return false;
    was_finalised = true;
    return !is_attached(state, caller);
}

/* A thread-local variable keeps its value when the interpreter ends and starts again. */
static inline bool may_be_of_earlier_run(uintptr_t state, uintptr_t caller)
{
    if (MP_LIKELY(!atomic_load_explicit(&was_finalised, memory_order_relaxed)))
        return false;
    if (state != attached_after_finalisation && is_attached(state, caller))
        attached_after_finalisation = state;
    return state != attached_after_finalisation;
}

/* The thread may be running another state than the one that is remembered for it. That one may then
 * be freed memory, or be running on another thread. */
static bool is_running_here(const mp_python_thread *thread, const mp_own_stack *stack, uintptr_t sp)
{
    if (mp_word_at(thread->address, layout->thread_id) != (uintptr_t)pthread_self())
        return false;
    return !layout->thread_call || !mp_is_on_own_stack(stack, sp) ||
           thread->call - sp < stack->high - sp;
}

/* `stack` is NULL if the state is sure to be this thread's. `in_tls` is for 3.15 and later. */
static inline __attribute__((always_inline)) bool read_state(mp_python_thread *thread,
                                                             uintptr_t state, uintptr_t caller,
                                                             const mp_own_stack *stack,
                                                             uintptr_t sp, bool in_tls)
{
    if (!state || may_be_freed(state, caller) || (in_tls && may_be_of_earlier_run(state, caller)))
        return false;
    thread->address = state;
    thread->call = layout->thread_call ? mp_word_at(state, layout->thread_call) : 0;
    thread->frame = layout->thread_frame ? mp_word_at(state, layout->thread_frame) : 0;
    thread->base = in_tls ? mp_word_at(state, layout->thread_base_frame) : 0;
    if (stack && !is_running_here(thread, stack, sp))
        return false;
#ifndef __SANITIZE_THREAD__
    atomic_thread_fence(memory_order_acquire);
#endif
    if (!mp_alone() && may_be_freed(state, caller))
        return false;
    if (!layout->thread_frame && !mp_is_root_call(thread, thread->call))
        thread->frame = mp_word_at(thread->call, layout->call_frame);
    return true;
}

static bool read_any_state(mp_python_thread *thread, uintptr_t state, const mp_own_stack *stack,
                           const mp_registers *from)
{
    return read_state(thread, state, from->pc, stack, from->sp, layout->minor >= REMEMBERED_IN_TLS);
}

/* A state that holds the interpreter's lock is alive. Before 3.12, only its record of calls shows
 * whether it is this thread that runs it. */
static __attribute__((noinline)) bool
read_without_evidence(mp_python_thread *thread, const mp_own_stack *stack, const mp_registers *from)
{
    if (own_standing == UNKNOWN || (mp_python_uses_loader_tls && mp_called_by_loader(from->pc)))
        return false;
    if (own_standing == TRUSTED_IN_TLS)
        return read_state(thread, mp_python.own_thread(), from->pc, NULL, 0, true);
    uintptr_t attached = mp_python.attached_thread();
    if (layout->minor >= ATTACHED_IN_TLS)
        return read_any_state(thread, attached, NULL, from);
    if (layout->thread_call && mp_is_on_own_stack(stack, from->sp) &&
        attached == mp_python.own_thread())
        return read_any_state(thread, attached, stack, from);
    return false;
}

bool mp_python_read_known(mp_python_thread *thread, const mp_own_stack *stack,
                          const mp_registers *from)
{
    if (MP_UNLIKELY(own_standing != TRUSTED))
        return read_without_evidence(thread, stack, from);
    return read_state(thread, mp_python.own_thread(), from->pc, NULL, 0, false);
}

bool mp_python_read_evident(mp_python_thread *thread, mp_python_evidence evidence,
                            const mp_own_stack *stack, const mp_registers *from)
{
    bool through_loader = mp_python.is_library && layout->minor >= ATTACHED_IN_TLS;
    bool own_in_tls = layout->minor >= REMEMBERED_IN_TLS;
    /* A thread that has come as far as the evaluator has its variables. */
    bool is_prepared = mp_python_uses_loader_tls || evidence >= MP_IN_EVALUATOR;
    bool may_use_tls = !through_loader || (is_prepared && !mp_called_by_loader(from->pc));
    uintptr_t attached = may_use_tls ? mp_python.attached_thread() : 0;
    uintptr_t own = may_use_tls || !own_in_tls ? mp_python.own_thread() : 0;
    if (own && evidence == MP_STARTED_BY_PYTHON) {
        own_standing = own_in_tls ? TRUSTED_IN_TLS : TRUSTED;
        mp_python_uses_loader_tls = through_loader && own_in_tls;
        return read_any_state(thread, own, NULL, from);
    }
    mp_python_uses_loader_tls = through_loader;
    if (evidence == MP_IN_EVALUATOR)
        own_standing = GUEST;
    if (attached && layout->minor >= ATTACHED_IN_TLS)
        return read_any_state(thread, attached, NULL, from);
    /* Whoever holds the lock keeps its state alive, even if the evaluator was not recognised. */
    if (evidence >= MP_IN_EVALUATOR || own == attached)
        return read_any_state(thread, own, stack, from);
    return false;
}

bool mp_python_may_know_thread(void)
{
    if (mp_python.is_library && layout->minor >= REMEMBERED_IN_TLS)
        return true;
    return own_standing != UNKNOWN || mp_python.own_thread();
}

void mp_python_touch_tls(void)
{
    int error = errno;
    if (mp_python_phase_now() == MP_PYTHON_RUNNING) {
        mp_python.attached_thread();
    } else {
        mp_python_uses_loader_tls = false;
        own_standing = UNKNOWN;
    }
    errno = error;
}
