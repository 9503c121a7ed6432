/* The walk, and its reuse of the previous one.
 *
 * What lies beyond a frame depends only on its pc, its sp, sometimes its fp, and the stack words
 * that the walk reads from there on. A trace keeps those words as checks. So when a walk meets a
 * frame of the previous trace, and every check from there outwards still holds, walking on would
 * give the same frames. The checks are independent loads, where a walk is a chain of them. They run
 * in the walk's order and stop at the first that fails, so they read only what the walk would.
 *
 * Indeed the pc matters only through its rule. Where a return address has changed to one with the
 * same rule, such as another call in the same function, it is replaced and the checks go on. */
#include "capture/stacks/native/unwind.h"

#include "capture/stacks/native/step.h"

#define LIKELY(condition) __builtin_expect(!!(condition), true)

/* A walk goes some way past the frames that it may show, and a trace has room for as many again,
 * so that a stack deeper than the limit can shrink and grow without a full walk each time. */
enum {
    SLACK = 2048,
    MAX_STEPS = MP_MAX_DEPTH + SLACK,
    MAX_CAPACITY = MAX_STEPS + SLACK,
    FIRST_CAPACITY = 128,
    GROWTH = 4,
    CHECKS_A_TURN = 4,
};

typedef struct mp_frame_proof {
    uintptr_t fp;
    mp_frame_rule rule;
    uint16_t checks; /* this many confirm the frames beyond this one */
    bool needs_fp;   /* those frames depend on fp */
} frame_proof;

_Static_assert(CHECKS_A_TURN - 1 <= MP_MAX_STEP_READS, "one spare frame's checks fill a turn");
_Static_assert(MAX_CAPACITY *MP_MAX_STEP_READS <= UINT16_MAX, "a proof can count all checks");

bool mp_unwind_init(void)
{
    mp_bounds_init();
    if (!mp_rules_init() || !mp_modules_init())
        return false;
    mp_step_init();
    return true;
}

/* There are spare elements: after the steps, and before each other array. */
static size_t storage_size(size_t capacity)
{
    return (capacity + 1) * (sizeof(mp_native_frame) + sizeof(frame_proof) + sizeof(mp_walk_step) +
                             MP_MAX_STEP_READS * sizeof(mp_stack_word));
}

static void release_storage(mp_trace *trace)
{
    uint32_t capacity = trace->capacity;
    trace->capacity = 0;
    atomic_signal_fence(memory_order_seq_cst); /* a fork may copy the trace at any point */
    if (capacity > 0)
        mp_unwind_unmap(trace->all - 1, storage_size(capacity));
}

/* Forgets the previous walk if it succeeds. */
static bool grow(mp_trace *trace)
{
    uint32_t capacity = trace->capacity ? trace->capacity * GROWTH : FIRST_CAPACITY;
    if (capacity > MAX_CAPACITY)
        capacity = MAX_CAPACITY;
    mp_native_frame *all =
        capacity > trace->capacity ? mp_unwind_map(storage_size(capacity)) : NULL;
    if (!all)
        return false;
    release_storage(trace);
    all->sp = UINTPTR_MAX; /* ends the search for a matching frame */
    trace->all = all + 1;
    trace->proofs = (frame_proof *)(trace->all + capacity) + 1;
    trace->steps = (mp_walk_step *)(trace->proofs + capacity);
    trace->checks = (mp_stack_word *)(trace->steps + capacity + 1);
    for (int i = 1; i < CHECKS_A_TURN; i++, trace->checks++) /* these always hold */
        trace->checks->address = (uintptr_t)&trace->checks->value;
    trace->reusable = 0;
    atomic_signal_fence(memory_order_seq_cst);
    trace->capacity = capacity;
    return true;
}

void mp_trace_reset(mp_trace *trace)
{
    if (trace->capacity > FIRST_CAPACITY)
        release_storage(trace);
    trace->depth = trace->kept = trace->reusable = 0;
    trace->cut = false;
    trace->own = (mp_own_stack){0};
}

/* Runs the checks before `end`, last first. The one that fails, or NULL. */
static inline mp_stack_word *run_checks(const mp_stack_word *checks, mp_stack_word *end)
{
    for (; end > checks; end -= CHECKS_A_TURN) {
#pragma GCC unroll 4
        for (int i = 1; i <= CHECKS_A_TURN; i++)
            if (!LIKELY(mp_peek(end[-i].address) == end[-i].value))
                return end - i;
    }
    return NULL;
}

/* Brings the frames beyond `index` up to date, and lowers `kept` to the outermost that changed. On
 * failure, only the frames before `*usable` may be tried again. */
static inline bool confirm(mp_trace *trace, size_t index, size_t *kept, size_t *usable)
{
    const frame_proof *const proofs = trace->proofs;
    mp_stack_word *const checks = trace->checks;
    mp_stack_word *check = checks + proofs[index].checks;
    while ((check = run_checks(checks, check))) {
        size_t number = (size_t)(check - checks);
        while (proofs[index - 1].checks > number)
            index--;
        /* A simple frame's last check is of its return address. */
        *usable = index;
        if (!(proofs[index].rule & MP_RULE_SIMPLE) || proofs[index].checks != number + 1)
            return false;
        uintptr_t value = mp_peek(check->address), pc = mp_strip_signature(value) - 1;
        mp_frame_rule rule = proofs[--index].rule;
        if (!(rule & MP_RULE_SIMPLE) || mp_rules_find(pc) != rule)
            return false;
        check->value = value;
        trace->all[index].pc = pc;
        *kept = index;
    }
    return true;
}

