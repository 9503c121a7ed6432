/* Runs an entry's instructions up to an address. */
#include "capture/stacks/native/cfi.h"

enum {
    NOP = 0x00,
    SET_LOC,
    ADVANCE_LOC1,
    ADVANCE_LOC2,
    ADVANCE_LOC4,
    OFFSET_EXTENDED,
    RESTORE_EXTENDED,
    UNDEFINED,
    SAME_VALUE,
    REGISTER,
    REMEMBER_STATE,
    RESTORE_STATE,
    DEF_CFA,
    DEF_CFA_REGISTER,
    DEF_CFA_OFFSET,
    DEF_CFA_EXPRESSION,
    EXPRESSION,
    OFFSET_EXTENDED_SF,
    DEF_CFA_SF,
    DEF_CFA_OFFSET_SF,
    VAL_OFFSET,
    VAL_OFFSET_SF,
    VAL_EXPRESSION,
    NEGATE_RA_STATE_WITH_PC = 0x2c,
    NEGATE_RA_STATE,
    GNU_ARGS_SIZE,
    GNU_NEGATIVE_OFFSET_EXTENDED,
    /* These three carry an operand in their low bits. */
    ADVANCE_LOC = 0x40,
    OFFSET = 0x80,
    RESTORE = 0xc0,
    OPERAND_BITS = 0x3f,
};

/* Compilers nest one deep. */
enum { MAX_REMEMBERED = 4 };

typedef struct {
    mp_cfi_row row;
    uint64_t cfa_offset; /* outlasts an expression: assembly goes back to it by naming a register */
} row_state;

typedef struct {
    const mp_cfi_entry *entry;
    mp_dwarf_cursor code;
    uint64_t location;
    unsigned wanted, depth;
    row_state now, remembered[MAX_REMEMBERED];
    mp_cfi_row initial;
} interpreter;

static mp_cfi_rule sum(mp_cfi_kind kind, uint16_t base, uint64_t offset)
{
    return (mp_cfi_rule){.kind = (uint8_t)kind, .base = base, .offset = offset};
}

static uint16_t read_base(mp_dwarf_cursor *code)
{
    uint64_t number = mp_dwarf_uleb(code);
    if (number >= MP_CFI_CFA)
        mp_dwarf_fail(code);
    return (uint16_t)number;
}

static mp_cfi_rule read_expression(mp_dwarf_cursor *code, mp_cfi_kind kind)
{
    mp_dwarf_cursor bytes = mp_dwarf_take(code, mp_dwarf_uleb(code));
    return (mp_cfi_rule){
        .kind = (uint8_t)kind, .expression_size = (uint32_t)bytes.size, .expression = bytes.data};
}

static mp_cfi_rule read_rule(mp_dwarf_cursor *code, uint8_t operation, uint64_t unit)
{
    switch (operation) {
    case OFFSET_EXTENDED:
        return sum(MP_CFI_AT_SUM, MP_CFI_CFA, mp_dwarf_uleb(code) * unit);
    case OFFSET_EXTENDED_SF:
        return sum(MP_CFI_AT_SUM, MP_CFI_CFA, mp_dwarf_sleb(code) * unit);
    case GNU_NEGATIVE_OFFSET_EXTENDED:
        return sum(MP_CFI_AT_SUM, MP_CFI_CFA, -mp_dwarf_uleb(code) * unit);
    case VAL_OFFSET:
        return sum(MP_CFI_IS_SUM, MP_CFI_CFA, mp_dwarf_uleb(code) * unit);
    case VAL_OFFSET_SF:
        return sum(MP_CFI_IS_SUM, MP_CFI_CFA, mp_dwarf_sleb(code) * unit);
    case REGISTER:
        return sum(MP_CFI_IS_SUM, read_base(code), 0);
    case EXPRESSION:
        return read_expression(code, MP_CFI_AT_EXPRESSION);
    case VAL_EXPRESSION:
        return read_expression(code, MP_CFI_IS_EXPRESSION);
    case UNDEFINED:
        return (mp_cfi_rule){.kind = MP_CFI_UNDEFINED};
    case SAME_VALUE:
    case RESTORE_EXTENDED:
        break;
    default:
        mp_dwarf_fail(code);
    }
    return (mp_cfi_rule){.kind = MP_CFI_UNCHANGED};
}

