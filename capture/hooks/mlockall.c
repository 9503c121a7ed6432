/* mlockall, for the program's memory alone. The kernel holds the whole address space against
 * RLIMIT_MEMLOCK, and this library's share is larger than the usual limit. */
#include "capture/base/descriptors.h"
#include "capture/base/own_memory.h"
#include "capture/hooks/hooks.h"
#include "lib/base/memory.h"
#include "lib/base/os.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

typedef struct {
    bool locking; /* or only measuring */
    bool on_fault;
    uint64_t size;
} host_walk;

/* As for mlockall, it is no failure if a mapping cannot be filled, such as a guard page. */
static void visit_part(host_walk *walk, uint64_t start, uint64_t end)
{
    walk->size += end - start;
    if (walk->locking)
        syscall(walk->on_fault ? SYS_mlock2 : SYS_mlock, start, end - start, MLOCK_ONFAULT);
}

/* The kernel joins neighbouring mappings, so any parts of one may be ours. */
static void visit_mapping(host_walk *walk, uint64_t start, uint64_t end)
{
    while (start < end) {
        uint64_t own = mp_own_memory_after(start);
        uint64_t stop = own ? MP_LOWER(end, mp_own_start(own)) : end;
        if (start < stop)
            visit_part(walk, start, stop);
        start = own ? mp_own_end(own) : end;
    }
}

/* Each line begins "START-END ", in hexadecimal. */
static void visit_listed(host_walk *walk, int maps)
{
    char text[512];
    uint64_t bounds[2] = {0}, offset = 0;
    size_t field = 0;
    for (size_t size; (size = mp_os_read_at(maps, text, sizeof text, offset)); offset += size) {
        for (const char *at = text; at < text + size; at++) {
            if (*at == '\n') {
                /* [vsyscall] is the kernel's. */
                if (bounds[0] <= INT64_MAX)
                    visit_mapping(walk, bounds[0], bounds[1]);
                bounds[0] = bounds[1] = field = 0;
            } else if (*at == '-' || *at == ' ') {
                field++;
            } else if (field < 2) {
                bounds[field] = bounds[field] << 4 | (unsigned)(*at - (*at > '9' ? 'a' - 10 : '0'));
            }
        }
    }
}

/* False without /proc. */
static bool walk_host(host_walk *walk)
{
    /* This is a signal handler that interrupted us. */
    if (mp_lock_any_held())
        return false;
    mp_descriptors_lock();
    int maps = mp_os_open("/proc/thread-self/maps", O_RDONLY, 0);
    if (maps >= 0)
        visit_listed(walk, maps);
    mp_os_close(maps);
    mp_descriptors_unlock();
    return maps >= 0;
}

static bool host_fits_limit(void)
{
    struct rlimit limit;
    host_walk walk = {0};
    return getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && walk_host(&walk) &&
           walk.size <= limit.rlim_cur;
}

/* Returns 0 or an errno. */
static int lock_current(int flags, bool future_was_locked)
{
    /* This checks the flags and the caller's rights, and brings none of our pages in. */
    if (MP_REAL(mlockall)(flags | MCL_ONFAULT) != 0) {
        int error = errno;
        if (error != ENOMEM || !host_fits_limit())
            return error;
        if (future_was_locked && !(flags & MCL_FUTURE))
            syscall(SYS_munlockall);
    }
    if (flags & MCL_FUTURE)
        MP_REAL(mlockall)(flags & ~MCL_CURRENT);
    if (!walk_host(&(host_walk){.locking = true, .on_fault = flags & MCL_ONFAULT}) &&
        MP_REAL(mlockall)(flags) != 0)
        return errno;
    for (uint64_t own = 0; (own = mp_own_memory_after(mp_own_end(own)));)
        syscall(SYS_munlock, mp_own_start(own), mp_own_end(own) - mp_own_start(own));
    return 0;
}

MP_HOOK int mlockall(int flags)
{
    int before = errno;
    bool future_was_locked = atomic_exchange(&mp_future_is_locked, true);
    int error = flags & MCL_CURRENT        ? lock_current(flags, future_was_locked)
                : MP_REAL(mlockall)(flags) ? errno
                                           : 0;
    mp_future_is_locked = error ? future_was_locked : flags & MCL_FUTURE;
    errno = error ? error : before;
    return error ? -1 : 0;
}
