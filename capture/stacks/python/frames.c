#include "capture/stacks/python/frames.h"

#include "capture/stacks/definitions.h"
#include "lib/base/hash.h"
#include "lib/session/python/objects.h"

#define SALT_STEP 0xd1342543de82ef95u

enum { LONG_TABLE = 1024 };

typedef void destructor(void *object);

_Atomic uint64_t mp_code_salts[1 << MP_CODE_SALT_BITS], mp_code_epoch = 1;
static const mp_python_layout *const layout = &mp_python.layout;
static destructor *real_destructor;

static void destroy_code(void *code)
{
    atomic_fetch_add(&mp_code_salts[mp_code_hash((uintptr_t)code) >> (64 - MP_CODE_SALT_BITS)],
                     SALT_STEP);
    mp_code_epoch++;
    real_destructor(code);
}

void mp_python_watch_code(void)
{
    destructor **slot = (destructor **)(mp_python.code_type + layout->type_dealloc);
    if (*slot != destroy_code)
        real_destructor = *slot;
    __atomic_store_n(slot, destroy_code, __ATOMIC_RELEASE);
}

void mp_python_stop_watching_code(void)
{
    destructor **slot = (destructor **)(mp_python.code_type + layout->type_dealloc);
    if (*slot == destroy_code)
        __atomic_store_n(slot, real_destructor, __ATOMIC_RELEASE);
    mp_python_forget_code();
}

void mp_python_forget_code(void)
{
    for (size_t i = 0; i < sizeof mp_code_salts / sizeof *mp_code_salts; i++)
        atomic_fetch_add_explicit(&mp_code_salts[i], SALT_STEP, memory_order_relaxed);
    mp_code_epoch++;
}

static mp_python_text text_of(uintptr_t string)
{
    return mp_python_text_of(layout, string, string);
}

static uint64_t hash_of(mp_python_text name)
{
    return mp_hash(name.data, name.length * name.width) + name.width;
}

/* Needs the definitions lock. */
static uint32_t define_text(mp_python_text name)
{
    static uint8_t utf8[MP_LONGEST_PYTHON_NAME * MP_LONGEST_CHARACTER];
    uint8_t *end = mp_put_python_text(utf8, name);
    return mp_define_string((const char *)utf8, (size_t)(end - utf8));
}

static uint32_t frame_id(mp_python_text function, mp_python_text file, uint32_t line)
{
    const uint64_t parts[] = {hash_of(function), hash_of(file), line};
    uint64_t key = mp_hash(parts, sizeof parts) | 1;
    uint32_t id = mp_known_frame(key);
    if (id || !mp_lock_take(&mp_host.definitions_lock))
        return id;
    id = mp_known_frame(key);
    if (!id) {
        mp_frame frame = {.kind = MP_FRAME_PYTHON, .function = define_text(function), .line = line};
        frame.file = define_text(file);
        id = mp_define_frame(key, &frame);
    }
    mp_lock_release(&mp_host.definitions_lock);
    return id;
}

static int64_t offset_in_code(uintptr_t frame, uintptr_t code)
{
    uintptr_t start = code + layout->code_size;
    size_t copy = mp_python_copy_of(layout, frame);
    if (copy)
        start = mp_word_at(mp_word_at(code, layout->code_copies),
                           layout->copies_entries + copy * sizeof start);
    return mp_python_offset(layout, frame, start);
}

static uint32_t line_of(mp_frame_memo *memo, uintptr_t code, int64_t offset)
{
    uintptr_t bytes = mp_word_at(code, layout->code_lines);
    mp_line_table table = {(const uint8_t *)(bytes + layout->bytes_data),
                           mp_word_at(bytes, layout->bytes_size),
                           mp_int_at(code, layout->code_first_line), layout->minor};
    /* The cursor stays with the long table while its code calls short functions. */
    if (table.size < LONG_TABLE)
        return mp_line_at(&table, &(mp_line_cursor){0}, offset);
    uint64_t key = mp_code_key(code);
    if (memo->code_key != key)
        memo->cursor = (mp_line_cursor){0};
    memo->code_key = key;
    return mp_line_at(&table, &memo->cursor, offset);
}

uint32_t mp_python_learn_frame(mp_frame_memo *memo, uintptr_t frame)
{
    uintptr_t code = mp_code_of(frame, layout->frame_code);
    if (!code || mp_word_at(code, layout->object_type) != mp_python.code_type)
        return MP_HIDDEN_FRAME;
    int64_t offset = offset_in_code(frame, code);
    if (mp_python_is_half_built(layout, frame, code, offset))
        return MP_HIDDEN_FRAME;
    return frame_id(text_of(mp_word_at(code, layout->code_name)),
                    text_of(mp_word_at(code, layout->code_file)), line_of(memo, code, offset));
}
