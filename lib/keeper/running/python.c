#include "lib/keeper/running/python.h"

#include "lib/base/hash.h"
#include "lib/base/python_lines.h"
#include "lib/session/python/objects.h"
#include "lib/tail/entry.h"

#include <stdlib.h>

enum {
    FIRST_WITH_DEBUG_OFFSETS = 13,
    MOST_INTERPRETERS = 64,
    MOST_FRAMES = 2048,
    MOST_ATTEMPTS = 4,
    MOST_KNOWN_FRAMES = 4096,
    MOST_LINE_BYTES = 16 << 20, /* for one stack, so that no process can hold the keeper up */
    /* The most bytes that are read of each. */
    LARGEST_FRAME = 112,
    LARGEST_OBJECT = 256,
    POINTER_FLAGS = 3 /* low bits of a frame's pointer to its code, from 3.14 */
};

#define HIDDEN UINT32_MAX

typedef struct {
    uint64_t address;
    uint8_t bytes[LARGEST_FRAME];
} frame_copy;

/* Innermost first. */
typedef struct {
    size_t count;
    bool cut;
    frame_copy frames[MOST_FRAMES];
} frame_chain;

typedef struct {
    size_t size;
    uint8_t bytes[MP_LONGEST_PYTHON_NAME * MP_LONGEST_CHARACTER];
} utf8_name;

static uint64_t offset_from(const mp_python_reader *r, uint16_t field)
{
    if (r->layout->minor < FIRST_WITH_DEBUG_OFFSETS)
        return field;
    return mp_remote_word(r->remote, r->runtime + field);
}

bool mp_python_reader_open(mp_python_reader *r, const mp_python_signpost *signpost,
                           const mp_remote *remote, mp_definer *definer)
{
    uint64_t runtime = atomic_load(&signpost->runtime);
    r->remote = remote;
    r->definer = definer;
    r->code_type = signpost->code_type;
    r->code_salts = signpost->code_salts;
    r->tid_offset = signpost->tid_offset;
    r->layout = runtime ? mp_python_layout_of(signpost->minor, signpost->free_threaded) : NULL;
    if (r->layout && (runtime != r->runtime || !r->interpreter_threads)) {
        r->runtime = runtime;
        r->interpreters = runtime + offset_from(r, r->layout->runtime_interpreters);
        r->interpreter_next = offset_from(r, r->layout->interpreter_next);
        r->interpreter_threads = offset_from(r, r->layout->interpreter_threads);
    }
    return r->layout && r->interpreter_threads;
}

void mp_python_reader_free(mp_python_reader *r)
{
    mp_map_clear(NULL, &r->frames);
}

static uint64_t code_of(const mp_python_layout *layout, const frame_copy *frame)
{
    return mp_word_at((uintptr_t)frame->bytes, layout->frame_code) & ~(uint64_t)POINTER_FLAGS;
}

static bool is_entry_frame(const mp_python_layout *layout, const frame_copy *frame)
{
    return layout->entry_owner && frame->bytes[layout->frame_owner] >= layout->entry_owner;
}

static uint64_t place_of(const mp_python_layout *layout, const frame_copy *frame)
{
    uint64_t position = (uint64_t)mp_python_offset(layout, (uintptr_t)frame->bytes, 0);
    uint64_t owner = layout->frame_owner ? frame->bytes[layout->frame_owner] : 0;
    return mp_digest_next(mp_digest_next(owner, code_of(layout, frame)), position);
}

static bool read_frame(const mp_python_reader *r, uint64_t address, frame_copy *frame)
{
    const mp_python_layout *layout = r->layout;
    size_t last = MP_HIGHER(layout->frame_position + sizeof(uint64_t), layout->frame_owner + 1u);
    frame->address = address;
    return address && mp_remote_read(r->remote, address, frame->bytes, last);
}

static bool read_state(const mp_python_reader *r, uint64_t address, uint8_t state[LARGEST_OBJECT])
{
    return mp_remote_read(r->remote, address, state, r->layout->thread_id + sizeof(uint64_t));
}

/* 0 if there is none. */
static uint64_t innermost_frame(const mp_python_reader *r, const uint8_t *state)
{
    const mp_python_layout *layout = r->layout;
    if (!layout->thread_frame)
        return mp_remote_word(r->remote, mp_word_at((uintptr_t)state, layout->thread_call) +
                                             layout->call_frame);
    uint64_t frame = mp_word_at((uintptr_t)state, layout->thread_frame);
    bool is_base = layout->thread_base_frame &&
                   frame == mp_word_at((uintptr_t)state, layout->thread_base_frame);
    return is_base ? 0 : frame;
}

