/* Compares a trace with an independent unwinder's: libunwind, or libgcc where that is asked for. */
#ifndef MP_TESTS_UNWIND_ORACLE_H
#define MP_TESTS_UNWIND_ORACLE_H

#include "capture/stacks/native/unwind.h"

/* The frames before the one at `first_sp` are the tests' own, and are left out. */
typedef struct {
    mp_native_frame *frames; /* innermost first */
    size_t capacity, depth;
    uintptr_t first_sp;
} oracle_stack;

static inline bool oracle_add(oracle_stack *stack, uintptr_t pc, uintptr_t sp)
{
    if (pc != 0 && (stack->depth > 0 || sp == stack->first_sp))
        stack->frames[stack->depth++] = (mp_native_frame){pc, sp};
    return stack->depth < stack->capacity;
}

#ifdef ORACLE_LIBGCC
#include <unwind.h>

static inline _Unwind_Reason_Code oracle_visit(struct _Unwind_Context *context, void *stack)
{
    int interrupted;
    uintptr_t pc = _Unwind_GetIPInfo(context, &interrupted);
    /* For an interrupted frame, libgcc gives the signal's context instead of the sp. */
    bool more = oracle_add(stack, pc, interrupted ? 0 : _Unwind_GetCFA(context));
    return more ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static inline void oracle_walk(oracle_stack *stack)
{
    _Unwind_Backtrace(oracle_visit, stack);
}
#else
#define UNW_LOCAL_ONLY
#include <libunwind.h>

static inline void oracle_walk(oracle_stack *stack)
{
    unw_context_t context;
    unw_cursor_t cursor;
    unw_word_t pc, sp;
    unw_getcontext(&context);
    unw_init_local(&cursor, &context);
    do {
        unw_get_reg(&cursor, UNW_REG_IP, &pc);
        unw_get_reg(&cursor, UNW_REG_SP, &sp);
    } while (oracle_add(stack, pc, sp) && unw_step(&cursor) > 0);
}
#endif

/* How many innermost frames agree. The oracles give return addresses, one past ours. */
static inline size_t oracle_agreement(const oracle_stack *stack, const mp_trace *trace)
{
    size_t same = 0;
    for (; same < stack->depth && same < trace->depth; same++) {
        mp_native_frame ours = trace->frames[trace->depth - 1 - same], theirs = stack->frames[same];
        if (theirs.pc - ours.pc > 1 || (theirs.sp != 0 && theirs.sp != ours.sp))
            break;
    }
    return same;
}

#endif
