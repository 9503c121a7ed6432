/* The code says where the return address is, in one of three ways:
 *
 * 1. A run from the frame's pc to a return takes the frame down.
 * 2. If the function never returns, a run from its entry to the pc builds the frame up. The entry
 * is the target of the call before some word of the stack, and the run must lead to that very word.
 * 3. If that call was indirect, the nearest prologue may show that the frame pointer is its own.
 *
 * Failing those, code that goes on to address locals through the frame pointer is taken to own that
 * frame. V8's bytecode handlers work so.
 *
 * A run may fall from a call that never returns into other code. So a result counts only if the
 * stack bears it out: the caller's sp is aligned, and the return address follows a call. */
#include "capture/stacks/native/inference.h"

#include "capture/stacks/native/instructions.h"
#include "capture/stacks/native/modules.h"

#include <stdlib.h>
#include <string.h>

/* The first two keep a run within the stack space that a walk may use. */
enum {
    MOST_OPEN_PATHS = 10,
    VISITED_BITS = 2048,
    RUN_LENGTH = 16384,
    TOTAL_LENGTH = 8 * RUN_LENGTH
};
enum { LARGEST_FRAME = 128 << 10, LARGEST_FUNCTION = 64 << 10, FARTHEST_JUMP = 1 << 30 };
enum { STACK_ALIGNMENT = 16, CODE_ALIGNMENT = 1 << MP_INSTRUCTION_SHIFT, LONGEST_CALL = 8 };

typedef struct {
    const mp_image *image;
    const mp_walk_step *step;
    uintptr_t origin; /* where the frame goes on, and where a state's pc counts from */
    const mp_own_stack *own;
    mp_stack_window *window;
    mp_cfi_row *row;
    uintptr_t readable_start, readable_end;
    unsigned instructions_left;
    uintptr_t return_slot; /* for a run from an entry: the word that named it, or 0 */
    bool uses_locals;
} analysis;

static const mp_frame_state first_state = {
    .fp = {MP_FROM_FP, MP_UNKNOWN_VALUE, MP_UNKNOWN_VALUE},
    .return_address = {MP_FIRST_LINK, MP_UNKNOWN_VALUE, MP_UNKNOWN_VALUE}};

static bool fetch(analysis *a, uintptr_t address, uint8_t code[MP_LONGEST_INSTRUCTION])
{
    uintptr_t end = address + MP_LONGEST_INSTRUCTION;
    if (end < address)
        return false;
    if (address < a->readable_start || end > a->readable_end) {
        a->readable_start = mp_page_floor(address);
        a->readable_end = mp_readable_until(address, end);
    }
    if (end > a->readable_end)
        return false;
    const uintptr_t words[] = {mp_peek(address), mp_peek(address + MP_WORD)};
    memcpy(code, words, sizeof words);
    return true;
}

static bool is_in_image(const analysis *a, uintptr_t address)
{
    return address >= a->image->code_start && address < a->image->code_end &&
           address - a->origin + FARTHEST_JUMP < 2 * (uintptr_t)FARTHEST_JUMP;
}

/* `target` is the return address itself if the call is indirect. */
static bool follows_call(analysis *a, uintptr_t return_address, uintptr_t *target)
{
    bool found = false;
    for (int32_t size = CODE_ALIGNMENT; size <= LONGEST_CALL; size += CODE_ALIGNMENT) {
        uint8_t code[MP_LONGEST_INSTRUCTION];
        mp_frame_state state = first_state;
        int32_t distance;
        if (fetch(a, return_address - (uintptr_t)size, code) &&
            mp_follow_instruction(code, &state, &distance) == MP_FLOW_CALL && state.pc == size &&
            (!found || distance)) {
            *target = return_address + (uintptr_t)distance;
            found = true;
        }
    }
    return found;
}

static bool read_return_address(analysis *a, uintptr_t slot, uintptr_t *value)
{
    if (slot - a->step->frame.sp > MP_MAX_STRIDE || slot < a->window->low ||
        !mp_window_extend(a->window, a->own, slot + MP_WORD))
        return false;
    *value = mp_strip_signature(mp_peek(slot));
    return true;
}

static uintptr_t address_of(const analysis *a, mp_symbolic place, mp_symbolic base)
{
    return (base ? a->step->fp : a->step->frame.sp) + (uintptr_t)(place - base);
}

static mp_cfi_rule slot_rule(mp_symbolic slot, mp_symbolic cfa)
{
    if (slot == MP_UNKNOWN_VALUE)
        return (mp_cfi_rule){.kind = MP_CFI_UNCHANGED};
    return (mp_cfi_rule){
        .kind = MP_CFI_AT_SUM, .base = MP_CFI_CFA, .offset = (uint64_t)(slot - cfa)};
}

