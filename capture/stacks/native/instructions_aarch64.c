#include "capture/stacks/native/instructions.h"

#ifdef __aarch64__

#include "capture/stacks/native/arch.h"

#include <string.h>

enum { INSTRUCTION_SIZE = 4, SLOT = 8 };

static uint32_t word_of(const uint8_t *code)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    return word;
}

static int32_t signed_field(uint32_t word, unsigned lowest, unsigned bits)
{
    return (int32_t)(word << (32 - lowest - bits)) >> (32 - bits);
}

static mp_symbolic value_of(const mp_frame_state *state, unsigned number)
{
    return number == MP_REG_SP   ? state->sp
           : number == MP_REG_FP ? state->fp.value
                                 : MP_UNKNOWN_VALUE;
}

static void assign(mp_frame_state *state, unsigned number, mp_symbolic value)
{
    if (number == MP_REG_SP)
        state->sp = value;
    else if (number == MP_REG_FP)
        state->fp.value = value;
}

static void transfer(mp_frame_state *state, unsigned number, mp_symbolic address, bool loads)
{
    mp_tracked_register *tracked = number == MP_REG_FP ? &state->fp : &state->return_address;
    if (number == MP_REG_FP || number == MP_REG_LR)
        (loads ? mp_track_load : mp_track_store)(tracked, address);
}

/* Loads and stores with an immediate offset, of one register or a pair. */
static void follow_access(uint32_t word, mp_frame_state *state)
{
    enum { AFTER = 1, BEFORE = 3 }; /* the modes that write the address back */
    const bool pair = (word & 0x3a000000) == 0x28000000, scaled = !pair && word >> 24 & 1;
    const bool vector = word >> 26 & 1, loads = word >> 22 & 1;
    const unsigned width = word >> 30, base = word >> 5 & 31;
    const unsigned mode = pair ? word >> 23 & 3 : scaled ? 0 : word >> 10 & 3;
    int32_t offset = pair     ? signed_field(word, 15, 7) * (vector ? 4 << width : 4 << width / 2)
                     : scaled ? (int32_t)(word >> 10 & 0xfff) << width
                              : signed_field(word, 12, 9);
    mp_symbolic start = value_of(state, base), moved = mp_symbolic_sum(start, offset);
    if (!vector && width == (pair ? 2 : 3)) {
        mp_symbolic address = mp_symbolic_sum(start, mode == AFTER ? 0 : offset);
        transfer(state, word & 31, address, loads);
        if (pair)
            transfer(state, word >> 10 & 31, mp_symbolic_sum(address, SLOT), loads);
    }
    if (mode == AFTER || mode == BEFORE)
        assign(state, base, moved);
}

static void follow_data(uint32_t word, mp_frame_state *state)
{
    if ((word & 0xbf800000) == 0x91000000) { /* add or sub, with an immediate */
        int64_t amount = (int64_t)(word >> 10 & 0xfff) << (word >> 22 & 1 ? 12 : 0);
        assign(state, word & 31,
               mp_symbolic_sum(value_of(state, word >> 5 & 31), word >> 30 & 1 ? -amount : amount));
    } else if ((word & 0xbfe00000) == 0x8b200000 || /* the same with a register */
               (word & 0xff800000) == 0x92000000 || /* and */
               (word & 0xffa0f800) == 0x04205000) { /* addvl or addpl */
        assign(state, word & 31, MP_UNKNOWN_VALUE);
    } else if ((word & 0x3a000000) == 0x28000000 || (word & 0x3b000000) == 0x39000000 ||
               (word & 0x3b200000) == 0x38000000) {
        follow_access(word, state);
    }
}

mp_flow mp_follow_instruction(const uint8_t code[MP_LONGEST_INSTRUCTION], mp_frame_state *state,
                              int32_t *distance)
{
    const uint32_t word = word_of(code);
    state->pc += INSTRUCTION_SIZE;
    *distance = 0;
    bool direct = (word & 0x7c000000) == 0x14000000, indirect = (word & 0xfe000000) == 0xd6000000;
    bool tests_bit = (word & 0x7e000000) == 0x36000000;
    bool branches = tests_bit || word >> 24 == 0x54 || (word & 0x7e000000) == 0x34000000;
    if (direct || branches) {
        int32_t target =
            direct ? signed_field(word, 0, 26) : signed_field(word, 5, tests_bit ? 14 : 19);
        *distance = (target - 1) * INSTRUCTION_SIZE;
    }
    if ((direct && word >> 31) || (indirect && (word >> 21 & 7) == 1)) {
        state->return_address.value = MP_UNKNOWN_VALUE;
        return MP_FLOW_CALL;
    }
    /* Stubs and tail calls jump through x16 or x17. In a jump table the link may be stale. */
    bool may_stay = indirect && (word >> 21 & 7) == 0 && (word >> 6 & 15) != 16 / 2;
    if (may_stay && state->return_address.value == MP_FIRST_LINK)
        return MP_FLOW_STOP;
    if (direct || indirect || branches)
        return direct ? MP_FLOW_JUMP : indirect ? MP_FLOW_LEAVE : MP_FLOW_BRANCH;
    if (word >> 16 == 0 || (word & 0xffe00000) == 0xd4200000) /* udf, brk */
        return MP_FLOW_STOP;
    follow_data(word, state);
    return MP_FLOW_ON;
}

/* stp x29, x30, [sp, N], with or without write-back */
bool mp_begins_frame_record(const uint8_t code[MP_LONGEST_INSTRUCTION])
{
    return (word_of(code) & 0xff407fff) == 0xa9007bfd;
}

#endif
