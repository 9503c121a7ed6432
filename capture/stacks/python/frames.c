#include "capture/stacks/python/frames.h"

#include "capture/stacks/definitions.h"
#include "lib/base/hash.h"
#include "lib/session/python/objects.h"

#define SALT_STEP 0xd1342543de82ef95u

enum { LONG_TABLE = 1024 };

/* A program may keep making code with new names. Once so many frames are of code that has died, all
 * definitions are forgotten. So what is defined twice stays in proportion to such code. */
enum { MOST_DEAD_FRAMES = 1 << 15, COUNT_BITS = 16, COUNT_MASK = (1 << COUNT_BITS) - 1 };

typedef void destructor(void *object);

_Atomic uint64_t mp_code_salts[1 << MP_CODE_SALT_BITS], mp_code_epoch = 1;
static const mp_python_layout *const layout = &mp_python.layout;
static destructor *real_destructor;

/* For each salt, the latest code that had a frame defined: its address, and below that how many. */
static _Atomic uint64_t frames_defined[1 << MP_CODE_SALT_BITS];
static _Atomic uint32_t dead_frames;

static size_t salt_index(uintptr_t code)
{
    return mp_code_hash(code) >> (64 - MP_CODE_SALT_BITS);
}

static uint32_t frames_defined_for(uintptr_t code)
{
    uint64_t count = frames_defined[salt_index(code)] ^ (uint64_t)code << COUNT_BITS;
    return count <= COUNT_MASK ? (uint32_t)count : 0;
}

/* Needs the definitions lock. */
static void count_new_frame(uintptr_t code)
{
    uint32_t count = frames_defined_for(code);
    atomic_store_explicit(&frames_defined[salt_index(code)],
                          (uint64_t)code << COUNT_BITS | (count + (count < COUNT_MASK)),
                          memory_order_relaxed);
    if (dead_frames >= MOST_DEAD_FRAMES) {
        dead_frames = 0;
        mp_definitions_forget();
    }
}

static void destroy_code(void *code)
{
    uint32_t count = frames_defined_for((uintptr_t)code);
    if (count) {
        frames_defined[salt_index((uintptr_t)code)] = 0;
        dead_frames += count;
    }
    atomic_fetch_add(&mp_code_salts[salt_index((uintptr_t)code)], SALT_STEP);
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

static uint32_t frame_id(uintptr_t code, uint32_t line)
{
    mp_python_text function = text_of(mp_word_at(code, layout->code_name));
    mp_python_text file = text_of(mp_word_at(code, layout->code_file));
    const uint64_t parts[] = {hash_of(function), hash_of(file), line};
    uint64_t key = mp_hash(parts, sizeof parts) | 1;
    uint32_t id = mp_known_frame(key);
    if (id || !mp_lock_take(&mp_host.definitions_lock))
        return id;
    id = mp_known_frame(key);
    if (!id) {
        count_new_frame(code);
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

static bool runs_modules(uintptr_t code)
{
    static const char wanted[] = "_call_with_frames_removed";
    mp_python_text name = text_of(mp_word_at(code, layout->code_name));
    return name.length == sizeof wanted - 1 && memcmp(name.data, wanted, name.length) == 0;
}

uint32_t mp_python_learn_frame(mp_frame_memo *memo, uintptr_t frame)
{
    uintptr_t code = mp_code_of(frame, layout->frame_code);
    if (!code || mp_word_at(code, layout->object_type) != mp_python.code_type)
        return MP_HIDDEN_FRAME;
    int64_t offset = offset_in_code(frame, code);
    if (mp_python_is_half_built(layout, frame, code, offset))
        return MP_HIDDEN_FRAME;
    uint32_t id = frame_id(code, line_of(memo, code, offset));
    return id && runs_modules(code) ? id | MP_IMPORT_FRAME : id;
}