/* The places count from the frame's registers. `fp_slot` is unknown if fp was not saved. */
static mp_inference propose_row(analysis *a, mp_symbolic cfa, mp_symbolic return_slot,
                                mp_symbolic fp_slot)
{
    const mp_symbolic base = mp_is_offset_from(cfa, 0) ? 0 : MP_FROM_FP;
    uintptr_t return_address, target;
    if (!mp_is_offset_from(cfa, base) || !mp_is_offset_from(return_slot, base) ||
        return_slot >= cfa || (fp_slot != MP_UNKNOWN_VALUE && !mp_is_offset_from(fp_slot, base)) ||
        address_of(a, cfa, base) % STACK_ALIGNMENT != 0 ||
        !read_return_address(a, address_of(a, return_slot, base), &return_address))
        return MP_INFERRED_NOTHING;
    /* A signal handler and the start routine of a context return into the C library uncalled. */
    if (!mp_is_in_c_library(return_address) && !follows_call(a, return_address, &target))
        return MP_INFERRED_NOTHING;
    *a->row = (mp_cfi_row){{.kind = MP_CFI_IS_SUM,
                            .base = base ? MP_REG_FP : MP_REG_SP,
                            .offset = (uint64_t)(cfa - base)},
                           slot_rule(return_slot, cfa),
                           slot_rule(fp_slot, cfa)};
    return MP_INFERRED_ROW;
}

static mp_symbolic source_of(mp_symbolic value)
{
    return value > MP_WORD_AT - MP_LARGEST_OFFSET ? value - MP_WORD_AT : MP_UNKNOWN_VALUE;
}

/* Each of these judges a state that a run has reached by an instruction with that flow. */
typedef mp_inference state_judge(analysis *a, const mp_frame_state *state, mp_flow flow);

static mp_inference judge_exit(analysis *a, const mp_frame_state *state, mp_flow flow)
{
    a->uses_locals |= state->uses_locals;
    mp_symbolic fp_slot = source_of(state->fp.value);
    if (MP_RETURN_ADDRESS_ON_TOP && fp_slot == MP_FROM_FP && state->sp == MP_FROM_FP + (int)MP_WORD)
        return MP_INFERRED_FRAME_POINTER;
    if (flow != MP_FLOW_LEAVE || (fp_slot == MP_UNKNOWN_VALUE && state->fp.value != MP_FROM_FP))
        return MP_INFERRED_NOTHING;
#ifdef __aarch64__
    /* Only a signal can leave a frame with its return address still in the link register. */
    if (state->return_address.value == MP_FIRST_LINK && a->origin == a->step->frame.pc &&
        state->fp.value == MP_FROM_FP && mp_is_offset_from(state->sp, 0)) {
        *a->row =
            (mp_cfi_row){{.kind = MP_CFI_IS_SUM, .base = MP_REG_SP, .offset = (uint64_t)state->sp},
                         {.kind = MP_CFI_IS_SUM, .base = MP_REG_LR},
                         {.kind = MP_CFI_UNCHANGED}};
        return MP_INFERRED_ROW;
    }
#endif
    return propose_row(a, state->sp, source_of(state->return_address.value), fp_slot);
}

static mp_inference judge_arrival(analysis *a, const mp_frame_state *state, mp_flow flow)
{
    if (state->pc != 0 || flow == MP_FLOW_LEAVE)
        return MP_INFERRED_NOTHING;
    const mp_symbolic return_slot = MP_RETURN_ADDRESS_ON_TOP ? 0 : state->return_address.saved_at;
    const mp_symbolic fp_slot =
        state->fp.saved_value == MP_FROM_FP ? state->fp.saved_at : MP_UNKNOWN_VALUE;
    const bool knows_sp = mp_is_offset_from(state->sp, 0);
    const bool has_record = mp_is_offset_from(fp_slot, 0) && state->fp.value == fp_slot &&
                            return_slot == fp_slot + (int)MP_WORD;
    if (a->return_slot && knows_sp &&
        address_of(a, mp_symbolic_sum(return_slot, -state->sp), 0) == a->return_slot)
        return propose_row(a, (MP_RETURN_ADDRESS_ON_TOP ? (int)MP_WORD : 0) - state->sp,
                           return_slot - state->sp, mp_symbolic_sum(fp_slot, -state->sp));
    /* A run that fell out of the function before has a frame of another size. */
    bool fits = a->return_slot ? a->return_slot == a->step->fp + MP_WORD
                               : !knows_sp || address_of(a, mp_symbolic_sum(fp_slot, -state->sp),
                                                         0) == a->step->fp;
    return has_record && fits ? MP_INFERRED_FRAME_POINTER : MP_INFERRED_NOTHING;
}

/* The paths that a run has yet to follow, farthest from the frame's pc first. Those that are near
 * are the function's own. A far one may be its cold part, which ends in calls that never return. */
typedef struct {
    mp_frame_state open[MOST_OPEN_PATHS];
    size_t count;
    uint8_t visited[VISITED_BITS / 8];
} path_list;

/* Returns whether it had the mark before. Two targets may share one. */
static bool mark_visited(path_list *paths, int32_t pc, bool visited)
{
    unsigned bit = ((uint32_t)pc * 0x9e3779b1u >> 16) % VISITED_BITS;
    uint8_t *byte = &paths->visited[bit / 8], mask = (uint8_t)(1 << bit % 8), before = *byte;
    *byte = visited ? before | mask : before & ~mask;
    return before & mask;
}

