#include "capture/record/signpost.h"

#include "capture/base/descriptors.h"
#include "capture/base/lock.h"
#include "capture/base/output.h"
#include "capture/stacks/python/frames.h"
#include "lib/base/os.h"
#include "lib/session/messages.h"

#include <fcntl.h>
#include <sys/prctl.h>

/* A child goes on with its parent's mappings. */
static _Atomic uint64_t mapped;

/* The C library does not say where a thread's descriptor has its id. So it is asked for the id in a
 * made-up one, in which every word holds its own offset. */
static uint32_t find_tid_offset(void)
{
    _Alignas(64) uint32_t descriptor[256];
    for (uint32_t i = 0; i < sizeof descriptor / sizeof *descriptor; i++)
        descriptor[i] = i * (uint32_t)sizeof *descriptor;
    return mp_tid_of((pthread_t)descriptor);
}

static void point_to_python(void)
{
    mp_python_signpost *signpost = &mp_output_tail->python;
    uintptr_t runtime =
        mp_python.identified && mp_process.settings.python_stacks ? mp_python.runtime : 0;
    if (runtime == atomic_load(&signpost->runtime))
        return;
    signpost->code_type = mp_python.code_type;
    signpost->code_salts = (uintptr_t)mp_code_salts;
    signpost->minor = mp_python.layout.minor;
    signpost->free_threaded = mp_python.layout.free_threaded;
    signpost->tid_offset = find_tid_offset();
    atomic_store(&signpost->runtime, runtime);
}

/* Under Yama only its ancestors may read a process, and a detached keeper is none. A descriptor
 * that is open for reading gives that one right, and leaves the program's choice of a tracer alone.
 * A process that has made itself undumpable does not want to be read. */
static void lend_memory(void)
{
    static mp_files files;
    if (syscall(SYS_prctl, PR_GET_DUMPABLE, 0L, 0L, 0L, 0L) != 1)
        return;
    mp_descriptors_lock();
    mp_files_clear(&files);
    files.fd = mp_os_open("/proc/thread-self/mem", O_RDONLY, 0);
    if (files.fd >= 0)
        mp_tell_keeper(&mp_process.run, MP_MESSAGE_MEMORY, 0, &files);
    mp_os_close(files.fd);
    mp_descriptors_unlock();
}

void mp_signpost_publish(void)
{
    mp_tail *tail = mp_output_tail;
    point_to_python();
    atomic_store(&tail->mapped, mapped);
    if (atomic_compare_exchange_strong(&tail->memory_wanted, &(uint32_t){MP_MEMORY_ASKED},
                                       MP_MEMORY_ANSWERED))
        lend_memory();
}

void mp_signpost_note_mapping(size_t size)
{
    uint64_t total = atomic_fetch_add(&mapped, size) + size;
    atomic_store_explicit(&mp_output_tail->mapped, total, memory_order_relaxed);
}
