#include "capture/base/descriptors.h"

#include "capture/base/host.h"
#include "lib/base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* A thread may never come back from close: it can be cancelled there, or be this very one. */
enum { MOST_ATTEMPTS = 200 };

/* Higher numbers would make the kernel's table larger. */
enum { HIGHEST_DESCRIPTOR = 1023, SPARE_DESCRIPTORS = 7 };

/* If the lock's holder has stalled, both sides go on without it. That matters only to a host that
 * closes descriptors which it did not open. */
static _Thread_local bool has_lock;

void mp_descriptors_lock(void)
{
    has_lock = mp_lock_take(&mp_host.descriptor_lock);
    for (unsigned attempt = 0; atomic_load(&mp_host.descriptor_users); attempt++) {
        if (attempt == MOST_ATTEMPTS)
            atomic_store(&mp_host.descriptor_users, 0);
        mp_back_off(attempt);
    }
}

void mp_descriptors_unlock(void)
{
    if (has_lock)
        mp_lock_release(&mp_host.descriptor_lock);
}

bool mp_descriptors_try_lock(void)
{
    has_lock = mp_lock_try(&mp_host.descriptor_lock);
    if (!atomic_load(&mp_host.descriptor_users))
        return has_lock;
    mp_descriptors_unlock();
    return false;
}

void mp_descriptors_lend(void)
{
    atomic_fetch_add(&mp_host.descriptor_users, 1);
    /* A child of vfork has descriptors of its own. */
    if (!atomic_load(&mp_host.descriptor_lock.holder) || !mp_may_lock())
        return;
    mp_descriptors_take_back();
    int error = errno;
    has_lock = mp_lock_take(&mp_host.descriptor_lock);
    atomic_fetch_add(&mp_host.descriptor_users, 1);
    mp_descriptors_unlock();
    errno = error;
}

void mp_descriptors_take_back(void)
{
    mp_atomic_count_down(&mp_host.descriptor_users);
}

int mp_descriptor_hide(int fd)
{
    struct rlimit limit;
    if (fd < 0)
        return fd;
    long lowest = HIGHEST_DESCRIPTOR - SPARE_DESCRIPTORS;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur <= HIGHEST_DESCRIPTOR)
        lowest = (long)limit.rlim_cur - 1;
    int hidden = fd >= lowest ? fd : (int)syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, lowest);
    if (hidden != fd)
        mp_os_close(fd);
    return hidden;
}