static void define_column(interpreter *in, uint8_t operation, uint64_t column)
{
    mp_cfi_rule rule = read_rule(&in->code, operation, in->entry->data_unit);
    bool restore = operation == RESTORE_EXTENDED;
    if (column == in->entry->return_column)
        in->now.row.return_address = restore ? in->initial.return_address : rule;
    if (column == in->wanted)
        in->now.row.wanted = restore ? in->initial.wanted : rule;
}

static void define_cfa(interpreter *in, uint8_t operation)
{
    mp_cfi_rule *cfa = &in->now.row.cfa;
    if (operation == DEF_CFA || operation == DEF_CFA_SF || operation == DEF_CFA_REGISTER)
        *cfa = sum(MP_CFI_IS_SUM, read_base(&in->code), 0);
    if (operation == DEF_CFA || operation == DEF_CFA_OFFSET)
        in->now.cfa_offset = mp_dwarf_uleb(&in->code);
    else if (operation != DEF_CFA_REGISTER)
        in->now.cfa_offset = mp_dwarf_sleb(&in->code) * in->entry->data_unit;
    if (cfa->kind == MP_CFI_IS_SUM)
        cfa->offset = in->now.cfa_offset;
}

static void execute(interpreter *in)
{
    mp_dwarf_cursor *code = &in->code;
    uint8_t operation = mp_dwarf_byte(code), operand = operation & OPERAND_BITS;
    switch (operation > OPERAND_BITS ? operation - operand : operation) {
    case ADVANCE_LOC:
        in->location += operand * in->entry->code_unit;
        break;
    case ADVANCE_LOC1:
    case ADVANCE_LOC2:
    case ADVANCE_LOC4:
        in->location +=
            mp_dwarf_unsigned(code, 1U << (operation - ADVANCE_LOC1)) * in->entry->code_unit;
        break;
    case SET_LOC:
        in->location = mp_dwarf_pointer(code, in->entry->pointer_encoding);
        break;
    case OFFSET:
        define_column(in, OFFSET_EXTENDED, operand);
        break;
    case RESTORE:
        define_column(in, RESTORE_EXTENDED, operand);
        break;
    case DEF_CFA:
    case DEF_CFA_SF:
    case DEF_CFA_REGISTER:
    case DEF_CFA_OFFSET:
    case DEF_CFA_OFFSET_SF:
        define_cfa(in, operation);
        break;
    case DEF_CFA_EXPRESSION:
        in->now.row.cfa = read_expression(code, MP_CFI_IS_EXPRESSION);
        break;
    case REMEMBER_STATE:
        if (in->depth < MAX_REMEMBERED)
            in->remembered[in->depth++] = in->now;
        else
            mp_dwarf_fail(code);
        break;
    case RESTORE_STATE:
        if (in->depth > 0)
            in->now = in->remembered[--in->depth];
        else
            mp_dwarf_fail(code);
        break;
    case GNU_ARGS_SIZE:
        mp_dwarf_uleb(code);
        break;
    case NEGATE_RA_STATE: /* every return address is stripped, signed or not */
    case NEGATE_RA_STATE_WITH_PC:
    case NOP:
        break;
    default:
        define_column(in, operation, mp_dwarf_uleb(code));
    }
}

static bool run(interpreter *in, mp_dwarf_cursor code, uint64_t pc)
{
    in->code = code;
    while (in->code.size > 0 && in->location <= pc)
        execute(in);
    return !in->code.failed;
}

bool mp_cfi_find_row(const mp_cfi_entry *entry, uint64_t pc, unsigned wanted, mp_cfi_row *row)
{
    interpreter in = {.entry = entry, .location = entry->start, .wanted = wanted};
    if (!run(&in, entry->prologue, pc))
        return false;
    in.initial = in.now.row;
    if (!run(&in, entry->program, pc) || entry->return_column >= MP_CFI_CFA)
        return false;
    *row = in.now.row;
    if (row->return_address.kind == MP_CFI_UNCHANGED)
        row->return_address = sum(MP_CFI_IS_SUM, (uint16_t)entry->return_column, 0);
    return row->cfa.kind != MP_CFI_UNCHANGED;
}
