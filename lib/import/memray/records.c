/* Threads, calls and samples, which every version of memray's format has. */
#include "lib/import/memray/state.h"

#include <string.h>

enum { NODE = 5, MODULE_LIST = 6, MODULE = 7, THREAD_NAME = 10, THREAD_SWITCH = 12 };

uint32_t mp_memray_string(mp_memray *in)
{
    mp_input_until(in->input, 0, in->job->text);
    uint32_t id = mp_job_sound(in->job) ? mp_job_string(in->job, in->job->text) : 0;
    if (strcmp(in->job->text, "_run_tracker") == 0)
        in->launcher.function = id;
    return id;
}

uint32_t mp_memray_frame(mp_memray *in, mp_frame frame)
{
    uint32_t id = mp_job_frame(in->job, frame);
    if (frame.function && frame.function == in->launcher.function)
        in->launcher.frame = id;
    return id;
}

/* memray counts threads from 1. An id too wide for a capture gets one from the top of the range. */
void mp_memray_switch_thread(mp_memray *in, uint64_t id)
{
    mp_import_job *job = in->job;
    if (!mp_job_sound(job))
        return;
    size_t place = mp_map_find(&in->thread_places, id);
    if (place == MP_NOWHERE) {
        place = in->threads.count;
        mp_memray_thread fresh = {.tid = (uint32_t)(id <= INT32_MAX ? id : UINT32_MAX - place)};
        if (!mp_job_allocated(job, MP_PUSH(job->allocator, in->threads, fresh) &&
                                       mp_map_add(job->allocator, &in->thread_places, id, place)))
            return;
    }
    in->thread = &in->threads.items[place];
}

void mp_memray_push(mp_memray *in, uint32_t frame, bool is_entry)
{
    if (frame == in->launcher.frame && in->thread->calls.count == in->launcher.start_depth)
        in->launcher.began_capture = true;
    uint32_t stack = mp_job_stack(in->job, mp_memray_stack(in, 0), frame);
    mp_memray_call call = {frame, stack, is_entry};
    mp_job_allocated(in->job, MP_PUSH(in->job->allocator, in->thread->calls, call));
}

void mp_memray_pop(mp_memray *in, unsigned count)
{
    if (count > in->thread->calls.count)
        mp_job_damaged(in->job, "a return without a call");
    else
        in->thread->calls.count -= count;
}

void mp_memray_add_call(mp_memray *in, mp_call call, uint64_t address, uint64_t size, uint64_t node)
{
    if (!call)
        mp_job_damaged(in->job, "a call of an unknown allocator");
    if (!mp_job_sound(in->job))
        return;
    mp_event event = {
        .kind = (uint8_t)call, .tid = in->thread->tid, .address = address, .size = size};
    if (mp_memray_is_free(call)) {
        event.type = MP_EVENT_FREE;
    } else if (call == MP_CALL_MUNMAP) {
        event.type = MP_EVENT_UNMAP;
    } else {
        event.type = call == MP_CALL_MMAP ? MP_EVENT_MAP
                     : address            ? MP_EVENT_ALLOC
                                          : MP_EVENT_FAILED;
        event.stack = mp_memray_stack(in, node);
    }
    if (address || event.type != MP_EVENT_FREE)
        mp_job_event(in->job, event);
    in->calls_read += mp_job_sound(in->job);
}

/* The samples of resident memory are the file's only clock. */
void mp_memray_read_sample(mp_memray *in)
{
    uint64_t resident = mp_memray_number(in), milliseconds = mp_memray_number(in);
    /* A negative time means that the wall clock was set back. */
    mp_job_advance(in->job, milliseconds >> 63 ? 0 : milliseconds);
    if (mp_job_sound(in->job))
        mp_job_event(in->job,
                     (mp_event){.type = MP_EVENT_GAUGE, .kind = MP_GAUGE_RSS, .size = resident});
}

static void read_thread_name(mp_memray *in)
{
    uint32_t name = mp_memray_string(in);
    if (mp_job_sound(in->job))
        mp_job_event(in->job, (mp_event){.type = MP_EVENT_THREAD,
                                         .kind = MP_THREAD_NAME,
                                         .tid = in->thread->tid,
                                         .text = name});
}

void mp_memray_read_other(mp_memray *in, unsigned type)
{
    switch (type) {
    case NODE:
        mp_memray_read_node(in);
        break;
    case MODULE_LIST:
        mp_memray_forget_modules(in);
        break;
    case MODULE:
        mp_memray_read_module(in);
        break;
    case THREAD_NAME:
        read_thread_name(in);
        break;
    case THREAD_SWITCH:
        mp_memray_switch_thread(in, mp_input_fixed(in->input, 8));
        break;
    default:
        mp_job_damaged(in->job, "a record of an unknown kind");
    }
}
