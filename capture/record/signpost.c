#include "capture/record/signpost.h"

#include "capture/base/lock.h"
#include "capture/base/output.h"
#include "capture/stacks/python/frames.h"

/* The C library does not say where a thread's descriptor has its id. So it is asked for the id in a
 * made-up one, whose every word holds its own place. */
static uint32_t find_tid_offset(void)
{
    _Alignas(64) uint32_t descriptor[256];
    for (uint32_t i = 0; i < sizeof descriptor / sizeof *descriptor; i++)
        descriptor[i] = i * (uint32_t)sizeof *descriptor;
    return mp_tid_of((pthread_t)descriptor);
}

void mp_signpost_publish(void)
{
    mp_python_signpost *signpost = &mp_output_tail->python;
    uintptr_t runtime =
        mp_python.identified && mp_process.settings.python_stacks ? mp_python.runtime : 0;
    if (runtime == atomic_load(&signpost->runtime))
        return;
    signpost->code_type = mp_python.code_type;
    signpost->code_epoch = (uintptr_t)&mp_code_epoch;
    signpost->minor = mp_python.layout.minor;
    signpost->free_threaded = mp_python.layout.free_threaded;
    signpost->tid_offset = find_tid_offset();
    atomic_store(&signpost->runtime, runtime);
}
