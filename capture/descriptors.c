#include "capture/descriptors.h"

#include "capture/host.h"
#include "libfmt/os.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* The thread inside dup2 may be this one, interrupted by a signal. */
enum { MOST_ATTEMPTS = 1000 };

/* Higher numbers would make the kernel's table larger. */
enum { HIGHEST_DESCRIPTOR = 1023, SPARE_DESCRIPTORS = 7 };

void mp_descriptors_lock(void)
{
    mp_lock_take(&mp_host.descriptor_lock);
    for (unsigned attempt = 0; atomic_load(&mp_host.duplications) && attempt < MOST_ATTEMPTS;)
        mp_back_off(attempt++);
}

void mp_descriptors_unlock(void)
{
    mp_lock_release(&mp_host.descriptor_lock);
}

void mp_duplication_begin(void)
{
    for (unsigned attempt = 0;; attempt++) {
        atomic_fetch_add(&mp_host.duplications, 1);
        if (!atomic_load(&mp_host.descriptor_lock.state))
            return;
        atomic_fetch_sub(&mp_host.duplications, 1);
        mp_back_off(attempt);
    }
}

void mp_duplication_end(void)
{
    /* A signal handler may have forked in between, which zeroed the count. */
    if (atomic_load(&mp_host.duplications))
        atomic_fetch_sub(&mp_host.duplications, 1);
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
