/* Makes sense of CPython's strings and frames. The process reads its own, and the keeper copies of
 * them, so both name a frame alike. Safe inside malloc. */
#ifndef MP_SESSION_PYTHON_OBJECTS_H
#define MP_SESSION_PYTHON_OBJECTS_H

#include "lib/session/python/layout.h"

#include <stdbool.h>

enum { MP_LONGEST_PYTHON_NAME = 4096, MP_LONGEST_CHARACTER = 4 };

/* The host has a table of salts. The one at the top bits of a code object's hash changes when that
 * code dies. */
enum { MP_CODE_SALT_BITS = 12 };

static inline uint64_t mp_code_hash(uint64_t code)
{
    return code * 0x9e3779b97f4a7c15u;
}

typedef struct {
    const uint8_t *data;
    size_t length, width; /* in characters, and the bytes of each */
} mp_python_text;

/* `string` is the object or a copy of its start. `address` is where the process has it, and the
 * result points there too. A long text is cut. */
mp_python_text mp_python_text_of(const mp_python_layout *layout, uintptr_t string,
                                 uintptr_t address);

/* Writes UTF-8 with no 0 byte, and returns its end. */
uint8_t *mp_put_python_text(uint8_t *out, mp_python_text text);

/* Which thread's copy of the instructions a frame runs; 0 for those in the code object. */
static inline size_t mp_python_copy_of(const mp_python_layout *layout, uintptr_t frame)
{
    return layout->frame_copy ? (uint32_t)mp_int_at(frame, layout->frame_copy) : 0;
}

/* In bytes, given where the frame's instructions start; negative before the first. */
int64_t mp_python_offset(const mp_python_layout *layout, uintptr_t frame, uintptr_t start);

/* Python itself does not show such a frame. */
bool mp_python_is_half_built(const mp_python_layout *layout, uintptr_t frame, uintptr_t code,
                             int64_t offset);

#endif
