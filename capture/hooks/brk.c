/* The program's own moves of the break, recorded as the mappings that they amount to. The C
 * library's malloc moves it by a private name. */
#include "capture/hooks/hooks.h"

#include <sys/mman.h>
#include <unistd.h>

/* An allocator may move the break while the real functions are still being looked up. This import
 * stays bound to the C library. */
void *__sbrk(intptr_t increment);

static void *real_sbrk(intptr_t increment)
{
    return MP_NEXT(sbrk)->function ? MP_REAL(sbrk)(increment) : __sbrk(increment);
}

static int real_brk(void *end)
{
    if (MP_NEXT(brk)->function)
        return MP_REAL(brk)(end);
    return __sbrk((char *)end - (char *)__sbrk(0)) == MAP_FAILED ? -1 : 0;
}

MP_HOOK void *sbrk(intptr_t increment)
{
    if (!increment || !mp_enter_mapping(MP_CALLER))
        return real_sbrk(increment);
    if (increment > 0) {
        void *start = real_sbrk(increment);
        mp_leave_mapped(NULL, start, (size_t)increment, 0, -1, &MP_CALLER_REGISTERS());
        return start;
    }
    mp_pending pending;
    mp_begin_unmap(&pending, MP_CALL_MUNMAP, (char *)real_sbrk(0) + increment, -(size_t)increment);
    void *old_end = real_sbrk(increment);
    mp_leave_unmapped(&pending, old_end != MAP_FAILED);
    return old_end;
}

MP_HOOK int brk(void *end)
{
    if (!mp_enter_mapping(MP_CALLER))
        return real_brk(end);
    void *old_end = real_sbrk(0);
    if ((uintptr_t)end > (uintptr_t)old_end) {
        int result = real_brk(end);
        mp_leave_mapped(NULL, result ? MAP_FAILED : old_end, (uintptr_t)end - (uintptr_t)old_end, 0,
                        -1, &MP_CALLER_REGISTERS());
        return result;
    }
    mp_pending pending;
    mp_begin_unmap(&pending, MP_CALL_MUNMAP, end == old_end ? NULL : end,
                   (uintptr_t)old_end - (uintptr_t)end);
    int result = real_brk(end);
    /* An end beneath the data segment is ignored, and still counts as a success. */
    mp_leave_unmapped(&pending, result == 0 && real_sbrk(0) == end);
    return result;
}
