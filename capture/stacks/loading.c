#include "capture/stacks/loading.h"

#include "capture/stacks/definitions.h"

enum { STACKS_BETWEEN_CHECKS = 1 << 15, LEAST_NEW_FRAMES = 16 };

/* Of what the loader calls, only the C library's functions are not constructors or destructors. */
static bool is_in_constructor(const mp_trace *trace)
{
    for (size_t i = 1; i < trace->depth; i++) {
        uintptr_t pc = trace->frames[i].pc;
        if (mp_called_by_loader(trace->frames[i - 1].pc) && !mp_called_by_loader(pc) &&
            !mp_is_in_c_library(pc))
            return true;
    }
    return false;
}

/* Code that runs once keeps meeting new frames. A loop does not, nor does a server that runs inside
 * an import. Their stacks must stay known, or each turn would define them again. */
void mp_forget_stacks_of_loading(const mp_trace *trace, bool in_import)
{
    static uint32_t checked_stacks, checked_frames;
    static bool was_loading;
    uint32_t stacks = mp_definitions_count(MP_TABLE_STACK);
    if (stacks - checked_stacks < STACKS_BETWEEN_CHECKS)
        return;
    bool is_loading = in_import || is_in_constructor(trace);
    uint32_t frames = mp_definitions_count(MP_TABLE_FRAME);
    if (is_loading && was_loading && frames >= checked_frames + LEAST_NEW_FRAMES)
        mp_table_forget(&mp_stack_table);
    checked_stacks = stacks;
    checked_frames = frames;
    was_loading = is_loading;
}