size_t mp_python_reader_threads(const mp_python_reader *r,
                                mp_remote_thread threads[MP_MOST_PYTHON_THREADS])
{
    const mp_python_layout *layout = r->layout;
    size_t count = 0, seen = 0;
    uint64_t interpreter = mp_remote_word(r->remote, r->interpreters);
    for (int i = 0; interpreter && i < MOST_INTERPRETERS; i++) {
        uint8_t state[LARGEST_OBJECT];
        uint64_t address = mp_remote_word(r->remote, interpreter + r->interpreter_threads);
        for (; address && seen++ < MP_MOST_PYTHON_THREADS && read_state(r, address, state);
             address = mp_word_at((uintptr_t)state, layout->thread_next)) {
            frame_copy frame;
            uint32_t tid;
            uint64_t handle = mp_word_at((uintptr_t)state, layout->thread_id);
            if (read_frame(r, innermost_frame(r, state), &frame) &&
                mp_remote_read(r->remote, handle + r->tid_offset, &tid, sizeof tid) && tid &&
                tid <= mp_label_tid(UINT32_MAX))
                threads[count++] = (mp_remote_thread){address, place_of(layout, &frame), tid};
        }
        interpreter = mp_remote_word(r->remote, interpreter + r->interpreter_next);
    }
    return count;
}

static bool read_chain(const mp_python_reader *r, uint64_t state_address, frame_chain *chain)
{
    uint8_t state[LARGEST_OBJECT];
    mp_remote_cache_empty(r->remote->cache);
    if (!read_state(r, state_address, state))
        return false;
    uint64_t address = innermost_frame(r, state);
    for (chain->count = 0; address && chain->count < MOST_FRAMES; chain->count++) {
        frame_copy *frame = &chain->frames[chain->count];
        if (!read_frame(r, address, frame))
            return false;
        address = mp_word_at((uintptr_t)frame->bytes, r->layout->frame_previous);
    }
    chain->cut = address;
    /* A page may be older than the frames that lead to it. */
    mp_remote_cache_empty(r->remote->cache);
    return true;
}

/* How many outermost frames are the same in both readings. The count ends with a frame that has
 * moved on, since the frames that it called may belong to either of its lines. */
static size_t count_agreed(const mp_python_layout *layout, const frame_chain *first,
                           const frame_chain *second)
{
    size_t agreed = 0;
    while (agreed < MP_LOWER(first->count, second->count)) {
        const frame_copy *a = &first->frames[first->count - 1 - agreed];
        const frame_copy *b = &second->frames[second->count - 1 - agreed];
        if (a->address != b->address || code_of(layout, a) != code_of(layout, b))
            break;
        agreed++;
        if (!is_entry_frame(layout, a) && place_of(layout, a) != place_of(layout, b))
            break;
    }
    return agreed;
}

static bool read_name(const mp_python_reader *r, uint64_t address, utf8_name *name)
{
    uint8_t string[LARGEST_OBJECT] = {0}, characters[sizeof name->bytes];
    /* A short ASCII string is smaller than the others' header, and may end a mapping. */
    if (!mp_remote_read(r->remote, address, string, r->layout->text_pointer + sizeof address) &&
        !mp_remote_read(r->remote, address, string, r->layout->text_ascii_data))
        return false;
    mp_python_text text = mp_python_text_of(r->layout, (uintptr_t)string, (uintptr_t)address);
    if (!text.width || text.width > MP_LONGEST_CHARACTER ||
        !mp_remote_read(r->remote, (uintptr_t)text.data, characters, text.length * text.width))
        return false;
    text.data = characters;
    name->size = (size_t)(mp_put_python_text(name->bytes, text) - name->bytes);
    return true;
}

static bool read_line(mp_python_reader *r, uintptr_t code, int64_t offset, uint32_t *line)
{
    const mp_python_layout *layout = r->layout;
    uint64_t bytes = mp_word_at(code, layout->code_lines);
    uint64_t size = mp_remote_word(r->remote, bytes + layout->bytes_size);
    if (size > r->line_bytes_left)
        return false;
    r->line_bytes_left -= size;
    uint8_t *data = malloc((size_t)size + 1);
    bool ok = data && mp_remote_read(r->remote, bytes + layout->bytes_data, data, (size_t)size);
    mp_line_table table = {data, (size_t)size, mp_int_at(code, layout->code_first_line),
                           layout->minor};
    *line = ok ? mp_line_at(&table, &(mp_line_cursor){0}, offset) : 0;
    free(data);
    return ok;
}

static bool read_code(const mp_python_reader *r, const frame_copy *frame,
                      uint8_t code[LARGEST_OBJECT])
{
    return mp_remote_read(r->remote, code_of(r->layout, frame), code, r->layout->code_size) &&
           mp_word_at((uintptr_t)code, r->layout->object_type) == r->code_type;
}

static int64_t offset_in_code(const mp_python_reader *r, const frame_copy *frame, uintptr_t code)
{
    const mp_python_layout *layout = r->layout;
    uint64_t start = code_of(layout, frame) + layout->code_size;
    size_t copy = mp_python_copy_of(layout, (uintptr_t)frame->bytes);
    if (copy)
        start = mp_remote_word(r->remote, mp_word_at(code, layout->code_copies) +
                                              layout->copies_entries + copy * sizeof start);
    return mp_python_offset(layout, (uintptr_t)frame->bytes, (uintptr_t)start);
}

