#include "lib/session/files.h"

#include "lib/base/os.h"
#include "lib/session/run.h"
#include "lib/tail/pointer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

enum { DISK_BLOCK = 4096, MOST_ATTEMPTS = 1 << 20 };

void mp_files_clear(mp_files *files)
{
    files->fd = files->tail_fd = -1;
    files->identity = files->tail_identity = (mp_file_identity){0};
    files->path[0] = files->tail_path[0] = files->private_path[0] = 0;
}

mp_file_identity mp_file_identity_of(int fd)
{
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return (mp_file_identity){0};
    return (mp_file_identity){status.st_dev, status.st_ino};
}

static bool has_identity(const struct stat *status, mp_file_identity identity)
{
    return status->st_dev == identity.device && status->st_ino == identity.inode;
}

void mp_files_identify(mp_files *files)
{
    files->identity = mp_file_identity_of(files->fd);
    files->tail_identity = mp_file_identity_of(files->tail_fd);
}

bool mp_file_is(int fd, mp_file_identity identity)
{
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 && has_identity(&status, identity);
}

uint64_t mp_file_size_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return 0;
    return limit.rlim_cur ? limit.rlim_cur : 1;
}

static bool within_limit(uint64_t size)
{
    uint64_t limit = mp_file_size_limit();
    return !limit || size <= limit;
}

bool mp_files_name(mp_files *files, const char *pinned, const mp_name_facts *facts,
                   unsigned attempt)
{
    if (!mp_capture_name(files->path, pinned, facts, attempt))
        return false;
    stpcpy(stpcpy(files->tail_path, files->path), MP_TAIL_SUFFIX);
    files->tail_id = facts->origin + facts->pid;
    return true;
}

int mp_files_create_capture(mp_files *files, const char *pinned, const mp_name_facts *facts,
                            mode_t mode, unsigned *attempt)
{
    for (; *attempt < MOST_ATTEMPTS; ++*attempt) {
        if (!mp_files_name(files, pinned, facts, *attempt))
            return ENAMETOOLONG;
        /* A tail whose capture was moved away may hold the only copy of some events. */
        struct stat status;
        if (lstat(files->tail_path, &status) == 0)
            continue;
        files->fd = mp_os_open(files->path, O_RDWR | O_CREAT | O_EXCL, mode);
        if (files->fd >= 0 || errno != EEXIST)
            return files->fd >= 0 ? 0 : errno;
    }
    return EEXIST;
}

int mp_files_write(const mp_files *files, const uint8_t *data, size_t size, uint64_t offset)
{
    struct stat status;
    if (files->fd < 0 || fstat(files->fd, &status) != 0 || !has_identity(&status, files->identity))
        return EBADF;
    if (status.st_nlink == 0)
        return ENOENT;
    /* Writing on would leave a hole, and turn a true prefix into a corrupt file. */
    if ((uint64_t)status.st_size < offset)
        return ERANGE;
    uint64_t end = offset + size;
    if (!within_limit(end))
        return EFBIG;
    /* Should the disk fill, the ending must fit in space that the file already has. */
    if ((end - 1) / DISK_BLOCK != (end + MP_ENDING_SIZE) / DISK_BLOCK &&
        within_limit(end + MP_ENDING_SIZE) && mp_os_reserve(files->fd, end, MP_ENDING_SIZE) != 0 &&
        errno == ENOSPC && size > MP_ENDING_SIZE)
        return ENOSPC;
    while (offset < end) {
        long count = mp_os_pwrite(files->fd, data, (size_t)(end - offset), offset);
        if (count > 0) {
            data += count;
            offset += (uint64_t)count;
        } else if (count == 0 || errno != EINTR) {
            return count ? errno : EIO;
        }
    }
    return 0;
}

void mp_files_truncate(const mp_files *files, uint64_t size)
{
    struct stat status;
    if (files->fd >= 0 && fstat(files->fd, &status) == 0 &&
        has_identity(&status, files->identity) && (uint64_t)status.st_size > size)
        mp_os_truncate(files->fd, size);
}
