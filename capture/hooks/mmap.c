/* The mappings that the program makes itself. */

/* Both names are defined here, so the headers must not rename one to the other. */
#undef _FILE_OFFSET_BITS

#include "capture/base/arena_list.h"
#include "capture/hooks/hooks.h"
#include "capture/hooks/patchers.h"
#include "capture/record/resident.h"

#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* An allocator may map memory while the real functions are still being looked up. */
static void *real_mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (flags & MAP_FIXED)
        mp_lane_note_unreadable(hint, size);
    if (!MP_NEXT(mmap)->function)
        return (void *)syscall(SYS_mmap, hint, size, protection, flags, fd, offset);
    return MP_REAL(mmap)(hint, size, protection, flags, fd, offset);
}

static void *note_if_arena(uintptr_t caller, void *start, size_t size)
{
    if (start != MAP_FAILED && mp_in_allocator(caller))
        mp_arena_list_add(start, size);
    return start;
}

/* Mapping it is the older way to ask for anonymous memory. */
static bool is_zero_device(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && S_ISCHR(file.st_mode) && file.st_rdev == makedev(1, 5);
}

MP_HOOK void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (flags & MAP_FIXED && protection == PROT_NONE)
        mp_resident_before_purge(size);
    if (!mp_enter_mapping(MP_CALLER))
        return note_if_arena(MP_CALLER, real_mmap(hint, size, protection, flags, fd, offset), size);
    void *start = real_mmap(hint, size, protection, flags, fd, offset);
    bool has_file = !(flags & MAP_ANONYMOUS) && (start == MAP_FAILED || !is_zero_device(fd));
    unsigned traits = (has_file ? MP_MAP_FILE : 0u) | (flags & MAP_SHARED ? MP_MAP_SHARED : 0u);
    mp_leave_mapped(NULL, start, size, traits, has_file ? fd : -1, &MP_CALLER_REGISTERS());
    return start;
}

MP_HOOK void *mmap64(void *hint, size_t size, int protection, int flags, int fd, off64_t offset)
    __attribute__((alias("mmap")));

static int real_munmap(void *start, size_t size)
{
    mp_lane_note_unreadable(start, size);
    mp_arena_list_remove(start, size);
    return MP_NEXT(munmap)->function ? MP_REAL(munmap)(start, size)
                                     : (int)syscall(SYS_munmap, start, size);
}

MP_HOOK int munmap(void *start, size_t size)
{
    mp_resident_before_purge(size);
    if (!mp_enter_mapping(MP_CALLER))
        return real_munmap(start, size);
    mp_pending pending;
    mp_begin_unmap(&pending, MP_CALL_MUNMAP, start, size);
    int result = real_munmap(start, size);
    mp_leave_unmapped(&pending, result == 0);
    return result;
}

MP_HOOK void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    mp_arena_list_remove(old, old_size);
    if (!mp_enter_mapping(MP_CALLER))
        return MP_REAL(mremap)(old, old_size, size, flags, target);
    mp_pending pending;
    mp_begin_unmap(&pending, MP_CALL_MREMAP, old, flags & MREMAP_DONTUNMAP ? 0 : old_size);
    void *start = MP_REAL(mremap)(old, old_size, size, flags, target);
    mp_leave_mapped(&pending, start, size, 0, -1, &MP_CALLER_REGISTERS());
    return start;
}

/* madvise and mprotect are no events. */
MP_HOOK int madvise(void *start, size_t size, int advice)
{
    if (advice == MADV_DONTNEED || advice == MADV_REMOVE)
        mp_resident_before_purge(size);
    return MP_NEXT(madvise)->function ? MP_REAL(madvise)(start, size, advice)
                                      : (int)syscall(SYS_madvise, start, size, advice);
}

MP_HOOK int mprotect(void *start, size_t size, int protection)
{
    if (protection & PROT_WRITE)
        mp_note_writable_code(start, size);
    if (!(protection & PROT_READ))
        mp_lane_note_unreadable(start, size);
    return MP_NEXT(mprotect)->function ? MP_REAL(mprotect)(start, size, protection)
                                       : (int)syscall(SYS_mprotect, start, size, protection);
}