/* 0 if it cannot be read. */
static uint32_t learn_frame(mp_python_reader *r, const frame_copy *frame)
{
    static utf8_name function, file;
    const mp_python_layout *layout = r->layout;
    uint8_t bytes[LARGEST_OBJECT];
    uintptr_t code = (uintptr_t)bytes;
    if (!read_code(r, frame, bytes))
        return 0;
    int64_t offset = offset_in_code(r, frame, code);
    if (mp_python_is_half_built(layout, (uintptr_t)frame->bytes, code, offset))
        return HIDDEN;
    mp_frame named = {.kind = MP_FRAME_PYTHON};
    if (!read_name(r, mp_word_at(code, layout->code_name), &function) ||
        !read_name(r, mp_word_at(code, layout->code_file), &file) ||
        !read_line(r, code, offset, &named.line) || !mp_remote_is_genuine(r->remote))
        return 0;
    named.function = mp_definer_string(r->definer, (const char *)function.bytes, function.size);
    named.file = mp_definer_string(r->definer, (const char *)file.bytes, file.size);
    return mp_definer_frame(r->definer, &named);
}

static uint32_t frame_id(mp_python_reader *r, const frame_copy *frame, const uint64_t *salts)
{
    if (is_entry_frame(r->layout, frame))
        return HIDDEN;
    uint64_t salt = salts[mp_code_hash(code_of(r->layout, frame)) >> (64 - MP_CODE_SALT_BITS)];
    uint64_t key = mp_digest_next(place_of(r->layout, frame), salt);
    const mp_map_slot *known = mp_map_get(&r->frames, key);
    uint32_t id = known ? known->value : learn_frame(r, frame);
    if (id && !known)
        mp_map_put(&r->frames, (mp_map_slot){key, id, 0});
    return id;
}

/* The second reading comes after the names, so it also shows that their code was still in use. */
static uint32_t try_stack(mp_python_reader *r, uint64_t state, bool settles_for_part)
{
    static frame_chain first, second;
    static uint32_t ids[MOST_FRAMES];
    static uint64_t salts[1 << MP_CODE_SALT_BITS];
    if (r->frames.count > MOST_KNOWN_FRAMES)
        mp_map_clear(NULL, &r->frames);
    /* The salts come first, so that what is learnt of code that dies meanwhile is not used again.
     */
    if (!mp_remote_read(r->remote, r->code_salts, salts, sizeof salts) ||
        !read_chain(r, state, &first))
        return 0;
    for (size_t i = first.count; i--;)
        ids[i] = frame_id(r, &first.frames[i], salts);
    if (!read_chain(r, state, &second))
        return 0;
    size_t agreed = count_agreed(r->layout, &first, &second), start = first.count;
    /* The thread moved on while names were read. They are known now, so a retry is quicker. */
    if (agreed + 2 < first.count && !settles_for_part)
        return 0;
    for (size_t i = first.count; agreed-- && ids[--i];)
        if (ids[i] != HIDDEN)
            ids[--start] = ids[i];
    return start < first.count
               ? mp_definer_stack(r->definer, ids + start, first.count - start, first.cut)
               : 0;
}

uint32_t mp_python_reader_stack(mp_python_reader *r, const mp_remote_thread *thread)
{
    static mp_remote_cache cache;
    const mp_remote *direct = r->remote;
    mp_remote cached = *direct;
    cached.cache = &cache;
    r->remote = &cached;
    uint32_t id = 0;
    r->line_bytes_left = MOST_LINE_BYTES;
    for (int attempt = 1; !id && attempt <= MOST_ATTEMPTS; attempt++)
        id = try_stack(r, thread->state, attempt > 1);
    r->remote = direct;
    return id;
}

bool mp_python_reader_is_parked(const mp_python_reader *r, const mp_remote_thread *thread)
{
    static const char *const modules[] = {"/threading.py", "/queue.py", "/futures/thread.py",
                                          "/multiprocessing/pool.py",
                                          "/multiprocessing/synchronize.py"};
    static utf8_name file;
    uint8_t state[LARGEST_OBJECT], code[LARGEST_OBJECT];
    frame_copy frame;
    if (!read_state(r, thread->state, state) || !read_frame(r, innermost_frame(r, state), &frame) ||
        !read_code(r, &frame, code) ||
        !read_name(r, mp_word_at((uintptr_t)code, r->layout->code_file), &file))
        return false;
    for (size_t i = 0; i < sizeof modules / sizeof *modules; i++) {
        size_t size = strlen(modules[i]);
        if (file.size >= size && memcmp(file.bytes + file.size - size, modules[i], size) == 0)
            return true;
    }
    return false;
}
