#include "capture/stacks/python/frames.h"

#include "capture/stacks/definitions.h"
#include "lib/base/hash.h"

#define SALT_STEP 0xd1342543de82ef95u

enum { INSTRUCTION_SIZE = 2, LONGEST_NAME = 4096, LONGEST_CHARACTER = 4, LONG_TABLE = 1024 };

typedef void destructor(void *object);

typedef struct {
    const uint8_t *data;
    size_t length, width;
} text;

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
    real_destructor = *slot;
    __atomic_store_n(slot, destroy_code, __ATOMIC_RELEASE);
}

void mp_python_forget_code(void)
{
    for (size_t i = 0; i < sizeof mp_code_salts / sizeof *mp_code_salts; i++)
        atomic_fetch_add_explicit(&mp_code_salts[i], SALT_STEP, memory_order_relaxed);
    mp_code_epoch++;
}

static text text_of(uintptr_t string)
{
    uint32_t state = (uint32_t)mp_int_at(string, layout->text_state);
    uintptr_t data = string + layout->text_compact_data;
    if (!(state >> layout->text_compact_bit & 1))
        data = mp_word_at(string, layout->text_pointer);
    else if (state >> layout->text_ascii_bit & 1)
        data = string + layout->text_ascii_data;
    size_t length = data ? mp_word_at(string, layout->text_length) : 0;
    return (text){(const uint8_t *)data, length < LONGEST_NAME ? length : LONGEST_NAME,
                  state >> layout->text_width_bit & 7};
}

static uint64_t hash_of(text name)
{
    return mp_hash(name.data, name.length * name.width) + name.width;
}

static uint8_t *put_character(uint8_t *out, uint32_t character)
{
    /* Python keeps a path's undecodable bytes as these surrogates. */
    if ((character > 0 && character < 0x80) || (character >= 0xdc80 && character <= 0xdcff)) {
        *out = (uint8_t)character;
        return out + 1;
    }
    if (!character || (character >= 0xd800 && character <= 0xdfff))
        character = 0xfffd;
    unsigned more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *out++ = (uint8_t)(0xff80u >> more | character >> 6 * more);
    while (more--)
        *out++ = (uint8_t)(0x80 | (character >> 6 * more & 63));
    return out;
}

/* Needs the definitions lock. */
static uint32_t define_text(text name)
{
    static uint8_t utf8[LONGEST_NAME * LONGEST_CHARACTER];
    uint8_t *end = utf8;
    for (size_t i = 0; i < name.length; i++) {
        uint32_t character = 0; /* the layouts are all little-endian */
        for (size_t byte = name.width; byte--;)
            character = character << 8 | name.data[i * name.width + byte];
        end = put_character(end, character);
    }
    return mp_define_string((const char *)utf8, (size_t)(end - utf8));
}

static uint32_t frame_id(text function, text file, uint32_t line)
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

/* In bytes; negative before the first instruction. */
static int64_t offset_in_code(uintptr_t frame, uintptr_t code)
{
    if (layout->minor <= 10)
        return (int64_t)mp_int_at(frame, layout->frame_position) *
               (layout->minor == 10 ? INSTRUCTION_SIZE : 1);
    uintptr_t start = code + layout->code_size;
    size_t copy = layout->frame_copy ? (size_t)mp_int_at(frame, layout->frame_copy) : 0;
    if (copy)
        start = mp_word_at(mp_word_at(code, layout->code_copies),
                           layout->copies_entries + copy * sizeof start);
    return (intptr_t)(mp_word_at(frame, layout->frame_position) - start);
}

static bool is_half_built(uintptr_t frame, uintptr_t code, int64_t offset)
{
    return layout->minor >= 11 &&
           mp_byte_at(frame, layout->frame_owner) != layout->generator_owner &&
           offset < (int64_t)mp_int_at(code, layout->code_first_traceable) * INSTRUCTION_SIZE;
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
    if (is_half_built(frame, code, offset))
        return MP_HIDDEN_FRAME;
    return frame_id(text_of(mp_word_at(code, layout->code_name)),
                    text_of(mp_word_at(code, layout->code_file)), line_of(memo, code, offset));
}
