/* The records of memray 1.19 and 1.20. The highest set bit of the first byte's upper half gives a
 * type whose flags are the bits below; with none set, the byte is the type. */
#include "lib/import/memray/state.h"

#include "lib/base/bytes.h"
#include "lib/base/python_lines.h"

enum { END_MARK = 1, SAMPLE = 2, CODE = 14, POP = 16, OBJECT = 32, PUSH = 64, CALL = 128 };

static const mp_call calls[256] = {
    [1] = MP_CALL_PY_FREE,        [2] = MP_CALL_PY_MALLOC, [3] = MP_CALL_PY_CALLOC,
    [4] = MP_CALL_PY_REALLOC,     [5] = MP_CALL_FREE,      [6] = MP_CALL_MALLOC,
    [7] = MP_CALL_REALLOC,        [8] = MP_CALL_CALLOC,    [9] = MP_CALL_POSIX_MEMALIGN,
    [10] = MP_CALL_ALIGNED_ALLOC, [11] = MP_CALL_MEMALIGN, [12] = MP_CALL_VALLOC,
    [13] = MP_CALL_PVALLOC,       [14] = MP_CALL_MMAP,     [15] = MP_CALL_MUNMAP};

/* An address is one of the latest that were spelled out, or is spelled out in units of 8 bytes. */
static uint64_t read_address(mp_memray *in, unsigned place)
{
    if (place < MP_MEMRAY_RECENT_ADDRESSES)
        return in->recent[place];
    memmove(in->recent + 1, in->recent, sizeof in->recent - sizeof *in->recent);
    return in->recent[0] = mp_memray_change(in, &in->last.address) << 3;
}

static void read_call(mp_memray *in, unsigned flags)
{
    uint64_t address = read_address(in, flags >> 3), node = 0, size = 0;
    mp_call call = calls[flags & 7 ? flags & 7 : mp_input_byte(in->input)];
    if (!mp_memray_is_free(call)) {
        node = in->has_native_stacks ? mp_memray_change(in, &in->last.node) : 0;
        size = mp_memray_number(in);
    }
    mp_memray_add_call(in, call, address, size, node);
}

/* The birth or death of a Python object has no size, but later records count from its numbers. */
static void skip_object(mp_memray *in, unsigned flags)
{
    read_address(in, flags >> 1);
    if (flags & 1 && in->has_native_stacks)
        mp_memray_change(in, &in->last.node);
}

static void read_code(mp_memray *in)
{
    mp_import_job *job = in->job;
    uint64_t number = mp_memray_number(in);
    mp_memray_code code = {.table_start = in->line_tables.count};
    code.function = mp_memray_string(in);
    code.file = mp_memray_string(in);
    code.first_line = (int32_t)(mp_memray_change(in, &in->last.line) & INT32_MAX);
    for (uint64_t left = mp_memray_number(in); left && mp_job_sound(job); left--)
        mp_job_allocated(job, MP_PUSH(job->allocator, in->line_tables, mp_input_byte(in->input)));
    code.table_size = in->line_tables.count - code.table_start;
    if (mp_map_find(&in->code_places, number) != MP_NOWHERE)
        mp_job_damaged(job, "a second code object with one number");
    if (mp_job_sound(job))
        mp_job_allocated(job,
                         mp_map_add(job->allocator, &in->code_places, number, in->codes.count) &&
                             MP_PUSH(job->allocator, in->codes, code));
}

static uint32_t line_of(const mp_memray *in, const mp_memray_code *code, uint32_t instruction)
{
    if (instruction > INT32_MAX || !code->table_size)
        return 0;
    mp_line_table table = {in->line_tables.items + code->table_start, code->table_size,
                           code->first_line, in->python_minor};
    /* Only Python 3.10 counts instructions instead of bytes. */
    int64_t offset = (int64_t)instruction * (in->python_minor == 10 ? 2 : 1);
    return mp_line_at(&table, &(mp_line_cursor){0}, offset);
}

static void read_push(mp_memray *in, bool is_entry)
{
    mp_import_job *job = in->job;
    size_t place = mp_map_find(&in->code_places, mp_memray_number(in));
    uint32_t instruction = (uint32_t)mp_unzigzag(mp_memray_number(in));
    if (place == MP_NOWHERE)
        mp_job_damaged(job, "a reference to nothing");
    if (!mp_job_sound(job))
        return;
    uint64_t key = (uint64_t)place << 32 | instruction;
    size_t frame = mp_map_find(&in->frames, key);
    if (frame == MP_NOWHERE) {
        const mp_memray_code *code = &in->codes.items[place];
        frame = mp_memray_frame(in, (mp_frame){.kind = MP_FRAME_PYTHON,
                                               .function = code->function,
                                               .file = code->file,
                                               .line = line_of(in, code, instruction)});
        mp_job_allocated(job, mp_map_add(job->allocator, &in->frames, key, frame));
    }
    mp_memray_push(in, (uint32_t)frame, is_entry);
}

void mp_memray_read_version_12(mp_memray *in)
{
    unsigned lead = mp_input_byte(in->input);
    if (lead >= CALL)
        read_call(in, lead - CALL);
    else if (lead >= PUSH)
        read_push(in, lead & 1);
    else if (lead >= OBJECT)
        skip_object(in, lead - OBJECT);
    else if (lead >= POP)
        mp_memray_pop(in, lead - POP + 1);
    else if (lead == CODE)
        read_code(in);
    else if (lead == SAMPLE)
        mp_memray_read_sample(in);
    else if (lead == END_MARK)
        in->whole = true;
    else
        mp_memray_read_other(in, lead);
}