/* Whether a trace of `total` frames can be built on the previous one. */
static inline bool can_reuse(mp_trace *trace, size_t total, mp_stack_window *window)
{
    if (total > trace->capacity || (trace->ending == MP_OUT_OF_ROOM && total <= MP_MAX_DEPTH))
        return false;
    /* An anchored chain needs no probe, since a live frame's caller is live. */
    return LIKELY(trace->reach <= window->high) || trace->anchored ||
           mp_window_extend(window, &trace->own, trace->reach);
}

/* Appends the first steps, last first, to the `base` frames that stay. */
static inline void record(mp_trace *trace, size_t base, size_t steps)
{
    mp_native_frame *frame = trace->all + base;
    frame_proof *proof = trace->proofs + base;
    mp_stack_word *const checks = trace->checks;
    const mp_walk_step *const leaf = trace->steps;
    size_t count = proof[-1].checks;
    bool needs_fp = proof[-1].needs_fp;
    for (const mp_walk_step *step = leaf + steps; step-- != leaf; frame++, proof++) {
        mp_frame_rule rule = step->rule;
        if (LIKELY(rule & MP_RULE_SIMPLE)) {
            uintptr_t cfa = step[1].frame.sp, slot = mp_rule_return_slot(rule, cfa);
            if (needs_fp && rule & MP_RULE_RESTORES_FP) {
                checks[count++] = (mp_stack_word){mp_rule_fp_slot(rule, cfa), step[1].fp};
                needs_fp = false;
            }
            checks[count++] = (mp_stack_word){slot, mp_peek(slot)};
        } else {
            for (unsigned i = step->read_count; i-- > 0;)
                checks[count++] = step->reads[i];
            trace->anchored &= frame == trace->all;
            needs_fp &= !(rule & MP_RULE_RESTORES_FP);
            if (step->unrepeatable && frame - trace->all < trace->reusable)
                trace->reusable = (uint32_t)(frame - trace->all);
        }
        needs_fp |= (rule & MP_RULE_USES_FP) != 0;
        *frame = step->frame;
        *proof = (frame_proof){step->fp, rule, (uint16_t)count, needs_fp};
    }
}

__attribute__((always_inline)) static inline void finish(mp_trace *trace, size_t base, size_t steps,
                                                         size_t kept)
{
    size_t total = base + steps;
    trace->reusable = (uint32_t)total;
    if (steps > 0)
        record(trace, base, steps);

    size_t first = trace->ending == MP_PAST_FIRST_FRAME;
    trace->cut = trace->ending >= MP_LOST;
    if (total - first > MP_MAX_DEPTH) {
        first = total - MP_MAX_DEPTH;
        trace->cut = true;
    }
    trace->kept = first == trace->first && kept > first ? (uint32_t)(kept - first) : 0;
    trace->first = (uint32_t)first;
    trace->frames = trace->all + first;
    trace->depth = (uint32_t)(total - first);
}

/* Begins a trace whose outermost frame is `last`. */
static void start_afresh(mp_trace *trace, mp_walk_step *last, mp_step_result ending)
{
    if (ending == MP_OUT_OF_ROOM)
        *last = (mp_walk_step){.frame = last->frame, .fp = last->fp};
    trace->ending = (uint8_t)ending;
    trace->anchored = ending == MP_PAST_FIRST_FRAME && last->frame.pc + 1 != 0;
    trace->reach = last->frame.sp;
    for (unsigned i = 0; i < last->read_count; i++)
        if (last->reads[i].address + MP_WORD > trace->reach)
            trace->reach = last->reads[i].address + MP_WORD;
}

/* Follows a simple rule, unless it leads out of the window. */
static inline bool follow_rule(mp_frame_rule rule, uintptr_t high, mp_registers *at)
{
    uintptr_t cfa = (rule & MP_RULE_USES_FP ? at->fp : at->sp) + mp_rule_cfa_offset(rule);
    uintptr_t fp_slot = mp_rule_fp_slot(rule, cfa);
    if (!LIKELY(rule & MP_RULE_SIMPLE && cfa <= high && (intptr_t)fp_slot >= (intptr_t)at->sp))
        return false;
    uintptr_t saved = mp_peek(fp_slot);
    at->fp = rule & MP_RULE_RESTORES_FP ? saved : at->fp;
    at->pc = mp_strip_signature(mp_peek(mp_rule_return_slot(rule, cfa))) - 1;
    at->sp = cfa;
    return true;
}

