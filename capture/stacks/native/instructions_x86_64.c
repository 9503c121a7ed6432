#include "capture/stacks/native/instructions.h"

#ifdef __x86_64__

#include <string.h>

/* What follows each opcode:
 *   .  nothing            m  a ModRM operand     p  it is a prefix     x  the run ends here
 *   b  1 byte             B  ModRM and 1 byte    w  2 bytes            d  4 bytes
 *   z  2 or 4 bytes       Z  ModRM and the same  v  2, 4 or 8 bytes    o  8 bytes
 *   t  ModRM, and for "test" 1 byte              T  ModRM, and for "test" 2 or 4 bytes */
// clang-format off
static const char first_map[] =
    "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "pppppppppppppppp" "................" "xxxmppppzZbBxxxx" "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.xxBZx.xxxxxx" "mmmmxxx.mmmmmmmm" "bbbbxxxxddxbxxxx" "pxppx.tT......mm";
static const char second_map[] =
    "mmmmx.xxxxxxxm.B" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "x.x.xxxxxxxxxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmmmmmmm"
    "dddddddddddddddd" "mmmmmmmmmmmmmmmm" "...mBmxx..xmBmmm" "mmmmmmmmmxBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmx";
// clang-format on

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8, MOST_PREFIXES = 10 };
enum { RSP = 4, RBP = 5, NO_REGISTER = 16, SLOT = 8 };

typedef struct {
    uint8_t bytes[2 * MP_LONGEST_INSTRUCTION]; /* with room for a run of prefixes to overshoot */
    unsigned size, rex, map, opcode;
    bool narrow;
    unsigned reg;  /* ModRM's register, or an extension of the opcode */
    unsigned rm;   /* its other operand, if that is a register */
    unsigned base; /* or else the register that the address is, plus the displacement */
    int64_t displacement, immediate;
} x86_instruction;

static int64_t take_signed(x86_instruction *in, unsigned size)
{
    uint64_t bits = 0;
    memcpy(&bits, in->bytes + in->size, size);
    in->size += size;
    return size ? (int64_t)(bits << (64 - 8 * size)) >> (64 - 8 * size) : 0;
}

/* Returns the letter for what follows. */
static char take_opcode(x86_instruction *in)
{
    unsigned byte = in->bytes[in->size++];
    for (; first_map[byte] == 'p' && in->size <= MOST_PREFIXES; byte = in->bytes[in->size++]) {
        in->rex = byte >> 4 == 4 ? byte : 0;
        in->narrow |= byte == 0x66;
    }
    unsigned next = in->bytes[in->size];
    if (byte == 0x0f) {
        in->map = next == 0x38 ? 2 : next == 0x3a ? 3 : 1;
        in->size += in->map > 1;
    } else if (byte == 0xc5 || byte == 0xc4 || byte == 0x62) { /* VEX and EVEX */
        in->map = byte == 0xc5 ? 1 : next & 7;
        in->size += byte == 0xc5 ? 1 : byte == 0xc4 ? 2 : 3;
        if (in->map == 0 || in->map == 4)
            return 'x';
    }
    in->opcode = in->map ? in->bytes[in->size++] : byte;
    if (in->map > 1)
        return in->map == 3 ? 'B' : 'm';
    return (in->map ? second_map : first_map)[in->opcode];
}

static void take_modrm(x86_instruction *in)
{
    unsigned modrm = in->bytes[in->size++], mode = modrm >> 6, low = modrm & 7;
    unsigned high = in->rex & REX_B ? 8 : 0;
    in->reg = (modrm >> 3 & 7) | (in->rex & REX_R ? 8 : 0);
    if (mode == 3) {
        in->rm = high | low;
        return;
    }
    bool indexed = false;
    if (low == RSP) {
        unsigned sib = in->bytes[in->size++];
        indexed = (sib >> 3 & 7) != RSP || in->rex & REX_X;
        low = sib & 7;
    }
    bool baseless = mode == 0 && low == RBP;
    in->displacement = take_signed(in, mode == 1 ? 1 : mode == 2 || baseless ? 4 : 0);
    in->base = indexed || baseless ? NO_REGISTER : high | low;
}

static bool decode(x86_instruction *in)
{
    char form = take_opcode(in);
    if (form == 'x' || form == 'p')
        return false;
    if (form == 'm' || form == 'B' || form == 'Z' || form == 't' || form == 'T')
        take_modrm(in);
    bool tests = (in->reg & 7) < 2;
    unsigned size = 0;
    if (form == 'b' || form == 'B' || (form == 't' && tests))
        size = 1;
    else if (form == 'o' || (form == 'v' && in->rex & REX_W))
        size = 8;
    else if (form == 'z' || form == 'Z' || form == 'v' || (form == 'T' && tests))
        size = in->narrow && !(in->rex & REX_W) ? 2 : 4;
    else if (form == 'w' || form == 'd')
        size = form == 'w' ? 2 : 4;
    in->immediate = take_signed(in, size);
    return in->size < MP_LONGEST_INSTRUCTION;
}

static mp_symbolic value_of(const mp_frame_state *state, unsigned number)
{
    return number == RSP ? state->sp : number == RBP ? state->fp.value : MP_UNKNOWN_VALUE;
}

