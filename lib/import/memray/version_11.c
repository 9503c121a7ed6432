/* The records of memray 1.12 to 1.18. The low half of the first byte is the type. */
#include "lib/import/memray/state.h"

enum { CALL = 1, NATIVE_CALL = 2, FRAME = 3, PUSH = 4, POP = 9, SAMPLE = 11, END_MARK = 0x10 };

static const mp_call calls[16] = {
    [1] = MP_CALL_MALLOC,     [2] = MP_CALL_FREE,           [3] = MP_CALL_CALLOC,
    [4] = MP_CALL_REALLOC,    [5] = MP_CALL_POSIX_MEMALIGN, [6] = MP_CALL_ALIGNED_ALLOC,
    [7] = MP_CALL_MEMALIGN,   [8] = MP_CALL_VALLOC,         [9] = MP_CALL_PVALLOC,
    [10] = MP_CALL_MMAP,      [11] = MP_CALL_MUNMAP,        [12] = MP_CALL_PY_MALLOC,
    [13] = MP_CALL_PY_CALLOC, [14] = MP_CALL_PY_REALLOC,    [15] = MP_CALL_PY_FREE};

static void read_call(mp_memray *in, mp_call call, bool native)
{
    uint64_t address = mp_memray_change(in, &in->last.address);
    uint64_t size = native || !mp_memray_is_free(call) ? mp_memray_number(in) : 0;
    mp_memray_add_call(in, call, address, size, native ? mp_memray_change(in, &in->last.node) : 0);
}

static void read_frame(mp_memray *in, bool is_entry)
{
    mp_import_job *job = in->job;
    uint64_t number = mp_memray_change(in, &in->last.frame);
    mp_frame frame = {.kind = MP_FRAME_PYTHON};
    frame.function = mp_memray_string(in);
    frame.file = mp_memray_string(in);
    uint32_t line = (uint32_t)mp_memray_change(in, &in->last.line);
    frame.line = line <= INT32_MAX ? line : 0;
    if (mp_map_find(&in->frames, number) != MP_NOWHERE)
        mp_job_damaged(job, "a second frame with one number");
    if (!mp_job_sound(job))
        return;
    size_t known = (size_t)mp_memray_frame(in, frame) * 2 + is_entry;
    mp_job_allocated(job, mp_map_add(job->allocator, &in->frames, number, known));
}

static void read_push(mp_memray *in)
{
    size_t known = mp_map_find(&in->frames, mp_memray_change(in, &in->last.frame));
    if (known == MP_NOWHERE)
        mp_job_damaged(in->job, "a reference to nothing");
    if (mp_job_sound(in->job))
        mp_memray_push(in, (uint32_t)(known / 2), known % 2);
}

void mp_memray_read_version_11(mp_memray *in)
{
    uint8_t lead = mp_input_byte(in->input);
    unsigned type = lead & 15, flags = lead >> 4;
    if (type == CALL || type == NATIVE_CALL)
        read_call(in, calls[flags], type == NATIVE_CALL);
    else if (type == FRAME)
        read_frame(in, !(flags & 1));
    else if (type == POP)
        mp_memray_pop(in, flags + 1);
    else if (lead == PUSH)
        read_push(in);
    else if (lead == SAMPLE)
        mp_memray_read_sample(in);
    else if (lead == END_MARK)
        in->whole = true;
    else
        mp_memray_read_other(in, lead);
}
