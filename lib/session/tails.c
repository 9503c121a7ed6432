#include "lib/session/tails.h"

#include "lib/base/os.h"
#include "lib/tail/pointer.h"
#include "lib/tail/space.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

/* Not even its owner may open a tail for writing: cutting it short would crash the host. */
enum { TAIL_MODE = S_IRUSR };

enum { NEARLY_FULL = 1 << 20 };

mp_tail *mp_tail_map(int fd)
{
    mp_tail *tail = mp_os_map(sizeof *tail, fd);
    if (tail) {
        /* Most of the file is empty. Reading ahead, or a huge page, would fill it with zeros. */
        syscall(SYS_madvise, tail, sizeof *tail, MADV_RANDOM);
        syscall(SYS_madvise, tail, sizeof *tail, MADV_NOHUGEPAGE);
    }
    return tail;
}

/* The last of a disk's space is better spent on the capture, and on the host. */
static bool has_free(const struct statfs *system, uint64_t size)
{
    return !system->f_blocks || (uint64_t)system->f_bavail * (uint64_t)system->f_bsize > size;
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
                 type == RAMFS_MAGIC || type == OVERLAYFS_SUPER_MAGIC;
    return known && has_free(&system, 4 * sizeof(mp_tail));
}

/* A write could fill a whole huge page, or find space for only a part of a larger page. */
static bool has_small_pages(int fd)
{
    struct stat status;
    return getpagesize() == MP_SPACE_UNIT && fstat(fd, &status) == 0 &&
           status.st_blksize <= MP_SPACE_UNIT;
}

static bool can_be_mapped(int fd)
{
    void *page = mp_os_map(MP_SPACE_UNIT, fd);
    mp_os_unmap(page, MP_SPACE_UNIT);
    return page;
}

static bool reserve_base(int fd)
{
    if (has_small_pages(fd))
        return mp_tail_write_base(fd) && can_be_mapped(fd);
    mp_tail *tail = mp_tail_map(fd);
    bool reserved = tail && mp_tail_reserve_base(tail);
    mp_os_unmap(tail, sizeof *tail);
    return reserved;
}

static int prepare_tail(int fd, const char *path, size_t size)
{
    if (fd < 0)
        return -1;
    if (suits_a_mapping(fd) && ftruncate(fd, (off_t)size) == 0 && reserve_base(fd)) {
        flock(fd, LOCK_EX | LOCK_NB);
        return fd;
    }
    if (path)
        unlink(path);
    mp_os_close(fd);
    return -1;
}

static int create_named_tail(mp_files *files, size_t size)
{
    char *path = files->private_path;
    int fd = -1;
    for (unsigned place = 0; fd < 0 && place < MP_TAIL_PLACES; place++)
        if (mp_tail_name(path, files->tail_path, place, files->tail_id))
            fd = prepare_tail(mp_os_open(path, O_RDWR | O_CREAT | O_EXCL, TAIL_MODE), path, size);
    return fd;
}

/* On a full disk it stays empty, and the tail is found by its name. */
static bool create_pointer(const mp_files *files)
{
    int fd = mp_os_open(files->tail_path, O_WRONLY | O_CREAT | O_EXCL, TAIL_MODE);
    struct statfs system;
    if (fd >= 0 && (fstatfs(fd, &system) != 0 || has_free(&system, NEARLY_FULL)))
        mp_pointer_write(fd, files->private_path);
    mp_os_close(fd);
    return fd >= 0;
}

void mp_files_create_tail(mp_files *files, size_t size)
{
    uint64_t limit = mp_file_size_limit();
    bool allowed = !limit || size <= limit;
    if (allowed && files->tail_path[0])
        files->tail_fd = create_named_tail(files, size);
    bool findable = files->tail_fd >= 0 && create_pointer(files);
    /* Nobody could find it after a kill, so it should not outlive its users. */
    if (files->tail_fd >= 0 && !findable)
        unlink(files->private_path);
    if (!findable)
        files->tail_path[0] = files->private_path[0] = 0;
    char name[sizeof MP_UNNAMED_TAIL + MP_DECIMAL_MAX];
    mp_put_decimal(stpcpy(name, MP_UNNAMED_TAIL), files->tail_id);
    if (allowed && files->tail_fd < 0)
        files->tail_fd =
            prepare_tail((int)syscall(SYS_memfd_create, name, MFD_CLOEXEC), NULL, size);
    mp_files_identify(files);
}

/* Each new program tries the first process's name too, and looking in every place is slow. */
static bool pointer_may_be_own(mp_files *files)
{
    int fd = mp_os_open(files->tail_path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, 0);
    if (fd < 0)
        return errno != ENOENT;
    const char *name =
        mp_pointer_read(fd, files->private_path) ? strrchr(files->private_path, '/') : NULL;
    mp_os_close(fd);
    return !name || mp_tail_parse_name(name + 1, &(size_t){0}) == files->tail_id;
}

int mp_files_find_tail(mp_files *files)
{
    int fd = -1;
    bool expected = pointer_may_be_own(files);
    for (unsigned place = 0; expected && fd < 0 && place < MP_TAIL_PLACES; place++)
        if (mp_tail_name(files->private_path, files->tail_path, place, files->tail_id))
            fd = mp_os_open(files->private_path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW, 0);
    return fd;
}

int mp_files_reopen_tail(const mp_files *files, int fd)
{
    fchmod(fd, TAIL_MODE | S_IWUSR);
    int writable = mp_os_open(files->private_path, O_RDWR | O_NONBLOCK, 0);
    fchmod(fd, TAIL_MODE);
    if (mp_file_is(writable, mp_file_identity_of(fd)))
        return writable;
    mp_os_close(writable);
    return -1;
}

bool mp_files_attach_tail(const mp_files *files, mp_drain *drain)
{
    struct stat status;
    if (fstat(files->tail_fd, &status) != 0 || (uint64_t)status.st_size < mp_tail_file_size(false))
        return false;
    drain->tail = mp_tail_map(files->tail_fd);
    if (drain->tail && mp_drain_attach(drain) &&
        (uint64_t)status.st_size >= mp_tail_file_size(drain->constants.parked_count))
        return true;
    mp_os_unmap(drain->tail, sizeof(mp_tail));
    drain->tail = NULL;
    return false;
}

static bool is_this_or_gone(const char *path, mp_file_identity identity)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT;
    return status.st_dev == identity.device && status.st_ino == identity.inode;
}

void mp_files_remove_tail(const mp_files *files)
{
    if (!files->private_path[0] || !is_this_or_gone(files->private_path, files->tail_identity))
        return;
    /* Beside another capture, the pointer is another run's. */
    if (is_this_or_gone(files->path, files->identity))
        unlink(files->tail_path);
    unlink(files->private_path);
}
