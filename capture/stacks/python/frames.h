/* Gives Python frames their ids.
 *
 * A frame's key is made of its code's address, its position, and a salt that changes when code at
 * that address dies. A memo leads from keys to ids. Ids stand for a function, file and line, so
 * forgetting a key never defines a frame twice. */
#ifndef MP_CAPTURE_PYTHON_FRAMES_H
#define MP_CAPTURE_PYTHON_FRAMES_H

#include "capture/stacks/python/interpreter.h"
#include "lib/base/python_lines.h"
#include "lib/session/python/objects.h"

enum { MP_MEMO_BITS = 13 };

/* The id of a frame that Python itself does not show. */
#define MP_HIDDEN_FRAME UINT32_MAX

/* Added to the id of the frame from which importlib runs a module. */
#define MP_IMPORT_FRAME ((uint32_t)1 << 31)

/* A lane's own, for one stream. Zero is empty. */
typedef struct {
    uint64_t code_key; /* of the code that the cursor is in */
    mp_line_cursor cursor;
    struct mp_memo_entry {
        uint64_t key;
        uint32_t id;
    } entries[1 << MP_MEMO_BITS];
} mp_frame_memo;

extern MP_HIDDEN _Atomic uint64_t mp_code_salts[1 << MP_CODE_SALT_BITS];

/* Changes whenever any code dies, Python's or native. */
extern MP_HIDDEN _Atomic uint64_t mp_code_epoch;

/* Adding a position to it makes a frame's key. */
static inline uint64_t mp_code_key(uintptr_t code)
{
    uint64_t hash = mp_code_hash(code);
    return hash + atomic_load_explicit(&mp_code_salts[hash >> (64 - MP_CODE_SALT_BITS)],
                                       memory_order_relaxed);
}

/* From 3.14, the pointer holds flags. */
static inline uintptr_t mp_code_of(uintptr_t frame, uintptr_t offset)
{
    return mp_word_at(frame, offset) & ~(uintptr_t)3;
}

uint32_t mp_python_learn_frame(mp_frame_memo *memo, uintptr_t frame);

/* For a frame of the calling thread, which holds a lane. 0 if it cannot be defined. */
static inline uint32_t mp_python_frame_id(mp_frame_memo *memo, uint64_t key, uintptr_t frame)
{
    struct mp_memo_entry *entry = &memo->entries[key * 0x2545f4914f6cdd1du >> (64 - MP_MEMO_BITS)];
    if (MP_UNLIKELY(entry->key != key)) {
        uint32_t id = mp_python_learn_frame(memo, frame);
        *entry = (struct mp_memo_entry){id ? key : 0, id};
    }
    return entry->id;
}

/* Has the interpreter say when code dies. Once for each time that it is loaded. */
void mp_python_watch_code(void);
void mp_python_stop_watching_code(void);

/* For a new run of the interpreter, since finalisation drops code without saying so. */
void mp_python_forget_code(void);

#endif
