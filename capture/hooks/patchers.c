#include "capture/hooks/patchers.h"
#include "capture/session/events.h"
#include "capture/session/visits.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

static const char *const patched[] = {"mmap",  "munmap", "mremap", "madvise",
                                      "shmat", "shmdt",  "brk",    "sbrk"};

enum { PATCHED_COUNT = sizeof patched / sizeof *patched };

/* Whoever replaces the body of brk must keep the C library's record of the break up to date, and
 * nobody else has a use for it. That holds whatever the library is called, or is linked into. */
static bool is_patcher(const mp_object *library)
{
    return mp_object_imports(library, "__curbrk");
}

/* UCX can be told to patch every object's imports instead. It then looks a function up to call it,
 * and puts a malloc of its own in the place of the hook. */
static bool patches_imports(const mp_object *library)
{
    const char *mode = getenv("UCX_MEM_MMAP_HOOK_MODE");
    return mode && strcmp(mode, "reloc") == 0 && mp_object_function(library, "ucm_mmap");
}

static bool is_patched(const char *name)
{
    for (size_t i = 0; i < PATCHED_COUNT; i++)
        if (strcmp(patched[i], name) == 0)
            return true;
    return false;
}

bool mp_is_look_up_for_patching(const char *name, uintptr_t caller)
{
    mp_object library;
    if (!is_patched(name) || !mp_segment_at(caller, &library) || !is_patcher(&library))
        return false;
    if (!patches_imports(&library))
        return true;
    mp_caveats_add(MP_CAVEAT_PATCHED);
    return false;
}

void mp_note_writable_code(const void *start, size_t size)
{
    extern MP_HIDDEN const char __ehdr_start[], __etext[];
    if ((uintptr_t)start >= (uintptr_t)__etext ||
        (uintptr_t)start + size <= (uintptr_t)__ehdr_start)
        return;
    mp_object self = mp_own_object();
    uintptr_t page_size = getauxval(AT_PAGESZ);
    for (size_t i = 0; i < PATCHED_COUNT; i++) {
        uintptr_t hook = (uintptr_t)mp_object_function(&self, patched[i]);
        if ((hook & ~(page_size - 1)) - (uintptr_t)start < size)
            mp_caveats_add(MP_CAVEAT_PATCHED);
    }
}