static void assign(mp_frame_state *state, unsigned number, mp_symbolic value)
{
    if (number == RSP)
        state->sp = mp_symbolic_sum(value, 0);
    else if (number == RBP)
        state->fp.value = value;
}

static void push(mp_frame_state *state, unsigned number)
{
    state->sp = mp_symbolic_sum(state->sp, -SLOT);
    if (number == RBP)
        mp_track_store(&state->fp, state->sp);
}

static void pop(mp_frame_state *state, unsigned number)
{
    if (number == RBP)
        mp_track_load(&state->fp, state->sp);
    state->sp = number == RSP ? MP_UNKNOWN_VALUE : mp_symbolic_sum(state->sp, SLOT);
}

static mp_flow leave_function(mp_frame_state *state)
{
    mp_track_load(&state->return_address, state->sp);
    pop(state, NO_REGISTER);
    return MP_FLOW_LEAVE;
}

/* The instructions by which code moves or computes sp and fp. */
static void follow_data(const x86_instruction *in, mp_frame_state *state)
{
    enum { ADD = 0, SUBTRACT = 5, COMPARE = 7 };
    const unsigned opcode = in->opcode, operation = opcode < 0x40 ? opcode >> 3 : in->reg & 7;
    const mp_symbolic address = mp_symbolic_sum(value_of(state, in->base), in->displacement);
    if (opcode == 0x8d) { /* lea */
        assign(state, in->reg, address);
    } else if (opcode == 0x89 && in->reg == RBP && in->base == RSP) { /* mov */
        mp_track_store(&state->fp, address);
    } else if (opcode == 0x8b && in->reg == RBP && in->rm == NO_REGISTER) {
        mp_track_load(&state->fp, address);
    } else if (opcode == 0x89) {
        assign(state, in->rm, value_of(state, in->reg));
    } else if (opcode == 0x8b) {
        assign(state, in->reg, value_of(state, in->rm));
    } else if ((opcode == 0x81 || opcode == 0x83) && operation != COMPARE) {
        int64_t addend = operation == ADD ? in->immediate : -in->immediate;
        assign(state, in->rm,
               operation == ADD || operation == SUBTRACT
                   ? mp_symbolic_sum(value_of(state, in->rm), addend)
                   : MP_UNKNOWN_VALUE);
    } else if (opcode < 0x40 && (opcode & 5) == 1 && operation != COMPARE) {
        assign(state, opcode & 2 ? in->reg : in->rm, MP_UNKNOWN_VALUE);
    } else if (opcode == 0x87) { /* xchg */
        assign(state, in->reg, MP_UNKNOWN_VALUE);
        assign(state, in->rm, MP_UNKNOWN_VALUE);
    }
}

mp_flow mp_follow_instruction(const uint8_t code[MP_LONGEST_INSTRUCTION], mp_frame_state *state,
                              int32_t *distance)
{
    x86_instruction in = {.reg = NO_REGISTER, .rm = NO_REGISTER, .base = NO_REGISTER};
    memcpy(in.bytes, code, MP_LONGEST_INSTRUCTION);
    *distance = 0;
    if (!decode(&in))
        return MP_FLOW_STOP;
    state->pc += (int32_t)in.size;
    state->uses_locals |= in.base == RBP && in.displacement < 0 && state->fp.value == MP_FROM_FP;
    const unsigned opcode = in.map << 8 | in.opcode, extension = opcode == 0xff ? in.reg & 7 : 0;
    const unsigned named = (opcode & 7) | (in.rex & REX_B ? 8 : 0);
    bool branches = opcode >> 4 == 0x7 || opcode >> 4 == 0x18 || opcode >> 2 == 0xe0 >> 2;
    if (branches || opcode == 0xe8 || opcode == 0xe9 || opcode == 0xeb) {
        *distance = (int32_t)in.immediate;
        return branches ? MP_FLOW_BRANCH : opcode == 0xe8 ? MP_FLOW_CALL : MP_FLOW_JUMP;
    }
    if (extension == 2)
        return MP_FLOW_CALL;
    if (opcode == 0xc2 || opcode == 0xc3 || extension == 4)
        return leave_function(state);
    if (opcode >> 3 == 0x50 >> 3) {
        push(state, named);
    } else if (opcode >> 3 == 0x58 >> 3) {
        pop(state, named);
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c || extension == 6) {
        push(state, NO_REGISTER);
    } else if (opcode == 0x8f || opcode == 0x9d) {
        pop(state, NO_REGISTER);
    } else if (opcode == 0xc9) { /* leave */
        assign(state, RSP, state->fp.value);
        pop(state, RBP);
    } else if (!in.map && in.rex & REX_W) {
        follow_data(&in, state);
    }
    return MP_FLOW_ON;
}

/* push %rbp; mov %rsp, %rbp */
bool mp_begins_frame_record(const uint8_t code[MP_LONGEST_INSTRUCTION])
{
    return memcmp(code, "\x55\x48\x89\xe5", 4) == 0 || memcmp(code, "\x55\x48\x8b\xec", 4) == 0;
}

#endif
