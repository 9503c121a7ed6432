#include "capture/stacks/native/system.h"

#include "lib/base/os.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *mp_unwind_map(size_t size)
{
    void *pages = mp_os_mmap(size, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    if (pages == MAP_FAILED)
        return NULL;
    mp_os_note_mapping(pages, size);
    return pages;
}

void mp_unwind_unmap(void *pages, size_t size)
{
    mp_os_note_mapping(pages, 0);
    syscall(SYS_munmap, pages, size);
}

/* The kernel copies the new mask before it rejects the operation, so the error tells whether the
 * page can be read, and nothing changes. The C library needs this call, so sandboxes allow it. */
static bool page_is_readable(uintptr_t page)
{
    const long no_such_operation = -1, mask_size = 8;
    return syscall(SYS_rt_sigprocmask, no_such_operation, page, NULL, mask_size) == -1 &&
           errno == EINVAL;
}

uintptr_t mp_readable_until(uintptr_t start, uintptr_t end)
{
    uintptr_t page = mp_page_floor(start);
    while (page < end && page != 0 && page_is_readable(page))
        page += MP_PROBE_SIZE;
    return page;
}

bool mp_is_readable(uintptr_t start, size_t size)
{
    return start + size > start && mp_readable_until(start, start + size) >= start + size;
}
