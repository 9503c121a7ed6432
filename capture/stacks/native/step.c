#include "capture/stacks/native/step.h"

#include "capture/stacks/native/inference.h"
#include "capture/stacks/native/modules.h"

#include <signal.h>

typedef enum { NO_ROW, CALL_ROW, SIGNAL_ROW } row_kind;

typedef struct {
    mp_cfi_machine machine;
    const mp_walk_step *leaf;
    const mp_walk_step *frame; /* whose registers are being read: `step`, or one of its callees */
    mp_walk_step *step;
    const mp_own_stack *own;
    mp_stack_window *window;
} stepper;

/* Where the start routine of a makecontext stack returns to. */
static uintptr_t context_exit;

void mp_step_init(void)
{
    static ucontext_t context;
    static uintptr_t stack[16];
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, mp_step_init, 0); /* never run */
    context_exit = mp_context_return_address(&context);
}

static mp_cfi_rule saved_at(uint16_t base, uint64_t offset)
{
    return (mp_cfi_rule){.kind = MP_CFI_AT_SUM, .base = base, .offset = offset};
}

#ifdef __aarch64__
/* The kernel's trampoline has no usable unwind data, and is known by its two instructions. The
 * frame pointer, which points above the saved context, spares most other frames the probe. */
static bool find_trampoline_row(const mp_walk_step *step, unsigned wanted, mp_cfi_row *row)
{
    const uintptr_t call_rt_sigreturn = 0xd4000001d2801168, code = step->frame.pc + 1;
    const size_t saved = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);
    if (step->fp - step->frame.sp - sizeof(ucontext_t) > MP_MAX_STRIDE || wanted > MP_REG_PC ||
        !mp_is_readable(code, MP_WORD) || mp_peek(code) != call_rt_sigreturn)
        return false;
    *row = (mp_cfi_row){saved_at(MP_REG_SP, saved + MP_REG_SP * MP_WORD),
                        saved_at(MP_REG_SP, saved + MP_REG_PC * MP_WORD),
                        saved_at(MP_REG_SP, saved + wanted * MP_WORD)};
    return true;
}
#endif

static row_kind find_table_row(const mp_image *image, uintptr_t pc, unsigned wanted,
                               mp_cfi_row *row)
{
    mp_cfi_entry entry;
    if (!image || !mp_cfi_find_entry(&image->tables, pc, &entry) ||
        !mp_cfi_find_row(&entry, pc, wanted, row))
        return NO_ROW;
    return entry.signal_frame ? SIGNAL_ROW : CALL_ROW;
}

static row_kind find_row(const mp_walk_step *step, unsigned wanted, mp_cfi_row *row)
{
    uintptr_t pc = step->frame.pc;
    mp_frame_rule known = mp_rules_find(pc);
    row_kind kind = known == MP_RULE_FRAME_POINTER || known == MP_RULE_DEAD_END
                        ? NO_ROW
                        : find_table_row(mp_image_at(pc), pc, wanted, row);
#ifdef __aarch64__
    if (kind != CALL_ROW && find_trampoline_row(step, wanted, row))
        return SIGNAL_ROW;
#endif
    return kind;
}

static bool is_code(const mp_image *image, uintptr_t pc)
{
    return pc >= image->code_start && pc < image->code_end;
}

mp_frame_rule mp_learn_rule(uintptr_t pc)
{
    /* Nothing is cached for generated code, since nothing says when it goes away. */
    const mp_image *image = mp_image_at(pc);
    if (!image || !is_code(image, pc) || pc + 1 == context_exit)
        return MP_RULE_UNKNOWN;
    mp_cfi_row row;
    row_kind kind = find_table_row(image, pc, MP_REG_FP, &row);
    mp_frame_rule rule = kind == CALL_ROW ? mp_rule_from_row(&row) : MP_RULE_UNKNOWN;
    if (rule != MP_RULE_UNKNOWN)
        mp_rules_add(pc, rule);
    return rule;
}

static bool load(mp_cfi_machine *machine, uint64_t address, uint64_t *value)
{
    stepper *s = (stepper *)machine;
    mp_walk_step *step = s->step;
    bool in_window = address >= s->window->low && address <= UINTPTR_MAX - MP_WORD &&
                     mp_window_extend(s->window, s->own, address + MP_WORD);
    if (!in_window || address < step->frame.sp || step->read_count == MP_MAX_STEP_READS)
        step->unrepeatable = true;
    if (!in_window && !mp_is_readable(address, MP_WORD))
        return false;
    *value = mp_peek(address);
    if (!step->unrepeatable)
        step->reads[step->read_count++] = (mp_stack_word){address, *value};
    return true;
}

