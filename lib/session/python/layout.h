/* Where one version of CPython keeps what a stack walk reads. Fields are offsets in bytes unless
 * stated, and 0 where the version has no such thing. */
#ifndef MP_SESSION_PYTHON_LAYOUT_H
#define MP_SESSION_PYTHON_LAYOUT_H

#include <stdint.h>
#include <string.h>

typedef struct {
    uint16_t minor, free_threaded;

    /* A "call" is the record that 3.10 to 3.12 keep on the C stack for each call of the evaluator.
     */
    uint16_t thread_frame, thread_call, call_previous, call_frame;

    uint16_t thread_id;         /* of the thread that made the state */
    uint16_t thread_base_frame; /* from 3.15, a frame inside the state lies beyond all others */

    /* The lists of interpreters and of their threads. These structures may change within a version,
     * so from 3.13 the first three are the places in the runtime's state that hold the offsets. */
    uint16_t runtime_interpreters, interpreter_next, interpreter_threads, thread_next;

    uint16_t frame_previous, frame_code, frame_position, frame_owner;
    uint16_t generator_owner, entry_owner; /* values; owners from entry_owner up have no code */

    uint16_t code_size; /* the fixed part, which the instructions follow from 3.11 on */
    uint16_t code_name, code_file, code_first_line, code_lines, code_first_traceable;

    /* From 3.14, each thread of a free-threaded build runs its own copy of the instructions. */
    uint16_t frame_copy, code_copies, copies_entries;

    uint16_t object_type, type_size, type_dealloc, bytes_size, bytes_data;
    uint16_t text_length, text_state, text_ascii_data, text_compact_data, text_pointer;
    uint16_t text_width_bit, text_compact_bit, text_ascii_bit; /* bit numbers in the state */
} mp_python_layout;

/* For 64-bit little-endian machines. The last has minor 0. */
extern const mp_python_layout mp_python_layouts[];

/* NULL if there is none. */
static inline const mp_python_layout *mp_python_layout_of(unsigned minor, unsigned free_threaded)
{
    for (const mp_python_layout *layout = mp_python_layouts; layout->minor; layout++)
        if (layout->minor == minor && layout->free_threaded == free_threaded)
            return layout;
    return NULL;
}

static inline uintptr_t mp_word_at(uintptr_t object, uintptr_t offset)
{
    uintptr_t word;
    memcpy(&word, (const void *)(object + offset), sizeof word);
    return word;
}

static inline int32_t mp_int_at(uintptr_t object, uintptr_t offset)
{
    int32_t number;
    memcpy(&number, (const void *)(object + offset), sizeof number);
    return number;
}

static inline uint8_t mp_byte_at(uintptr_t object, uintptr_t offset)
{
    return *(const uint8_t *)(object + offset);
}

#endif
