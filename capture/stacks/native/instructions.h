/* Follows machine code, one instruction at a time, as far as it bears on the stack frame. */
#ifndef MP_UNWIND_INSTRUCTIONS_H
#define MP_UNWIND_INSTRUCTIONS_H

#include <stdbool.h>
#include <stdint.h>

/* A value in terms of the registers at the start of the run: an offset from sp, or from fp if
 * MP_FROM_FP is added, or with MP_FROM_ALIGNED from some aligned address. Adding MP_WORD_AT gives
 * the word that is stored there. */
typedef int32_t mp_symbolic;
enum { MP_LARGEST_OFFSET = 1 << 24, MP_FROM_ALIGNED = 1 << 26, MP_FROM_FP = 1 << 27 };
enum { MP_WORD_AT = 1 << 29 };
enum { MP_FIRST_LINK = 1 << 28 }; /* what the link register held, where there is one */
#define MP_UNKNOWN_VALUE INT32_MIN

typedef struct {
    mp_symbolic value;
    mp_symbolic saved_at, saved_value; /* its first copy on the stack that has not been read back */
} mp_tracked_register;

typedef struct {
    int32_t pc; /* from any origin */
    mp_symbolic sp;
    mp_tracked_register fp, return_address;
    bool uses_locals; /* it has addressed memory beneath the first fp, as locals are */
} mp_frame_state;

typedef enum {
    MP_FLOW_ON,
    MP_FLOW_CALL,
    MP_FLOW_BRANCH,
    MP_FLOW_JUMP,
    MP_FLOW_LEAVE, /* a return, or a jump to a computed address, which may be a tail call */
    MP_FLOW_STOP   /* a trap, or an unknown instruction */
} mp_flow;

enum { MP_LONGEST_INSTRUCTION = 16 };

/* Applies one instruction, and moves pc past it. `distance` is from there to a direct target, and
 * otherwise 0. */
mp_flow mp_follow_instruction(const uint8_t code[MP_LONGEST_INSTRUCTION], mp_frame_state *state,
                              int32_t *distance);

/* Whether the code saves the frame pointer as a function does that goes on to set up its own. */
bool mp_begins_frame_record(const uint8_t code[MP_LONGEST_INSTRUCTION]);

static inline bool mp_is_offset_from(mp_symbolic value, mp_symbolic base)
{
    return value > base - MP_LARGEST_OFFSET && value < base + MP_LARGEST_OFFSET;
}

static inline mp_symbolic mp_symbolic_sum(mp_symbolic value, int64_t addend)
{
    mp_symbolic base = mp_is_offset_from(value, 0)            ? 0
                       : mp_is_offset_from(value, MP_FROM_FP) ? MP_FROM_FP
                                                              : MP_FROM_ALIGNED;
    int64_t offset = value + addend - base;
    return mp_is_offset_from(value, base) && offset > -MP_LARGEST_OFFSET &&
                   offset < MP_LARGEST_OFFSET
               ? (mp_symbolic)(base + offset)
               : MP_UNKNOWN_VALUE;
}

static inline void mp_track_store(mp_tracked_register *tracked, mp_symbolic address)
{
    if (tracked->saved_at == MP_UNKNOWN_VALUE)
        *tracked = (mp_tracked_register){tracked->value, address, tracked->value};
}

static inline void mp_track_load(mp_tracked_register *tracked, mp_symbolic address)
{
    if (address == MP_UNKNOWN_VALUE)
        tracked->value = MP_UNKNOWN_VALUE;
    else if (address == tracked->saved_at)
        *tracked = (mp_tracked_register){tracked->saved_value, MP_UNKNOWN_VALUE, MP_UNKNOWN_VALUE};
    else
        tracked->value = address + MP_WORD_AT;
}

#endif