/* Other registers are not tracked. The few rules that need one find it where the nearest callee,
 * or the kernel, saved it. */
static bool recover_register(stepper *s, unsigned number, uint64_t *value)
{
    s->step->unrepeatable = true;
    for (const mp_walk_step *callee = s->step; callee != s->leaf;) {
        uint64_t cfa = callee->frame.sp;
        mp_cfi_row row;
        if (find_row(--callee, number, &row) == NO_ROW)
            return false;
        if (row.wanted.kind != MP_CFI_UNCHANGED) {
            s->frame = callee;
            bool found = mp_cfi_evaluate(&row.wanted, &s->machine, &cfa, value);
            s->frame = s->step;
            return found;
        }
    }
    return false;
}

static bool get(mp_cfi_machine *machine, uint64_t number, uint64_t *value)
{
    stepper *s = (stepper *)machine;
    switch (number) {
    case MP_REG_SP:
        *value = s->frame->frame.sp;
        return true;
    case MP_REG_PC:
        *value = s->frame->frame.pc;
        return true;
    case MP_REG_FP:
        s->step->rule |= MP_RULE_USES_FP;
        *value = s->frame->fp;
        return true;
    default:
        return s->frame == s->step && number < MP_CFI_CFA &&
               recover_register(s, (unsigned)number, value);
    }
}

static bool follow_row(stepper *s, const mp_cfi_row *row)
{
    mp_walk_step *step = s->step, *caller = step + 1;
    uint64_t cfa, pc, fp = step->fp;
    if (!mp_cfi_evaluate(&row->cfa, &s->machine, NULL, &cfa) || cfa > INTPTR_MAX)
        return false;
    /* Only a signal may lead down to another stack, and only a frame that it interrupted can be
     * empty. */
    if (!step->from_signal && cfa <= step->frame.sp) {
        step->unrepeatable = true;
        if (cfa < step->frame.sp || step == s->leaf || step[-1].rule & MP_RULE_SIMPLE ||
            !step[-1].from_signal)
            return false;
    }
    /* Without an earlier value, the return address would be this frame's own. */
    if (row->return_address.kind == MP_CFI_IS_SUM && row->return_address.base == MP_REG_PC)
        return false;
    if (!mp_cfi_evaluate(&row->return_address, &s->machine, &cfa, &pc))
        return false;
    if (row->wanted.kind != MP_CFI_UNCHANGED) {
        step->rule |= MP_RULE_RESTORES_FP;
        if (!mp_cfi_evaluate(&row->wanted, &s->machine, &cfa, &fp))
            fp = 0; /* few callers need it */
    }
    caller->frame = (mp_native_frame){step->from_signal ? pc : mp_strip_signature(pc) - 1, cfa};
    caller->fp = fp;
    return true;
}

static bool could_be_call(const stepper *s, uintptr_t pc)
{
    const uintptr_t lowest_mapping = 0x10000, address_limit = (uintptr_t)1 << 48;
    const mp_image *image = mp_image_at(pc);
    if (image)
        return is_code(image, pc);
    return pc >= lowest_mapping && pc < address_limit && !mp_is_on_own_stack(s->own, pc);
}

/* Where the saved pair can be anywhere in a frame, the frame's end is not known. But the caller's
 * frame pointer points at the caller's pair, and its rule says how far above sp that is. */
static void correct_stack_pointer(mp_walk_step *caller)
{
    mp_frame_rule rule = mp_rules_find(caller->frame.pc);
    if (rule == MP_RULE_UNKNOWN)
        rule = mp_learn_rule(caller->frame.pc);
    uintptr_t sp = caller->fp + (rule & MP_RULE_DEPTH) - mp_rule_cfa_offset(rule);
    if (rule & MP_RULE_RESTORES_FP && !(rule & MP_RULE_USES_FP) &&
        sp - caller->frame.sp < MP_MAX_STRIDE)
        caller->frame.sp = sp;
}