static void add_path(path_list *paths, const mp_frame_state *state, int32_t pc)
{
    bool full = paths->count == MOST_OPEN_PATHS;
    if ((full && abs(pc) > abs(paths->open[0].pc)) || mark_visited(paths, pc, true))
        return;
    if (full) {
        mark_visited(paths, paths->open[0].pc, false);
        memmove(paths->open, paths->open + 1, --paths->count * sizeof *paths->open);
    }
    size_t at = paths->count++;
    for (; at > 0 && abs(paths->open[at - 1].pc) < abs(pc); at--)
        paths->open[at] = paths->open[at - 1];
    paths->open[at] = *state;
    paths->open[at].pc = pc;
}

/* If it is not, the run has fallen into another function. */
static bool is_aligned_for_call(mp_frame_state *state, uintptr_t first_sp)
{
    if (state->sp == MP_UNKNOWN_VALUE) /* as after alloca */
        state->sp = MP_FROM_ALIGNED;
    if (mp_is_offset_from(state->sp, MP_FROM_ALIGNED))
        return state->sp % STACK_ALIGNMENT == 0;
    /* The frame's own call can be held against its real registers. */
    return !mp_is_offset_from(state->sp, 0) || state->pc == 0 ||
           (first_sp + (uintptr_t)state->sp) % STACK_ALIGNMENT == 0;
}

/* Follows the paths from `start` until the judge is content. */
static __attribute__((noinline)) mp_inference run(analysis *a, uintptr_t start, state_judge *judge)
{
    path_list paths = {0};
    mp_frame_state state = first_state;
    state.pc = (int32_t)(start - a->origin);
    const uintptr_t first_sp =
        start == a->origin ? a->step->frame.sp : MP_RETURN_ADDRESS_ON_TOP * MP_WORD;
    for (unsigned left = RUN_LENGTH; left && a->instructions_left; left--, a->instructions_left--) {
        uint8_t code[MP_LONGEST_INSTRUCTION];
        int32_t distance = 0;
        uintptr_t address = a->origin + (uintptr_t)state.pc;
        mp_flow flow = is_in_image(a, address) && fetch(a, address, code)
                           ? mp_follow_instruction(code, &state, &distance)
                           : MP_FLOW_STOP;
        if (flow == MP_FLOW_CALL && !is_aligned_for_call(&state, first_sp))
            flow = MP_FLOW_STOP;
        mp_inference found = flow == MP_FLOW_STOP ? MP_INFERRED_NOTHING : judge(a, &state, flow);
        if (found != MP_INFERRED_NOTHING)
            return found;
        uintptr_t target = a->origin + (uintptr_t)state.pc + (uintptr_t)distance;
        if ((flow == MP_FLOW_BRANCH || flow == MP_FLOW_JUMP) && is_in_image(a, target))
            add_path(&paths, &state, state.pc + distance);
        if (flow == MP_FLOW_JUMP || flow == MP_FLOW_LEAVE || flow == MP_FLOW_STOP) {
            if (paths.count == 0)
                break;
            state = paths.open[--paths.count];
        }
    }
    return MP_INFERRED_NOTHING;
}

static mp_inference run_from_callers(analysis *a)
{
    const uintptr_t sp = a->step->frame.sp;
    mp_inference found = MP_INFERRED_NOTHING;
    uintptr_t word, entry;
    for (a->return_slot = sp; found == MP_INFERRED_NOTHING && a->return_slot - sp < LARGEST_FRAME &&
                              read_return_address(a, a->return_slot, &word);
         a->return_slot += MP_WORD) {
        if (is_in_image(a, word) && follows_call(a, word, &entry) && entry != word &&
            is_in_image(a, entry))
            found = run(a, entry, judge_arrival);
    }
    a->return_slot = 0;
    return found;
}

static mp_inference run_from_prologue(analysis *a)
{
    uint8_t code[MP_LONGEST_INSTRUCTION];
    a->instructions_left = RUN_LENGTH;
    for (uintptr_t at = a->origin - CODE_ALIGNMENT;
         a->origin - at < LARGEST_FUNCTION && is_in_image(a, at) && fetch(a, at, code);
         at -= CODE_ALIGNMENT)
        if (mp_begins_frame_record(code))
            return run(a, at, judge_arrival);
    return MP_INFERRED_NOTHING;
}

mp_inference mp_infer_row(const mp_image *image, const mp_walk_step *step, uintptr_t next,
                          const mp_own_stack *own, mp_stack_window *window, mp_cfi_row *row)
{
    analysis a = {image, step, next, own, window, row, .instructions_left = TOTAL_LENGTH};
    mp_inference found = run(&a, next, judge_exit);
    if (found == MP_INFERRED_NOTHING)
        found = run_from_callers(&a);
    if (found == MP_INFERRED_NOTHING)
        found = run_from_prologue(&a);
    uintptr_t return_address, target;
    if (found == MP_INFERRED_NOTHING && a.uses_locals &&
        read_return_address(&a, step->fp + MP_WORD, &return_address) &&
        follows_call(&a, return_address, &target))
        return MP_INFERRED_FRAME_POINTER;
    return found;
}
