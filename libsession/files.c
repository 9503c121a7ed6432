#include "libsession/files.h"

#include "libfmt/os.h"
#include "libfmt/tail/recover.h"
#include "libsession/run.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

enum { DISK_BLOCK = 4096, MOST_ATTEMPTS = 1 << 20 };

/* Not even its owner may open a tail for writing: cutting it short would crash the host. */
enum { TAIL_MODE = S_IRUSR };

void mp_files_clear(mp_files *files)
{
    files->fd = files->tail_fd = -1;
    files->identity = files->tail_identity = (mp_file_identity){0};
    files->path[0] = files->tail_path[0] = files->private_path[0] = 0;
}

static mp_file_identity identity_of(int fd)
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
    files->identity = identity_of(files->fd);
    files->tail_identity = identity_of(files->tail_fd);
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

/* Elsewhere a store to a mapping can be slow (network file systems), or can raise SIGBUS on a full
 * disk although the space was reserved (those that copy on write). */
static bool suits_a_mapping(int fd)
{
    struct statfs system;
    if (fstatfs(fd, &system) != 0)
        return false;
    uint32_t type = (uint32_t)system.f_type;
    bool known = type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == TMPFS_MAGIC ||
                 type == OVERLAYFS_SUPER_MAGIC;
    /* The last of a disk's space is better spent on the capture, and on the host. */
    return known && (!system.f_blocks ||
                     (uint64_t)system.f_bavail * (uint64_t)system.f_bsize > 4 * sizeof(mp_tail));
}

static bool can_map(int fd)
{
    void *probe = mp_os_map(1, fd);
    mp_os_unmap(probe, 1);
    return probe;
}

static int prepare_tail(int fd, const char *path, size_t size)
{
    if (fd < 0)
        return -1;
    if (suits_a_mapping(fd) && syscall(SYS_fallocate, fd, 0, 0L, size) == 0 && can_map(fd)) {
        flock(fd, LOCK_EX | LOCK_NB);
        return fd;
    }
    if (path)
        unlink(path);
    mp_os_close(fd);
    return -1;
}

static int create_tail_at(const char *path, size_t size)
{
    return prepare_tail(mp_os_open(path, O_RDWR | O_CREAT | O_EXCL, TAIL_MODE), path, size);
}

static int create_linked_tail(mp_files *files, size_t size)
{
    static const char *const places[] = {"/dev/shm/mp-", "/tmp/mp-"};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        char *end = mp_put_decimal(stpcpy(files->private_path, places[i]), mp_random_id());
        stpcpy(end, MP_TAIL_SUFFIX);
        int fd = create_tail_at(files->private_path, size);
        if (fd < 0)
            continue;
        if (symlink(files->private_path, files->tail_path) == 0)
            return fd;
        /* Nobody could find it after a kill, so it should not outlive its users. */
        unlink(files->private_path);
        files->private_path[0] = files->tail_path[0] = 0;
        return fd;
    }
    files->private_path[0] = 0;
    return -1;
}

void mp_files_create_tail(mp_files *files, size_t size)
{
    bool allowed = within_limit(size);
    if (allowed && files->tail_path[0]) {
        files->tail_fd = create_tail_at(files->tail_path, size);
        if (files->tail_fd < 0)
            files->tail_fd = create_linked_tail(files, size);
    }
    if (files->tail_fd < 0)
        files->tail_path[0] = 0;
    if (allowed && files->tail_fd < 0)
        files->tail_fd =
            prepare_tail((int)syscall(SYS_memfd_create, "mp-tail", MFD_CLOEXEC), NULL, size);
    mp_files_identify(files);
}

int mp_files_reopen_tail(const mp_files *files, int fd)
{
    fchmod(fd, TAIL_MODE | S_IWUSR);
    int writable = mp_os_open(files->tail_path, O_RDWR | O_NONBLOCK, 0);
    fchmod(fd, TAIL_MODE);
    if (mp_file_is(writable, identity_of(fd)))
        return writable;
    mp_os_close(writable);
    return -1;
}

bool mp_files_attach_tail(const mp_files *files, mp_drain *drain)
{
    struct stat status;
    if (fstat(files->tail_fd, &status) != 0 || (uint64_t)status.st_size < mp_tail_file_size(false))
        return false;
    drain->tail = mp_os_map(sizeof(mp_tail), files->tail_fd);
    if (drain->tail && mp_drain_attach(drain) &&
        (uint64_t)status.st_size >= mp_tail_file_size(drain->constants.parked_count))
        return true;
    mp_os_unmap(drain->tail, sizeof(mp_tail));
    drain->tail = NULL;
    return false;
}

static void remove_if_tail(const char *path, mp_file_identity identity)
{
    struct stat status;
    size_t length = strlen(path);
    size_t suffix = strlen(MP_TAIL_SUFFIX);
    if (length > suffix && strcmp(path + length - suffix, MP_TAIL_SUFFIX) == 0 &&
        stat(path, &status) == 0 && has_identity(&status, identity))
        unlink(path);
}

void mp_files_remove_tail(const mp_files *files)
{
    remove_if_tail(files->tail_path, files->tail_identity);
    remove_if_tail(files->private_path, files->tail_identity);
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
        within_limit(end + MP_ENDING_SIZE) &&
        syscall(SYS_fallocate, files->fd, FALLOC_FL_KEEP_SIZE, end, (long)MP_ENDING_SIZE) != 0 &&
        errno == ENOSPC && size > MP_ENDING_SIZE)
        return ENOSPC;
    while (offset < end) {
        long count = syscall(SYS_pwrite64, files->fd, data, (size_t)(end - offset), offset);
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
        syscall(SYS_ftruncate, files->fd, size);
}