static bool follow_frame_pointer(stepper *s)
{
    const mp_cfi_row row = {{.kind = MP_CFI_IS_SUM, .base = MP_REG_FP, .offset = 2 * MP_WORD},
                            saved_at(MP_CFI_CFA, -MP_WORD),
                            saved_at(MP_CFI_CFA, -(2 * MP_WORD))};
    mp_walk_step *step = s->step;
    step->rule |= MP_RULE_USES_FP;
    if (step->fp % MP_WORD != 0 || step->fp - step->frame.sp > MP_MAX_STRIDE)
        return false;
    if (!mp_window_extend(s->window, s->own, step->fp + 2 * MP_WORD)) {
        step->unrepeatable = !mp_is_on_own_stack(s->own, step->frame.sp);
        return false;
    }
    if (!follow_row(s, &row) || !could_be_call(s, step[1].frame.pc))
        return false;
    if (!MP_RETURN_ADDRESS_ON_TOP)
        correct_stack_pointer(step + 1);
    return true;
}

static bool leave_without_data(stepper *s)
{
    const mp_walk_step *step = s->step;
    const uintptr_t pc = step->frame.pc;
    mp_frame_rule rule = mp_rules_find(pc);
    if (rule == MP_RULE_FRAME_POINTER || rule == MP_RULE_DEAD_END)
        return rule == MP_RULE_FRAME_POINTER && follow_frame_pointer(s);
    /* Generated code would have to be read anew in each walk, so its frame pointer is trusted. */
    const mp_image *image = mp_image_at(pc);
    if (!image || !is_code(image, pc))
        return follow_frame_pointer(s);

    mp_cfi_row row;
    bool interrupted = step != s->leaf && !(step[-1].rule & MP_RULE_SIMPLE) && step[-1].from_signal;
    mp_inference found =
        mp_infer_row(image, step, interrupted ? pc : pc + 1, s->own, s->window, &row);
    mp_frame_rule learnt = found == MP_INFERRED_ROW             ? mp_rule_from_row(&row)
                           : found == MP_INFERRED_FRAME_POINTER ? MP_RULE_FRAME_POINTER
                                                                : MP_RULE_DEAD_END;
    if (rule == MP_RULE_UNKNOWN && learnt != MP_RULE_UNKNOWN)
        mp_rules_keep(pc, learnt);
    if (found == MP_INFERRED_ROW)
        return follow_row(s, &row);
    return found == MP_INFERRED_FRAME_POINTER && follow_frame_pointer(s);
}

mp_step_result mp_step_out(const mp_walk_step *leaf, mp_walk_step *step, mp_own_stack *own,
                           mp_stack_window *window)
{
    step->rule = 0;
    step->unrepeatable = step->from_signal = false;
    step->read_count = 0;
    uintptr_t pc = step->frame.pc;
    if (pc + 1 == 0 || pc + 1 == context_exit)
        return MP_PAST_FIRST_FRAME;

    mp_cfi_row row;
    row_kind kind = find_row(step, MP_REG_FP, &row);
    /* The loader's entry point, which runs the constructors, is its only code without data. */
    if (kind == NO_ROW ? mp_called_by_loader(pc) : row.return_address.kind == MP_CFI_UNDEFINED)
        return MP_AT_FIRST_FRAME;
    step->from_signal = kind == SIGNAL_ROW;
    stepper s = {{get, load}, leaf, step, step, own, window};
    if (!(kind == NO_ROW ? leave_without_data(&s) : follow_row(&s, &row)))
        return MP_LOST;

    uintptr_t sp = step[1].frame.sp;
    if (sp < window->low || sp > window->high) {
        *window = mp_window_at(own, sp, false);
        step->unrepeatable = true;
    }
    for (unsigned i = 0; i < step->read_count; i++)
        step->unrepeatable |= step->reads[i].address + MP_WORD > sp;
    return MP_STEPPED;
}

uintptr_t mp_return_address_out_of(const mp_loaded_module *module, mp_registers from)
{
    enum { MOST_STEPS = 16 };
    mp_own_stack own = {0};
    mp_stack_window window = {from.sp, INTPTR_MAX};
    mp_walk_step steps[2] = {{.frame = {mp_strip_signature(from.pc) - 1, from.sp}, .fp = from.fp}};
    bool entered = false;
    for (int i = 0; i < MOST_STEPS; i++, steps[0] = steps[1]) {
        bool inside = mp_module_at(steps[0].frame.pc) == module;
        if (entered && !inside)
            return steps[0].frame.pc + 1;
        entered = inside;
        if (mp_step_out(steps, steps, &own, &window) != MP_STEPPED)
            break;
    }
    return 0;
}