/* For a rule that is not cached, not simple, or leads to a page that is not yet probed. */
__attribute__((noinline)) static mp_step_result step_slowly(mp_trace *trace, mp_walk_step *step,
                                                            mp_stack_window *window)
{
    if (step->rule == MP_RULE_UNKNOWN)
        step->rule = mp_learn_rule(step->frame.pc);
    mp_registers at = {step->frame.pc, step->frame.sp, step->fp};
    uintptr_t cfa = (step->rule & MP_RULE_USES_FP ? at.fp : at.sp) + mp_rule_cfa_offset(step->rule);
    if (step->rule & MP_RULE_SIMPLE && mp_window_extend(window, &trace->own, cfa) &&
        follow_rule(step->rule, window->high, &at)) {
        step[1].frame = (mp_native_frame){at.pc, at.sp};
        step[1].fp = at.fp;
        return MP_STEPPED;
    }
    return mp_step_out(trace->steps, step, &trace->own, window);
}

/* Ends the walk if the previous trace's frame at `index`, which has this pc and sp, still leads
 * where it did. */
static inline bool reuse(mp_trace *trace, size_t index, size_t steps, uintptr_t fp,
                         mp_stack_window *window, size_t *usable)
{
    const frame_proof *proof = &trace->proofs[index];
    size_t kept = index + 1;
    if ((proof->needs_fp && proof->fp != fp) || !can_reuse(trace, index + 1 + steps, window) ||
        !confirm(trace, index, &kept, usable))
        return false;
    finish(trace, index + 1, steps, kept);
    return true;
}

/* False if the trace has grown, and the walk must start again. */
static inline bool walk(mp_trace *trace, mp_registers at, mp_stack_window window)
{
    const size_t most_steps = trace->capacity < MAX_STEPS ? trace->capacity : MAX_STEPS;
    size_t usable = trace->reusable, steps = 0;
    const mp_native_frame *old = trace->all + usable - 1;
    mp_step_result result = MP_STEPPED;
    for (mp_walk_step *step = trace->steps; result == MP_STEPPED; step++, steps++) {
        step->frame = (mp_native_frame){at.pc, at.sp};
        step->fp = at.fp;
        while (old->sp < at.sp)
            old--;
        if (old->pc == at.pc && old->sp == at.sp) {
            if (reuse(trace, (size_t)(old - trace->all), steps, at.fp, &window, &usable))
                return true;
            if (old >= trace->all + usable)
                old = trace->all + usable - 1;
        }
        if (!LIKELY(steps < most_steps)) {
            if (grow(trace))
                return false;
            result = MP_OUT_OF_ROOM;
            break;
        }
        step->rule = mp_rules_find(at.pc);
        if (LIKELY(follow_rule(step->rule, window.high, &at)))
            continue;

        result = step_slowly(trace, step, &window);
        if (step[1].frame.sp < at.sp) /* a signal's stack lay above the interrupted one */
            old = trace->all + usable - 1;
        at = (mp_registers){step[1].frame.pc, step[1].frame.sp, step[1].fp};
    }
    start_afresh(trace, trace->steps + steps - 1, result);
    finish(trace, 0, steps, 0);
    return true;
}

void mp_unwind(mp_trace *trace, mp_registers from)
{
    uint64_t epoch = atomic_load_explicit(&mp_loader.epoch, memory_order_acquire);
    if (!LIKELY(trace->epoch == epoch)) {
        trace->epoch = epoch;
        trace->reusable = 0;
    }
    if (!LIKELY(trace->capacity > 0) && !grow(trace)) {
        trace->depth = trace->kept = 0;
        trace->cut = true;
        return;
    }
    mp_stack_window window = LIKELY(mp_is_on_own_stack(&trace->own, from.sp))
                                 ? (mp_stack_window){trace->own.low, trace->own.high}
                                 : mp_window_at(&trace->own, from.sp, true);
    from.pc = mp_strip_signature(from.pc) - 1;
    while (!walk(trace, from, window))
        continue;
}

/* Beneath a thread's stack that has no guard page, a coroutine's passes for more of the same, and
 * may be unmapped later. Only the thread's own first frame, in the C library, tells them apart. */
static bool is_on_lasting_stack(const mp_trace *trace, uintptr_t sp)
{
    return mp_is_on_own_stack(&trace->own, sp) &&
           (trace->own.initial ||
            (trace->ending == MP_AT_FIRST_FRAME && mp_is_in_c_library(trace->all->pc)));
}

size_t mp_trace_footprint(const mp_trace *trace, uintptr_t sp, uint16_t *offsets, size_t capacity,
                          bool *needs_fp)
{
    size_t total = (size_t)trace->first + trace->depth;
    if (!trace->depth || trace->reusable != total || trace->ending == MP_OUT_OF_ROOM ||
        !is_on_lasting_stack(trace, sp))
        return 0;
    const frame_proof *leaf = &trace->proofs[total - 1];
    if (leaf->checks > capacity)
        return 0;
    for (size_t i = 0; i < leaf->checks; i++) {
        uintptr_t address = trace->checks[i].address, offset = address - sp;
        if (offset % MP_WORD || offset / MP_WORD > UINT16_MAX ||
            address + MP_WORD > trace->own.high)
            return 0;
        offsets[i] = (uint16_t)(offset / MP_WORD);
    }
    *needs_fp = leaf->needs_fp;
    return leaf->checks;
}
