/* A file's size grows a page at a time during one write, so a reader could find a closed capture
 * torn while names or parity are added to it. The appender therefore locks one byte that no file
 * reaches, and readers take the size while that is free. */
#include "libfmt/input/appending.h"

#include <fcntl.h>
#include <poll.h>
#include <stddef.h>
#include <stdint.h>

/* An appender that has been stopped must not hang its readers. */
enum { PATIENCE_MS = 10000 };

static const off_t SIGN = INT64_MAX - 1;

static struct flock sign_of(short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = SIGN, .l_len = 1};
}

void mp_set_appending(int fd, bool appending)
{
    struct flock lock = sign_of(appending ? F_WRLCK : F_UNLCK);
    fcntl(fd, F_OFD_SETLK, &lock);
}

static bool is_appending(int fd)
{
    struct flock lock = sign_of(F_RDLCK);
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_start == SIGN;
}

void mp_await_append(int fd, struct stat *facts)
{
    for (int waited = 0; S_ISREG(facts->st_mode) && waited < PATIENCE_MS; waited++) {
        const off_t size = facts->st_size;
        const bool is_busy = is_appending(fd);
        if (fstat(fd, facts) != 0 || (!is_busy && facts->st_size == size))
            return;
        poll(NULL, 0, is_busy);
    }
}
