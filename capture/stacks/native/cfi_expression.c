/* Evaluates rules. Expressions may not branch: none in unwind tables does, and so all of them end.
 */
#include "capture/stacks/native/cfi.h"

enum {
    DEREF = 0x06,
    CONST1U = 0x08, /* then signed and unsigned by turns, doubling in size */
    CONST8S = 0x0f,
    CONSTU,
    CONSTS,
    DUP,
    DROP,
    OVER,
    SWAP = 0x16,
    AND = 0x1a,
    MINUS = 0x1c,
    MUL = 0x1e,
    NEG,
    NOT,
    OR,
    PLUS,
    PLUS_UCONST,
    SHL,
    SHR,
    XOR = 0x27,
    EQ = 0x29,
    GE,
    GT,
    LE,
    LT,
    NE,
    LIT0 = 0x30,
    LIT31 = 0x4f,
    BREG0 = 0x70,
    BREG31 = 0x8f,
    BREGX = 0x92,
    NOP = 0x96,
};

enum { MAX_OPERANDS = 8 };

typedef struct {
    mp_dwarf_cursor code;
    mp_cfi_machine *machine;
    unsigned depth;
    uint64_t stack[MAX_OPERANDS];
} evaluator;

static void push(evaluator *ev, uint64_t value)
{
    if (ev->depth < MAX_OPERANDS)
        ev->stack[ev->depth++] = value;
    else
        mp_dwarf_fail(&ev->code);
}

static uint64_t pop(evaluator *ev)
{
    if (ev->depth > 0)
        return ev->stack[--ev->depth];
    mp_dwarf_fail(&ev->code);
    return 0;
}

static uint64_t register_sum(evaluator *ev, uint64_t number)
{
    uint64_t offset = mp_dwarf_sleb(&ev->code), value = 0;
    if (ev->code.failed || !ev->machine->get(ev->machine, number, &value))
        mp_dwarf_fail(&ev->code);
    return value + offset;
}

static uint64_t dereference(evaluator *ev)
{
    uint64_t address = pop(ev), value = 0;
    if (ev->code.failed || !ev->machine->load(ev->machine, address, &value))
        mp_dwarf_fail(&ev->code);
    return value;
}

static uint64_t apply_to_two(evaluator *ev, uint8_t operation)
{
    uint64_t right = pop(ev), left = pop(ev);
    switch (operation) {
    case OVER:
        push(ev, left);
        push(ev, right);
        return left;
    case SWAP:
        push(ev, right);
        return left;
    case AND:
        return left & right;
    case OR:
        return left | right;
    case XOR:
        return left ^ right;
    case PLUS:
        return left + right;
    case MINUS:
        return left - right;
    case MUL:
        return left * right;
    case SHL:
        return right < 64 ? left << right : 0;
    case SHR:
        return right < 64 ? left >> right : 0;
    case EQ:
        return left == right;
    case NE:
        return left != right;
    case GE:
        return (int64_t)left >= (int64_t)right;
    case GT:
        return (int64_t)left > (int64_t)right;
    case LE:
        return (int64_t)left <= (int64_t)right;
    case LT:
        return (int64_t)left < (int64_t)right;
    default:
        mp_dwarf_fail(&ev->code);
        return 0;
    }
}

/* Takes the operation's operands, and returns what it leaves on top. */
static uint64_t apply(evaluator *ev, uint8_t operation)
{
    if (operation >= LIT0 && operation <= LIT31)
        return operation - (unsigned)LIT0;
    if (operation >= BREG0 && operation <= BREG31)
        return register_sum(ev, operation - (unsigned)BREG0);
    if (operation >= CONST1U && operation <= CONST8S) {
        unsigned size = 1U << (operation - CONST1U) / 2;
        return operation & 1 ? mp_dwarf_signed(&ev->code, size)
                             : mp_dwarf_unsigned(&ev->code, size);
    }
    uint64_t top;
    switch (operation) {
    case CONSTU:
        return mp_dwarf_uleb(&ev->code);
    case CONSTS:
        return mp_dwarf_sleb(&ev->code);
    case BREGX:
        return register_sum(ev, mp_dwarf_uleb(&ev->code));
    case DEREF:
        return dereference(ev);
    case DUP:
        top = pop(ev);
        push(ev, top);
        return top;
    case NEG:
        return -pop(ev);
    case NOT:
        return ~pop(ev);
    case PLUS_UCONST:
        top = pop(ev);
        return top + mp_dwarf_uleb(&ev->code);
    default:
        return apply_to_two(ev, operation);
    }
}

static bool evaluate_expression(const mp_cfi_rule *rule, mp_cfi_machine *machine,
                                const uint64_t *cfa, uint64_t *value)
{
    evaluator ev = {.code = {.data = rule->expression, .size = rule->expression_size},
                    .machine = machine};
    if (cfa)
        push(&ev, *cfa);
    while (ev.code.size > 0) {
        uint8_t operation = mp_dwarf_byte(&ev.code);
        if (operation == DROP)
            pop(&ev);
        else if (operation != NOP)
            push(&ev, apply(&ev, operation));
    }
    *value = pop(&ev);
    return !ev.code.failed;
}

bool mp_cfi_evaluate(const mp_cfi_rule *rule, mp_cfi_machine *machine, const uint64_t *cfa,
                     uint64_t *value)
{
    switch (rule->kind) {
    case MP_CFI_IS_SUM:
    case MP_CFI_AT_SUM:
        if (rule->base == MP_CFI_CFA && cfa)
            *value = *cfa;
        else if (!machine->get(machine, rule->base, value))
            return false;
        *value += rule->offset;
        return rule->kind == MP_CFI_IS_SUM || machine->load(machine, *value, value);
    case MP_CFI_IS_EXPRESSION:
        return evaluate_expression(rule, machine, cfa, value);
    case MP_CFI_AT_EXPRESSION:
        return evaluate_expression(rule, machine, cfa, value) &&
               machine->load(machine, *value, value);
    default:
        return false;
    }
}
